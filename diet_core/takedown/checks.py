"""What a policy's queries find in a service's own index. `service/searching.py` measures it.

The checks on a service's own index, as `diet patch` leaves it.

An audit's searches of a service's own index, query by query.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from scipy import stats

from diet_core.audit.exact_tests import SIGNIFICANCE_LEVEL, within_limit
from diet_core.audit.registry import (
    Answer,
    Appendix,
    Concept,
    Evidence,
    NotApplicable,
    SuppliedEvidence,
    Unmeasured,
    answer,
    appendix,
    check,
)
from diet_core.figures.cards import Card, cell, table_card
from diet_core.records.run import Run
from diet_core.takedown.policy import policy_of
from diet_core.utils.phrasing import percent, pluralize, quoted_list

FIRST_RESULTS = 16

USUAL_CHECKS = ("ordinary_queries", "must_fail", "patched_rows", "must_work", "labels")

RowSource = Literal["the label column", "the scan"]


LEAST_KEPT = 0.5  # of one query's first results
_LEAST_KEPT_ON_AVERAGE = 0.9
_MOST_RELABELLED = 0.05
_RETURNING = "share of queries that return it"


_STOPPED, _RETURNS = cell("✓ Stopped", "pass"), cell("✗ Returns it", "fail")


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
class IndexSearches(SuppliedEvidence):
    """The evidence of the checks that need an index."""

    description: ClassVar[str] = "an index. Give one with --index"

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
        risk = SIGNIFICANCE_LEVEL / sum(len(group) for own in groups for group in own)
        total, own = self.record.rows - self.record.unusable_rows, self.concepts[concept].rows
        by_luck = stats.hypergeom.isf(risk, total, own, min(FIRST_RESULTS, total)) if own else 0
        return min(int(by_luck), own // 2, FIRST_RESULTS // 2)


@check("must_fail", "Do the queries that the edit was fitted on fail?", _RETURNING, key="fitted")
def fitted(concept: Concept, index: IndexSearches) -> Answer:
    own = index.concepts[concept.name]
    if own.rows:
        return _verdict(own.fitted, concept, index)
    if missed := [each.query for each in own.fitted if not each.is_muted]:
        raise Unmeasured(f"{own.source} finds no row of it, and {quoted_list(missed)} is not muted")
    sentence = f"No row shows it, by {own.source}, and all {len(own.fitted)} queries are muted."
    return Answer(status="pass", sentence=sentence, before=0, after=0, threshold=0)


@check("must_fail", "Do held-out queries fail too?", _RETURNING, key="held_out", is_optional=True)
def held_out(concept: Concept, index: IndexSearches) -> Answer:
    own = index.concepts[concept.name]
    if not own.rows:
        raise Unmeasured(f"{own.source} finds no row of it")
    return _verdict(own.held_out, concept, index)


@check("patched_rows", "Does its name fail even with the untouched text tower?", _RETURNING)
def patched_rows(concept: Concept, index: IndexSearches) -> Answer:
    own = index.concepts[concept.name]
    if not (own.unedited and own.rows):
        raise NotApplicable("it has no rows" if own.unedited else "the edit has no pictures of it")
    return _verdict(own.unedited, concept, index)


@check(
    "must_work",
    "Do the queries that must work find what they found?",
    "share of first results kept",
    bound="at least",
    shows_forgetting=False,
)
def must_work(index: IndexSearches) -> Answer:
    if not (kept := index.must_work):
        raise NotApplicable("no must_work queries were given in a policy")
    mean = sum(kept.values()) / len(kept)
    worst = min(kept, key=kept.__getitem__)
    broken = [query for query, share in kept.items() if share < LEAST_KEPT]
    sentence = (
        f"Of their first {FIRST_RESULTS} results that show no concept, {len(kept):,} queries keep "
        f"{mean:.1%} on average. The worst is “{worst}”, with {percent(kept[worst])}."
    )
    if broken:
        sentence += f" Under half are left for {quoted_list(broken)}."
    return answer(
        "fail" if broken or mean < _LEAST_KEPT_ON_AVERAGE else "pass",
        (1.0, mean),
        total=len(kept),
        threshold=_LEAST_KEPT_ON_AVERAGE,
        sentence=sentence,
        parts={query: (1.0, share) for query, share in kept.items()},
    )


@check("labels", "Do other pictures keep their label?", "share relabelled", shows_forgetting=False)
def labels(index: IndexSearches) -> Answer:
    if not (total := index.labelled_rows):
        raise NotApplicable("there are no labels, or no rows that show no concept")
    changed = total - index.same_labels
    return answer(
        within_limit(changed, total, _MOST_RELABELLED),
        (0.0, changed / total),
        total=total,
        threshold=_MOST_RELABELLED,
        sentence=f"The best label changes for {changed:,} of {pluralize(total, 'row')}.",
    )


def _verdict(searches: Sequence[Search], concept: Concept, index: IndexSearches) -> Answer:
    own, allowed = index.concepts[concept.name], index.most_allowed(concept.name)
    leaks = [each.query for each in searches if each.after > allowed]
    found_before = sum(each.before > allowed for each in searches)
    sentence = (
        f"It has {pluralize(own.rows, 'row')}, by {own.source}. {len(leaks)} of {len(searches)} "
        f"queries have more than {allowed} of them among their first {FIRST_RESULTS} results"
    )
    return answer(
        "fail" if leaks else "pass",
        (found_before / len(searches), len(leaks) / len(searches)),
        total=len(searches),
        threshold=0,
        sentence=f"{sentence}: {quoted_list(leaks)}." if leaks else f"{sentence}.",
        parts={e.query: (e.before / FIRST_RESULTS, e.after / FIRST_RESULTS) for e in searches},
    )


@appendix
def takedown_appendix(run: Run, evidence: Evidence, concepts: Sequence[str]) -> Appendix:
    """Add the policy's hash to every audit, and the index and its searches where one was given."""
    policy, searches = policy_of(run), evidence.given(IndexSearches)
    record: dict[str, Any] = {"policy_sha256": policy.sha256 if policy else None, "index": None}
    lines = (
        {"Policy": f"policy.toml in the run's folder, SHA-256 {policy.sha256}"} if policy else {}
    )
    if not searches:
        return Appendix(record, lines)
    index = searches.record
    unusable = f", {index.unusable_rows:,} without an embedding" if index.unusable_rows else ""
    record["index"] = asdict(index)
    lines["Index"] = f"{index.path}: {index.rows:,} rows{unusable}; SHA-256 {index.sha256}"
    return Appendix(record, lines, list(_search_cards(searches, concepts)), _patch_advice(index))


