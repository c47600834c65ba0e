"""What a check asks, and what it answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

from diet_core.evaluation.verdict import pluralize

Status = Literal["pass", "fail", "unmeasured"]
Bound = Literal["at most", "at least"]
BeforeAfter = tuple[float, float]

FEWEST_IMAGES = 8
CHANCE = "chance"  # a label among the parts of a finding

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Finding:
    """One measurement of an audit, with its verdict and what its figure needs."""

    key: str
    question: str  # to which a pass says yes
    measure: str
    bound: Bound
    before: float | None
    after: float | None
    threshold: float | None  # on `after`
    status: Status
    sentence: str
    parts: dict[str, BeforeAfter] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # rows, best first, before and after
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


@dataclass(frozen=True)
class Question:
    """The part of a finding that is the same for every run."""

    key: str
    text: str
    measure: str
    bound: Bound = "at most"

    def answer(
        self,
        figures: BeforeAfter,
        threshold: float,
        *,
        no_verdict: str | None,
        failed: str,
        passed: str,
        **details: Any,
    ) -> Finding:
        """Return the finding, with one of three sentences. `details` are its further fields."""
        before, after = figures
        excess = after - threshold if self.bound == "at most" else threshold - after
        status: Status = "fail" if excess > _ROUNDING else "pass"
        sentence = failed if status == "fail" else passed
        if no_verdict:
            status, sentence = "unmeasured", no_verdict
        asked = (self.key, self.text, self.measure, self.bound)
        return Finding(*asked, before, after, threshold, status, sentence, **details)

    def unmeasured(self, reason: str) -> Finding:
        """Return the finding for a run on which there is nothing to measure."""
        asked = (self.key, self.text, self.measure, self.bound)
        return Finding(*asked, None, None, None, "unmeasured", f"Not measured: {reason}.")


def too_few(count: int, noun: str = "held-out picture") -> str | None:
    """Return the sentence for a sample that cannot support a verdict, or None."""
    if count >= FEWEST_IMAGES:
        return None
    return f"Too few to tell: {pluralize(count, noun)}, where a verdict needs {FEWEST_IMAGES}."
