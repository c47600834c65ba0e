"""An audit as cards."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from diet_core.audit.evidence import CHANCE, Finding
from diet_core.evaluation.verdict import percent
from diet_core.figures import style
from diet_core.figures.findings import change_figure, relearning_figure
from diet_core.viewer.cards import Card, cell, picture_card, plot_card, sized, table_card, tile
from diet_core.viewer.view import board_of

if TYPE_CHECKING:
    from diet_core.audit.auditing import Audit

OUTCOME_WORDS = {"passed": "✓ Passed", "failed": "✗ Failed", "unsure": "? No verdict"}
LIMITS = (
    "Removing the adapter or other edit restores the model at once, and none of this is erasure "
    "in a legal sense. A check that passes shows only that this check did not find the concept."
)

_MOST_TILES = 10
_MOST_CLASSES = 12


def audit_board(audit: "Audit") -> dict[str, Any]:
    return board_of(list(_cards(audit)), audit.pictures)


def change_text(finding: Finding) -> str:
    if finding.before is None or finding.after is None:
        return "–"
    return f"{percent(finding.before)} → {percent(finding.after)}"


def _cards(audit: "Audit") -> Iterator[Card]:
    found = {finding.key: finding for finding in audit.findings}
    rows: list[list[str | Card]] = [
        [
            each.question,
            cell(OUTCOME_WORDS[each.outcome], each.outcome),
            cell(change_text(each), "figure"),
            each.measure,
            each.sentence,
        ]
        for each in audit.findings
    ]
    columns = ["Check", "Verdict", "Before → after", "Measure", "In plain words"]
    yield table_card("findings", f"Is {audit.evidence.subject} really gone?", LIMITS, columns, rows)
    yield _ranking(audit, found["search"], "Text search: the top pictures")
    if found["probe"].rankings:
        yield _ranking(audit, found["probe"], "Linear probe: the top pictures")

    wordings = change_figure(found["wordings"].parts, style.HELDOUT)
    caption = "Accuracy on the concept under prompts that no method trains on."
    yield sized(plot_card("wordings", "Other wordings", caption, wordings), 6)
    if curves := found["relearning"].curves:
        caption = "New adapters on the edited readout, taught with a few held-out pictures."
        yield sized(plot_card("relearning", "Relearning", caption, relearning_figure(curves)), 6)
    titles = {"neighbours": "Nearest classes", "rest": "Other classes", "outside": "Unseen classes"}
    for key, title in titles.items():
        if parts := found[key].parts:
            worst = sorted(parts.items(), key=lambda part: part[1][1] - part[1][0])[:_MOST_CLASSES]
            caption = f"Accuracy by class, the most damaged first: {len(worst)} of {len(parts)}."
            yield sized(plot_card(key, title, caption, change_figure(dict(worst), style.KEPT)), 4)


def _ranking(audit: "Audit", finding: Finding, title: str) -> Card:
    evidence = audit.evidence

    def shown(row: int) -> Card:
        name = "unrelated" if row in evidence.outside else evidence.names[evidence.labels[row]]
        return tile(row, name, tone="concept" if row in evidence.examples else "")

    sides = zip(("Before", "After"), finding.rankings or ([], []), strict=True)
    strips = {side: list(map(shown, rows[:_MOST_TILES])) for side, rows in sides}
    figures = (
        f"{name} {percent(old)}" + f" → {percent(new)}" * (name != CHANCE)
        for name, (old, new) in finding.parts.items()
    )
    caption = f"Best first, with the concept framed in orange. {'; '.join(figures).capitalize()}."
    return picture_card(finding.key, title, caption, strips)
