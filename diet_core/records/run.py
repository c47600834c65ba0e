"""A run, and the events that it is made of: RunMetadata, then EpochLogs, then a RunResult.

Shapes: P images, C concepts, K retain classes, D dimensions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from diet_core.records.edit import Edit
from diet_core.records.epoch_log import Accuracy, EpochLog
from diet_core.records.history import ConceptEmbeddings
from diet_core.records.metadata import RunMetadata
from diet_core.records.settings import Settings
from diet_core.records.verdict_limits import MUTED_COSINE
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress

Relation = Literal[
    "muted",
    "kind",
    "spared",
    "kept",
    "parent",
    "look-alike",
    "well-known",
    "similar words",
    "other script",
]
Ending = Literal["epochs", "rest", "stopped", "closed-form"]  # "rest": the brake ended training


@dataclass(frozen=True)
class Neighbour:
    """A text near a concept. Guarded preserves its score, and Mute reports if it is muted too."""

    text: str
    relation: Relation
    concept: str  # the concept that it is near
    gate: float | None = None  # Mute's gate: about 1 for the concept, and 0 or less for other text
    is_caught: bool = False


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
    trained_parameters: int | None = None  # older runs did not count them


@dataclass(frozen=True)
class Attachment:
    """What an application stores with a run. The core saves and loads it, but never reads it."""

    command: str  # the command that made the run and can repeat it
    record: Mapping[str, Any]  # stored in run.json, under the attachment's name
    arrays: Mapping[str, np.ndarray]  # stored in arrays.safetensors, under these names
    texts: Mapping[str, str]  # files for people to read, by their name in the run folder


Event = Progress | RunMetadata | EpochLog | RunResult


@dataclass(frozen=True)
class Run:
    """A run, finished or under way. `settings`, `before` and `after` are public."""

    metadata: RunMetadata = field(repr=False)
    epoch_logs: tuple[EpochLog, ...] = field(default=(), repr=False)
    result_if_finished: RunResult | None = field(default=None, repr=False)
    latent_map: np.ndarray | None = field(default=None, repr=False)  # [2P + C + K, 2]
    attachments: Mapping[str, Attachment] = field(default_factory=dict, repr=False)  # by name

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

    def concept_embeddings(self, label: int) -> ConceptEmbeddings:
        """Return what the edit does to a concept's pictures, which may be an earlier run's."""
        metadata, name = self.metadata, self.metadata.concepts[label]
        if metadata.start and name in metadata.start.embeddings:
            return metadata.start.embeddings[name]
        rows = metadata.labels == label
        return ConceptEmbeddings(
            metadata.image_embeddings[rows], self.result.image_embeddings[rows]
        )

    @property
    def is_closed_form(self) -> bool:
        return self.result.ending == "closed-form"

    def _repr_html_(self) -> str:
        """Show the run in a notebook."""
        from diet_core.figures.notebook import run_html

        return run_html(self)


def is_muted(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether an edit moved a query's unit embedding [D] far enough to count as muted."""
    return float(before @ after) < MUTED_COSINE
