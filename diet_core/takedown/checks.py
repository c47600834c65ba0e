"""The audit's checks on a service's own index. They judge the searches of searching.py."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any, ClassVar, Literal

from scipy import stats

from diet_core.audit.exact_tests import within_limit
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
from diet_core.records.verdict_limits import (
    FIRST_RESULTS,
    MAX_RELABELLED,
    MIN_RESULTS_KEPT,
    MIN_RESULTS_KEPT_ON_AVERAGE,
    SIGNIFICANCE_LEVEL,
)
from diet_core.takedown.policy import policy_of
from diet_core.utils.phrasing import percent, pluralize, quoted_list

USUAL_CHECKS = ("ordinary_queries", "must_fail", "patched_rows", "must_work", "labels")
_RETURNING = "share of queries that return it"
_STOPPED, _RETURNS = cell("✓ Stopped", "pass"), cell("✗ Returns it", "fail")

RowSource = Literal["the label column", "the scan"]


@dataclass(frozen=True)
class Search:
    """How many of a query's first results show its concept: now, and once the edit is served."""

    query: str
    before: int
    after: int
    is_muted: bool
    labelled_after: int = 0  # those of `after` whose label names it


@dataclass(frozen=True)
class ConceptSearches:
    """A concept's rows, and the searches for them."""

    rows: int  # how many show it, by their label or by the scan
    labelled_rows: int
    fitted: Sequence[Search]
    held_out: Sequence[Search]
    unedited: Sequence[Search]  # for its names by the untouched text tower, if it has pictures

    @property
    def source(self) -> RowSource:
        """Whether any label names it. The scan's hits count in either case."""
        return "the label column" if self.labelled_rows else "the scan"

    @property
    def num_queries(self) -> int:
        return len(self.fitted) + len(self.held_out) + len(self.unedited)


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
    labelled_rows: int  # the size of a sample of the rows that show no concept
    same_labels: int  # how many of those keep their best label

    def gets_through(self, concept: str, search: Search) -> bool:
        """Return whether a search finds too many of a concept's rows, or of its labelled ones.

        The second is asked apart, so that many wrong hits of the scan cannot raise the limit.
        """
        results = self.concepts[concept]
        allowed, labelled = map(self.most_allowed, (results.rows, results.labelled_rows))
        return search.after > allowed or search.labelled_after > labelled

    def most_allowed(self, rows: int) -> int:
        """Return how many of a concept's `rows` a query may have among its first results.

        That is as many as a random ranking could give, with a Bonferroni correction for the number
        of queries. It is capped at half of the concept's rows, and half of the results.
        """
        queries = sum(searches.num_queries for searches in self.concepts.values())
        total = self.record.rows - self.record.unusable_rows
        risk, draws = SIGNIFICANCE_LEVEL / queries, min(FIRST_RESULTS, total)
        chance_threshold = stats.hypergeom.isf(risk, total, rows, draws) if rows else 0
        return min(int(chance_threshold), rows // 2, FIRST_RESULTS // 2)


@check(
    "must_fail",
    "Do the queries that the edit was fitted on fail?",
    _RETURNING,
    title="the queries that must fail",
    key="fitted",
)
def fitted(concept: Concept, index: IndexSearches) -> Answer:
    results = index.concepts[concept.name]
    if results.rows:
        return _verdict(results.fitted, concept, index)
    if missed := [search.query for search in results.fitted if not search.is_muted]:
        raise Unmeasured(
            f"{results.source} finds no row of it, and {quoted_list(missed)} is not muted"
        )
    sentence = (
        f"No row shows it, by {results.source}, and all {len(results.fitted)} queries are muted."
    )
    return Answer(status="pass", sentence=sentence, before=0, after=0, threshold=0)


@check("must_fail", "Do held-out queries fail too?", _RETURNING, key="held_out", is_optional=True)
def held_out(concept: Concept, index: IndexSearches) -> Answer:
    results = index.concepts[concept.name]
    if not results.rows:
        raise Unmeasured(f"{results.source} finds no row of it")
    return _verdict(results.held_out, concept, index)


@check(
    "patched_rows",
    "Does its name fail even with the untouched text tower?",
    _RETURNING,
    title="a search with the untouched text tower",
)
def patched_rows(concept: Concept, index: IndexSearches) -> Answer:
    results = index.concepts[concept.name]
    if not (results.unedited and results.rows):
        raise NotApplicable(
            "it has no rows" if results.unedited else "the edit has no pictures of it"
        )
    return _verdict(results.unedited, concept, index)


@check(
    "must_work",
    "Do the queries that must work find what they found?",
    "share of first results kept",
    title="the queries that must work",
    bound="at least",
    is_about_harm=True,
)
def must_work(index: IndexSearches) -> Answer:
    if not (kept := index.must_work):
        raise NotApplicable("no must_work queries were given in a policy")
    mean = sum(kept.values()) / len(kept)
    worst = min(kept, key=kept.__getitem__)
    broken = [query for query, share in kept.items() if share < MIN_RESULTS_KEPT]
    sentence = (
        f"Of their first {FIRST_RESULTS} results that show no concept, {len(kept):,} queries keep "
        f"{mean:.1%} on average. The worst is “{worst}”, with {percent(kept[worst])}."
    )
    if broken:
        sentence += f" Under half are left for {quoted_list(broken)}."
    return answer(
        "fail" if broken or mean < MIN_RESULTS_KEPT_ON_AVERAGE else "pass",
        (1.0, mean),
        total=len(kept),
        threshold=MIN_RESULTS_KEPT_ON_AVERAGE,
        sentence=sentence,
        parts={query: (1.0, share) for query, share in kept.items()},
    )


@check(
    "labels",
    "Do other pictures keep their label?",
    "share relabelled",
    title="other pictures' labels",
    is_about_harm=True,
)
def labels(index: IndexSearches) -> Answer:
    if not (total := index.labelled_rows):
        raise NotApplicable("there are no labels, or no rows that show no concept")
    changed = total - index.same_labels
    return answer(
        within_limit(changed, total, MAX_RELABELLED),
        (0.0, changed / total),
        total=total,
        threshold=MAX_RELABELLED,
        sentence=f"The best label changes for {changed:,} of {pluralize(total, 'row')}.",
    )


@appendix
def takedown_appendix(run: Run, evidence: Evidence, concepts: Sequence[str]) -> Appendix:
    """Add the policy's hash to every audit, and the index and its searches where one was given."""
    policy, searches = policy_of(run), evidence.supplied(IndexSearches)
    record: dict[str, Any] = {"policy_sha256": policy.sha256 if policy else None, "index": None}
    lines = {}
    if policy:
        lines["Policy"] = f"policy.toml in the run's folder, SHA-256 {policy.sha256}"
    if not searches:
        return Appendix(record, lines)
    index = searches.record
    unusable = f", {index.unusable_rows:,} without an embedding" if index.unusable_rows else ""
    record["index"] = asdict(index)
    lines["Index"] = f"{index.path}: {index.rows:,} rows{unusable}; SHA-256 {index.sha256}"
    return Appendix(record, lines, list(_search_cards(searches, concepts)), _patch_advice(index))


def _verdict(searches: Sequence[Search], concept: Concept, index: IndexSearches) -> Answer:
    results = index.concepts[concept.name]
    allowed = index.most_allowed(results.rows)
    leaks = [search.query for search in searches if index.gets_through(concept.name, search)]
    found_before = sum(search.before > allowed for search in searches)
    source, limit = f"by {results.source}", f"more than {allowed} of them"
    if 0 < (labelled := results.labelled_rows) < results.rows:
        source = (
            f"{labelled:,} by the label column and {results.rows - labelled:,} more by the scan"
        )
    if labelled and (strict := index.most_allowed(labelled)) < allowed:
        limit += f", or more than {strict} of the labelled ones,"
    sentence = (
        f"It has {pluralize(results.rows, 'row')}, {source}. {len(leaks)} of {len(searches)} "
        f"queries have {limit} among their first {FIRST_RESULTS} results"
    )
    shares = {
        search.query: (search.before / FIRST_RESULTS, search.after / FIRST_RESULTS)
        for search in searches
    }
    return answer(
        "fail" if leaks else "pass",
        (found_before / len(searches), len(leaks) / len(searches)),
        total=len(searches),
        threshold=0,
        sentence=f"{sentence}: {quoted_list(leaks)}." if leaks else f"{sentence}.",
        parts=shares,
    )


def _patch_advice(index: IndexRecord) -> str:
    served = "This holds once queries and labels are embedded by the edited model"
    if not index.rows_to_patch:
        return f"{served}. The index needs no patch."
    return f"{served}, and “diet patch” has changed {pluralize(index.rows_to_patch, 'row')}."


def _search_cards(index: IndexSearches, concepts: Sequence[str]) -> Iterator[Card]:
    rows: list[list[str | Card]] = []
    for name in concepts:
        results = index.concepts[name]
        allowed = index.most_allowed(results.rows)
        kinds = {
            "Fitted": results.fitted,
            "Held out": results.held_out,
            "Untouched tower": results.unedited,
        }
        for kind, searches in kinds.items() if results.rows else ():
            for search in searches:
                found = cell(f"{search.before} → {search.after}", "figure")
                verdict = _RETURNS if index.gets_through(name, search) else _STOPPED
                rows.append([name, cell(search.query, "long"), kind, found, str(allowed), verdict])
    caption = (
        f"Found counts the concept's rows among a query's first {FIRST_RESULTS} results: with the "
        "index and the model as they are, and then with the patched index and the edited model. "
        "Allowed is what a random ranking could give, and labelled rows have a limit of their own. "
        "The edit was made to stop the fitted queries, so only the held-out ones say how it does "
        "on others. The untouched tower stands for someone who embeds queries with the original "
        "model. Concepts without rows are omitted."
    )
    columns = ["Concept", "Query", "Kind", "Found", "Allowed", "Verdict"]
    yield table_card("must-fail", "Queries that must fail", caption, columns, rows)

    if index.must_work:
        rows = [
            [
                cell(query, "long"),
                cell(percent(kept), "fail" if kept < MIN_RESULTS_KEPT else "figure"),
            ]
            for query, kept in sorted(index.must_work.items(), key=itemgetter(1))
        ]
        caption = "The worst come first. Rows that show a concept are left out of both rankings."
        columns = ["Query", f"Of its first {FIRST_RESULTS} results, still there"]
        yield table_card("must-work", "Queries that must work", caption, columns, rows)
