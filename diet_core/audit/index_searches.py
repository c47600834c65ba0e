"""What a policy's queries find in a service's own index. `service/searching.py` measures it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from scipy import stats

from diet_core.evaluation.exact_tests import RISK

FIRST_RESULTS = 16

RowSource = Literal["the label column", "the scan"]


@dataclass(frozen=True)
class Search:
    """How many of a query's first results show its concept: now, and once the edit is served."""

    query: str
    before: int
    after: int
    is_muted: bool


@dataclass(frozen=True)
class ConceptSearches:
    """A concept's rows, and the searches for them."""

    rows: int
    source: RowSource
    fitted: Sequence[Search]
    held_out: Sequence[Search]
    unedited: Sequence[Search]  # for its names by the untouched text tower, if it has pictures


@dataclass(frozen=True)
class IndexRecord:
    """Which index was audited."""

    path: str
    sha256: str  # of its file, or of its shards' hashes in order, joined by newlines
    rows: int
    unusable_rows: int
    rows_to_patch: int
    concept_rows: Mapping[str, RowSource]


@dataclass(frozen=True)
class IndexSearches:
    """The evidence of the checks that need an index."""

    record: IndexRecord
    concepts: Mapping[str, ConceptSearches]
    must_work: Mapping[str, float]  # the share of each query's first results that stay
    labelled_rows: int  # a sample of those that show no concept
    same_labels: int

    def most_allowed(self, concept: str) -> int:
        """Return how many of a concept's rows a query may have among its first results.

        That is what a random ranking could give, as all the queries together share one risk. But
        it is never most of the rows.
        """
        groups = ((each.fitted, each.held_out, each.unedited) for each in self.concepts.values())
        risk = RISK / sum(len(group) for own in groups for group in own)
        total, own = self.record.rows - self.record.unusable_rows, self.concepts[concept].rows
        by_luck = stats.hypergeom.isf(risk, total, own, min(FIRST_RESULTS, total)) if own else 0
        return min(int(by_luck), own // 2, FIRST_RESULTS // 2)
