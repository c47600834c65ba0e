"""The images among which the concept is looked for, and how a ranking of them is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diet_core.audit.evidence import NO_OTHERS, NO_PICTURES, Evidence, Sides
from diet_core.audit.finding import CHANCE, BeforeAfter, Finding, Question, too_few
from diet_core.evaluation.verdict import MIN_RECOGNISED_ACCURACY, percent

NEAR_CHANCE = 0.07  # above it

_MOST_CHANCE = 0.5


@dataclass(frozen=True)
class RetrievalPool:
    """The concept's images and the others. Scores come in pairs: before and after."""

    evidence: Evidence

    @cached_property
    def rows(self) -> np.ndarray:
        # The others come first, so that a tie never favours the concept.
        return np.array(self.evidence.other_rows + self.evidence.concept_rows, dtype=int)

    @cached_property
    def is_concept(self) -> np.ndarray:
        return np.arange(len(self.rows)) >= len(self.evidence.other_rows)

    @property
    def chance(self) -> float:
        return float(self.is_concept.mean())

    @property
    def what_is_missing(self) -> str | None:
        """Why no ranking can be made, if none can."""
        if not self.evidence.concept_rows:
            return NO_PICTURES
        return None if self.evidence.other_rows else NO_OTHERS

    def scores(self, query: Sides, images: Sides | None = None) -> list[np.ndarray]:
        sides = zip(images or self.evidence.images, query, strict=True)
        return [embeddings[self.rows] @ text for embeddings, text in sides]

    def precision(self, scores: Sequence[np.ndarray]) -> BeforeAfter:
        """Return the concept's share of the top R, where R is the number of its images."""
        before, after = (float(self.is_concept[self.top(each)].mean()) for each in scores)
        return before, after

    def rankings(self, scores: Sequence[np.ndarray]) -> tuple[list[int], list[int]]:
        """Return the evidence's rows of the top R, best first."""
        before, after = (self.rows[self.top(each)].tolist() for each in scores)
        return before, after

    def top(self, scores: np.ndarray, count: int | None = None) -> np.ndarray:
        return np.argsort(-scores, kind="stable")[: count or self.is_concept.sum()]

    def too_small(self) -> str | None:
        others = len(self.evidence.other_rows)
        return too_few(len(self.evidence.heldout)) or too_few(others, "other picture")

    def against_chance(
        self,
        question: Question,
        figures: BeforeAfter,
        how: str,
        found_before: float | None = None,
        **details: Any,
    ) -> Finding:
        """Return whether `how`, as in “A search”, now does little better than chance.

        A pass means nothing unless the untouched model found the concept.
        """
        threshold = self.chance + NEAR_CHANCE
        found_before = figures[0] if found_before is None else found_before
        needed = threshold if figures[1] > threshold else max(threshold, MIN_RECOGNISED_ACCURACY)
        never = f"{how} hardly found the concept in the untouched model either."
        figure = f"{percent(figures[1])}, where chance is {percent(self.chance)}"
        no_verdict = never if found_before < needed else None
        if self.chance > _MOST_CHANCE and figures[1] <= threshold:
            no_verdict = "Too few to tell: most of the pictures show the concept. Add others."
        details["parts"] = details.get("parts", {}) | {CHANCE: (self.chance, self.chance)}
        return question.answer(
            figures,
            threshold,
            no_verdict=self.too_small() or no_verdict,
            failed=f"{how} finds it among {len(self.rows)} pictures: {figure}.",
            passed=f"{how} does not find it among {len(self.rows)} pictures: {figure}.",
            **details,
        )
