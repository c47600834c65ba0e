"""What a check asks, and what it answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from diet_core.evaluation.exact_tests import Outcome, interval
from diet_core.phrasing import pluralize

Status = Literal["pass", "fail", "unmeasured"]
Bound = Literal["at most", "at least"]
BeforeAfter = tuple[float, float]
Sides = tuple[np.ndarray, np.ndarray]  # by the untouched model, and by the edited one

CHANCE = "chance"  # a label among the parts of a finding

_UNKNOWN = "The untouched model hardly knew it either, so there was little to forget."


class Unmeasured(Exception):
    """Raised with the reason, where there is nothing to measure on."""


class NotApplicable(Unmeasured):
    """Raised where no pictures would help, since the model or the concept has no such thing."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One measurement, with its verdict and what its figure needs."""

    status: Status
    sentence: str
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None  # of `after`, at 95%
    threshold: float | None = None  # on `after`
    applies: bool = True
    parts: dict[str, BeforeAfter] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # rows, best first, before and after
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


@dataclass(frozen=True, kw_only=True)
class Finding(Answer):
    """An answer with its question."""

    check: str
    key: str
    concept: str | None  # None for the whole edit
    question: str  # to which a pass says yes
    measure: str
    bound: Bound


def answer(
    outcome: Outcome,
    figures: BeforeAfter,
    *,
    total: int,
    threshold: float,
    sentence: str,
    unknown: str = _UNKNOWN,
    **details: Any,
) -> Answer:
    """Return the answer for shares of `total`. `sentence` states what was seen, and no verdict."""
    endings = {"too few": " That is too few to tell from luck.", "unknown": f" {unknown}"}
    statuses: dict[Outcome, Status] = {"pass": "pass", "fail": "fail"}
    return Answer(
        status=statuses.get(outcome, "unmeasured"),
        sentence=sentence + endings.get(outcome, ""),
        before=figures[0],
        after=figures[1],
        interval=interval(figures[1], total),
        threshold=threshold,
        **details,
    )


def shares(counted: Sides) -> BeforeAfter:
    """Return the share of the pictures that count, on each side."""
    return float(counted[0].mean()), float(counted[1].mean())


def so_many(counted: np.ndarray, noun: str = "picture") -> str:
    """Return “3 of 16 pictures”."""
    return f"{int(counted.sum()):,} of {pluralize(len(counted), noun)}"
