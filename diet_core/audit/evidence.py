"""What the checks look at, and what they answer.

Shapes: P pictures, D dimensions.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from diet_core.evaluation.verdict import RECOGNISED, counted

Outcome = Literal["passed", "failed", "unsure"]
Pair = tuple[float, float]  # before and after

FEWEST_PICTURES = 8
CHANCE = "chance"  # a label among the parts of a finding


@dataclass(frozen=True)
class Evidence:
    """Unit embeddings of the run's pictures, followed by those of a different collection."""

    names: tuple[str, ...]
    name_embeddings: np.ndarray  # [names, D]
    concept: int  # the index of its name
    before: np.ndarray  # [P, D]
    after: np.ndarray  # [P, D]
    labels: np.ndarray  # [P], which for `outside` rows index that collection's own names
    shots: list[int]  # these four are rows
    heldout: list[int]
    retained: list[int]
    outside: list[int]

    @property
    def subject(self) -> str:
        return f"“{self.names[self.concept]}”"

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.before, self.after

    @property
    def examples(self) -> list[int]:
        """The shots stand in where nothing is held out, and then support no verdict."""
        return self.heldout or self.shots

    @property
    def others(self) -> list[int]:
        return self.retained or self.outside

    def doubt_about_naming(self, best_accuracy: float) -> str | None:
        if best_accuracy >= RECOGNISED:
            return too_few(len(self.heldout))
        unknown = f"The untouched model hardly knew {self.subject}, so there was little to forget."
        return too_few(len(self.heldout)) or unknown


@dataclass(frozen=True)
class Finding:
    key: str
    question: str
    measure: str
    before: float | None
    after: float | None
    outcome: Outcome
    sentence: str
    parts: dict[str, Pair] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # rows, best first, before and after
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


def too_few(count: int, noun: str = "held-out picture") -> str | None:
    """The sentence for a sample that cannot support a verdict."""
    if count >= FEWEST_PICTURES:
        return None
    return f"Too few to tell: {counted(count, noun)}, where a verdict needs {FEWEST_PICTURES}."


def decide(doubt: str | None, has_failed: bool, failed: str, passed: str) -> tuple[Outcome, str]:
    if doubt:
        return "unsure", doubt
    return ("failed", failed) if has_failed else ("passed", passed)
