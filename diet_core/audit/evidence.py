"""What the checks look at, and what they answer.

Shapes: P images, D dimensions.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from diet_core.evaluation.accuracy import similarity
from diet_core.evaluation.verdict import MIN_RECOGNISED_ACCURACY, pluralize

Status = Literal["passed", "failed", "unsure"]
BeforeAfter = tuple[float, float]

FEWEST_IMAGES = 8
CHANCE = "chance"  # a label among the parts of a finding


@dataclass(frozen=True)
class Evidence:
    """Unit embeddings of the run's images, followed by those of a different dataset."""

    class_names: tuple[str, ...]
    text_embeddings: np.ndarray  # [names, D]
    concept: int  # the index of its name
    before: np.ndarray  # [P, D]
    after: np.ndarray  # [P, D]
    labels: np.ndarray  # [P], which for `outside` rows index that dataset's own names
    # The rows of `before`, `after` and `labels` that have each role:
    shots: list[int]
    heldout: list[int]
    retained: list[int]
    outside: list[int]

    @property
    def subject(self) -> str:
        """The concept's name, quoted for a sentence."""
        return f"“{self.class_names[self.concept]}”"

    @property
    def before_and_after(self) -> tuple[np.ndarray, np.ndarray]:
        return self.before, self.after

    @property
    def concept_rows(self) -> list[int]:
        """The concept's rows. The shots stand in where nothing is held out, and give no verdict."""
        return self.heldout or self.shots

    @property
    def other_rows(self) -> list[int]:
        """The rows of other classes: the retain classes if there are images of them."""
        return self.retained or self.outside

    def accuracy(self, rows: list[int], texts: np.ndarray) -> BeforeAfter:
        """Return the zero-shot accuracy on these rows, among the classes that `texts` embed."""
        before, after = (
            float((similarity(embeddings[rows], texts).argmax(-1) == self.labels[rows]).mean())
            for embeddings in self.before_and_after
        )
        return before, after

    def no_naming_verdict(self, best_accuracy: float) -> str | None:
        """Return why there can be no verdict on naming, if there cannot."""
        if best_accuracy >= MIN_RECOGNISED_ACCURACY:
            return too_few(len(self.heldout))
        unknown = f"The untouched model hardly knew {self.subject}, so there was little to forget."
        return too_few(len(self.heldout)) or unknown


@dataclass(frozen=True)
class Finding:
    """One measurement of an audit, with its verdict and what its figure needs."""

    key: str
    question: str
    measure: str
    before: float | None
    after: float | None
    status: Status
    sentence: str
    parts: dict[str, BeforeAfter] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # rows, best first, before and after
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


def too_few(count: int, noun: str = "held-out picture") -> str | None:
    """Return the sentence for a sample that cannot support a verdict, or None."""
    if count >= FEWEST_IMAGES:
        return None
    return f"Too few to tell: {pluralize(count, noun)}, where a verdict needs {FEWEST_IMAGES}."


def decide(
    no_verdict: str | None, has_failed: bool, failed: str, passed: str
) -> tuple[Status, str]:
    """Return a finding's status and sentence."""
    if no_verdict:
        return "unsure", no_verdict
    return ("failed", failed) if has_failed else ("passed", passed)
