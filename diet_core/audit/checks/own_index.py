"""The checks on a service's own index, as `diet patch` leaves it."""

from collections.abc import Sequence

from diet_core.audit.evidence import Concept
from diet_core.audit.finding import Answer, NotApplicable, Unmeasured, answer
from diet_core.audit.index_searches import FIRST_RESULTS, IndexSearches, Search
from diet_core.audit.registry import check
from diet_core.evaluation.exact_tests import within_limit
from diet_core.phrasing import percent, pluralize, quoted_list

LEAST_KEPT = 0.5  # of one query's first results
_LEAST_KEPT_ON_AVERAGE = 0.9
_MOST_RELABELLED = 0.05
_RETURNING = "share of queries that return it"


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
