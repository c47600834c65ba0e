"""A run, and the events that it is made of: RunMetadata, then EpochLogs, then a RunResult.

Shapes: P images, C concepts, K retain classes, D dimensions.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from diet_core.config.settings import Settings
from diet_core.errors import DietError
from diet_core.progress import Progress
from diet_core.records.edit import Edit
from diet_core.records.epoch_log import Accuracy, EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.neighbour import Neighbour
from diet_core.records.policy import Policy
from diet_core.records.scanner import Scanner

Ending = Literal["epochs", "rest", "stopped", "closed-form"]


@dataclass(frozen=True)
class DamageCheck:
    """Accuracy on built-in images, for a run that has none of the retain classes."""

    pictures: int
    before: float
    after: float


@dataclass(frozen=True)
class SentenceCheck:
    """How many held-out everyday sentences, none about the concepts, an edit changed."""

    sentences: int
    changed: int

    @property
    def share(self) -> float:
        return self.changed / max(self.sentences, 1)


@dataclass(frozen=True)
class RunResult:
    """The edited model, and how it sees the run's images."""

    image_embeddings: np.ndarray  # [P, D], unit length
    edit: Edit
    ending: Ending
    optimizer_steps: int
    train_seconds: float
    evaluate_seconds: float
    damage_check: DamageCheck | None
    text_embeddings: np.ndarray | None = None  # [C + K, D], if the edit changes the text tower
    neighbours: tuple[Neighbour, ...] = ()
    sentence_check: SentenceCheck | None = None  # if the edit changes the text tower


Event = Progress | RunMetadata | EpochLog | RunResult


@dataclass(frozen=True)
class Run:
    """A run, finished or under way. `settings`, `before` and `after` are public."""

    metadata: RunMetadata = field(repr=False)
    epoch_logs: tuple[EpochLog, ...] = field(default=(), repr=False)
    result_if_finished: RunResult | None = field(default=None, repr=False)
    latent_map: np.ndarray | None = field(default=None, repr=False)  # [2P + C + K, 2]
    # Only for a run that was built from a policy.
    policy: Policy | None = field(default=None, repr=False)
    scanner: Scanner | None = field(default=None, repr=False)

    @property
    def settings(self) -> Settings:
        return self.metadata.settings

    @property
    def before(self) -> Accuracy:
        return self.metadata.accuracy

    @property
    def after(self) -> Accuracy:
        return self.epoch_logs[-1].accuracy if self.epoch_logs else self.before

    @property
    def is_finished(self) -> bool:
        return self.result_if_finished is not None

    @property
    def result(self) -> RunResult:
        if self.result_if_finished is None:
            raise DietError("This run has not finished yet.")
        return self.result_if_finished

    @property
    def texts_after(self) -> np.ndarray:
        """The edited model's unit embeddings of the classes' prompts."""
        edited = self.result.text_embeddings
        return self.metadata.text_embeddings if edited is None else edited

    @property
    def before_and_after(self) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        """The images' and the prompts' embeddings, by the untouched and by the edited model."""
        before = (self.metadata.image_embeddings, self.metadata.text_embeddings)
        return before, (self.result.image_embeddings, self.texts_after)

    @property
    def is_closed_form(self) -> bool:
        return self.result.ending == "closed-form"
