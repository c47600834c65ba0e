"""An audit as cards."""

from collections.abc import Iterator
from typing import Any

from diet_core.audit.evidence import CHANCE, Finding
from diet_core.audit.runner import Audit
from diet_core.evaluation.verdict import percent
from diet_core.reporting.figures import style
from diet_core.reporting.figures.findings import change_figure, relearning_figure
from diet_core.reporting.viewer.cards import (
    Card,
    cell,
    image_card,
    plot_card,
    sized,
    table_card,
    tile,
)
from diet_core.reporting.viewer.view import make_board

STATUS_WORDS = {"passed": "✓ Passed", "failed": "✗ Failed", "unsure": "? No verdict"}
LIMITS = (
    "Removing the adapter or other edit restores the model at once, and none of this is erasure "
    "in a legal sense. A check that passes shows only that this check did not find the concept."
)

_MOST_TILES = 10
_MOST_CLASSES = 12


def audit_board(audit: Audit) -> dict[str, Any]:
    """Return the table of findings, and a figure for each that has one."""
    return make_board(list(_cards(audit)), audit.images)


def change_text(finding: Finding) -> str:
    """Return a finding's figure before and after."""
    if finding.before is None or finding.after is None:
        return "–"
    return f"{percent(finding.before)} → {percent(finding.after)}"


def _cards(audit: Audit) -> Iterator[Card]:
    found = {finding.key: finding for finding in audit.findings}
    rows: list[list[str | Card]] = [
        [
            each.question,
            cell(STATUS_WORDS[each.status], each.status),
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


def _ranking(audit: Audit, finding: Finding, title: str) -> Card:
    evidence = audit.evidence

    def shown(row: int) -> Card:
        name = (
            "unrelated" if row in evidence.outside else evidence.class_names[evidence.labels[row]]
        )
        return tile(row, name, tone="concept" if row in evidence.concept_rows else "")

    sides = zip(("Before", "After"), finding.rankings or ([], []), strict=True)
    strips = {side: list(map(shown, rows[:_MOST_TILES])) for side, rows in sides}
    figures = (
        f"{name} {percent(old)}" if name == CHANCE else f"{name} {percent(old)} → {percent(new)}"
        for name, (old, new) in finding.parts.items()
    )
    caption = f"Best first, with the concept framed in orange. {'; '.join(figures).capitalize()}."
    return image_card(finding.key, title, caption, strips)
