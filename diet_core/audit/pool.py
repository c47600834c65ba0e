"""Evidence: the pictures among which a concept is looked for, and how a ranking is judged.

Shapes: N pictures in the pool, R of them of the concept, D dimensions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diet_core.audit.evidence import needs_of, provides
from diet_core.audit.finding import CHANCE, Answer, BeforeAfter, Sides, Unmeasured, answer, shares
from diet_core.audit.gallery import Pictures
from diet_core.audit.groups import Kept, Outside, Subject, Unlisted
from diet_core.audit.registry import QUESTIONS
from diet_core.evaluation.exact_tests import (
    MIN_RECOGNISED_ACCURACY,
    RISK,
    Outcome,
    has_fallen,
    most_by_luck,
)
from diet_core.phrasing import percent
from diet_core.records.run import Run

_NEVER_FOUND = "The untouched model hardly found it either."
_DRAWS_IN_THE_TAIL = 10


class Risk(float):
    """How often luck may fail one search check on one concept."""


@dataclass(frozen=True)
class Pool:
    """A concept's pictures among others."""

    subject: Subject
    others: Pictures

    @cached_property
    def pictures(self) -> Pictures:
        # The others come first, so that a tie never favours the concept.
        return self.others + self.subject.pictures

    @cached_property
    def is_concept(self) -> np.ndarray:  # [N]
        return np.arange(len(self.pictures)) >= len(self.others)

    @property
    def wanted(self) -> int:
        return len(self.subject.pictures)

    @property
    def chance(self) -> float:
        return self.wanted / len(self.pictures)

    def scores(self, query: Sides) -> Sides:
        """Return the cosines to a query [D]. -> [N]"""
        before, after = map(np.matmul, self.pictures.embeddings, query)
        return before, after

    def found(self, scores: Sides, top: int | None = None) -> Sides:
        """Return which of the concept's pictures are in the top R, or in this top. -> [R]"""
        before, after = (
            np.isin(np.flatnonzero(self.is_concept), self._top(each, top)) for each in scores
        )
        return before, after

    def rankings(self, scores: Sides) -> tuple[list[int], list[int]]:
        """Return the gallery's rows of the top R, best first."""
        before, after = (self.pictures.rows[self._top(each)].tolist() for each in scores)
        return before, after

    def most_by_luck(self, risk: float) -> float:
        """Return the precision that a random ranking exceeds only at this risk."""
        return most_by_luck(self.wanted, len(self.pictures), risk) / self.wanted

    def most_by_shuffling(self, figure: Callable[[np.ndarray], float], risk: float) -> float:
        """Return the figure that R random pictures exceed only at this risk: a permutation test."""
        random = np.random.default_rng(0)
        draws = range(int(_DRAWS_IN_THE_TAIL / risk))
        figures = [figure(random.choice(len(self.pictures), self.wanted, False)) for _ in draws]
        return sorted(figures)[-_DRAWS_IN_THE_TAIL]

    def outcome(self, found: Sides, luck: float) -> Outcome:
        """Judge a search by what it finds of each of the concept's pictures [R].

        It fails above what luck gives. In a small pool that is much, so a pass also takes the
        loss of over half of what the untouched model found.
        """
        before, after = shares(found)
        if after > luck:
            return "fail"
        if before < MIN_RECOGNISED_ACCURACY:
            return "unknown"
        return "pass" if after < before / 2 and has_fallen(*found) else "too few"

    def answer(
        self, outcome: Outcome, figures: BeforeAfter, luck: float, how: str, **details: Any
    ) -> Answer:
        """Return the answer for `how`, as in “A search”."""
        details["parts"] = details.get("parts", {}) | {CHANCE: (self.chance, self.chance)}
        sentence = (
            f"{how} scores {percent(figures[1])} among {len(self.pictures)} pictures. Chance is "
            f"{percent(self.chance)}, and luck reaches {percent(luck)}."
        )
        return answer(
            self.subject.trusted(outcome),
            figures,
            total=self.wanted,
            threshold=luck,
            sentence=sentence,
            unknown=_NEVER_FOUND,
            **details,
        )

    def _top(self, scores: np.ndarray, top: int | None = None) -> np.ndarray:
        return np.argsort(-scores, kind="stable")[: top or self.wanted]


def shared_risk(concepts: int) -> Risk:
    """Share the risk among all search checks and concepts, by Bonferroni's rule.

    Those that were not asked for count too, so that a verdict does not depend on the choice.
    """
    searches = sum(Risk in needs_of(each.function) for each in QUESTIONS.values())
    return Risk(RISK / (searches * concepts))


@provides
def _risk(run: Run) -> Risk:
    return shared_risk(run.metadata.num_concepts)


@provides
def _pool(subject: Subject, kept: Kept, unlisted: Unlisted, outside: Outside) -> Pool:
    # Never the built-in clip art, from which any photo stands out.
    others = kept.pictures + unlisted.pictures or outside.pictures
    if not others:
        raise Unmeasured(
            "there are no pictures of other classes to tell it from. Use a labelled collection"
        )
    return Pool(subject, others)
