"""An audit's searches of a service's own index, query by query."""

from collections.abc import Iterator

from diet_core.audit.checks.own_index import LEAST_KEPT
from diet_core.audit.index_searches import FIRST_RESULTS, IndexSearches
from diet_core.phrasing import percent
from diet_core.reporting.viewer.cards import Card, cell, table_card

_STOPPED, _RETURNS = cell("✓ Stopped", "pass"), cell("✗ Returns it", "fail")


def index_cards(index: IndexSearches, concepts: tuple[str, ...]) -> Iterator[Card]:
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