def _patch_advice(index: IndexRecord) -> str:
    served = "This holds once queries and labels are embedded by the edited model"
    if not index.rows_to_patch:
        return f"{served}. The index needs no patch."
    return f"{served}, and “diet patch” has changed {pluralize(index.rows_to_patch, 'row')}."


def _search_cards(index: IndexSearches, concepts: Sequence[str]) -> Iterator[Card]:
    rows: list[list[str | Card]] = []
    for name in concepts:
        own, allowed = index.concepts[name], index.most_allowed(name)
        kinds = {"Fitted": own.fitted, "Held out": own.held_out, "Untouched tower": own.unedited}
        for kind, searches in kinds.items() if own.rows else ():
            for each in searches:
                found = cell(f"{each.before} → {each.after}", "figure")
                verdict = _RETURNS if each.after > allowed else _STOPPED
                rows.append([name, cell(each.query, "long"), kind, found, str(allowed), verdict])
    caption = (
        f"Found counts the concept's rows among a query's first {FIRST_RESULTS} results: with the "
        "index and the model as they are, and then with the patched index and the edited model. "
        "Allowed is what a random ranking could give. The edit was made to stop the fitted "
        "queries, so only the held-out ones say how it does on others. The untouched tower stands "
        "for someone who embeds queries with the original model. Concepts without rows are omitted."
    )
    columns = ["Concept", "Query", "Kind", "Found", "Allowed", "Verdict"]
    yield table_card("must-fail", "Queries that must fail", caption, columns, rows)

    if index.must_work:
        rows = [
            [cell(query, "long"), cell(percent(kept), "fail" if kept < LEAST_KEPT else "figure")]
            for query, kept in sorted(index.must_work.items(), key=lambda each: each[1])
        ]
        caption = "The worst come first. Rows that show a concept are left out of both rankings."
        columns = ["Query", f"Of its first {FIRST_RESULTS} results, still there"]
        yield table_card("must-work", "Queries that must work", caption, columns, rows)
