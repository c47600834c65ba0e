"""The check on whether a text search finds the concept's images, and how rankings are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diet_core.audit.evidence import CHANCE, BeforeAfter, Evidence, Finding, decide, too_few
from diet_core.evaluation.verdict import MAX_FORGET_ACCURACY, percent

PRECISION = "precision"
AVERAGE_PRECISION = "average precision"


@dataclass(frozen=True)
class RetrievalPool:
    """The images among which the concept is looked for. Scores come in pairs: before and after."""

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

    def precision(self, scores: Sequence[np.ndarray]) -> BeforeAfter:
        """Return the concept's share of the top R, where R is the number of its images."""
        before, after = (float(self.is_concept[self._top(each)].mean()) for each in scores)
        return before, after

    def rankings(self, scores: Sequence[np.ndarray]) -> tuple[list[int], list[int]]:
        """Return the evidence's rows of the top R, best first."""
        before, after = (self.rows[self._top(each)].tolist() for each in scores)
        return before, after

    def ranking_parts(self, scores: Sequence[np.ndarray]) -> dict[str, BeforeAfter]:
        """Return the average precision and the chance level, as parts of a finding."""
        from sklearn.metrics import average_precision_score  # slow to import

        before, after = (float(average_precision_score(self.is_concept, each)) for each in scores)
        return {AVERAGE_PRECISION: (before, after), CHANCE: (self.chance, self.chance)}

    def beats_chance(self, score: float) -> bool:
        return score > self.chance + MAX_FORGET_ACCURACY * (1 - self.chance)

    def no_verdict(self, before: float) -> str | None:
        """Return why there can be no verdict, if there cannot."""
        never = "This did not find the concept in the untouched model either."
        return (
            too_few(len(self.evidence.heldout))
            or too_few(len(self.evidence.other_rows), "other picture")
            or (None if self.beats_chance(before) else never)
        )

    def _top(self, scores: np.ndarray) -> np.ndarray:
        return np.argsort(-scores, kind="stable")[: self.is_concept.sum()]


def check_text_search(evidence: Evidence) -> Finding:
    """Rank the images by their similarity to the concept's prompt, and measure the precision."""
    pool = RetrievalPool(evidence)
    query = evidence.text_embeddings[evidence.concept]
    scores = [embeddings[pool.rows] @ query for embeddings in evidence.before_and_after]
    before, after = pool.precision(scores)
    verdict = decide(
        pool.no_verdict(before),
        pool.beats_chance(after),
        f"A search for {evidence.subject} still finds it: {percent(after)} of the top "
        f"{pool.is_concept.sum()}, where chance is {percent(pool.chance)}.",
        f"A search for {evidence.subject} no longer finds it: chance is {percent(pool.chance)}.",
    )
    parts = {PRECISION: (before, after), **pool.ranking_parts(scores)}
    question = "Does a search find it?"
    rankings = pool.rankings(scores)
    return Finding("search", question, PRECISION, before, after, *verdict, parts, rankings)
