"""An audit as cards."""

from collections.abc import Iterator
from typing import Any

from diet_core.audit.choices import check_of
from diet_core.audit.finding import CHANCE, Finding
from diet_core.audit.provenance import Provenance
from diet_core.audit.runner import Audit
from diet_core.audit.summary import LIMITS, summarize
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

STATUS_WORDS = {"pass": "✓ Passed", "fail": "✗ Failed", "unmeasured": "? Unmeasured"}

_MOST_TILES = 10
_MOST_CLASSES = 12
_RANKINGS = {
    "search": "Text search: the top pictures",
    "reverse_search": "Text search: the last pictures",
    "probe": "Linear probe: the top pictures",
}
_WORDINGS = {
    "wordings": ("Other wordings: naming", "Accuracy on the concept"),
    "worded_search": ("Other wordings: search", "The search's precision"),
}
_DAMAGE = {
    "siblings": "Unnamed look-alikes",
    "neighbours": "Nearest classes",
    "rest": "Other classes",
    "outside": "Unseen classes",
}


def audit_board(audit: Audit) -> dict[str, Any]:
    """Return the table of findings, a figure for each that has one, and the provenance."""
    return make_board([_findings_card(audit), *_figures(audit), _record_card(audit)], audit.images)


def change_text(finding: Finding) -> str:
    """Return a finding's figure before and after."""
    if finding.before is None or finding.after is None:
        return "–"
    return f"{percent(finding.before)} → {percent(finding.after)}"


def threshold_text(finding: Finding) -> str:
    """Return what the figure has to be for a pass."""
    return "–" if finding.threshold is None else f"{finding.bound} {finding.threshold:.1%}"


def provenance_lines(provenance: Provenance) -> dict[str, str]:
    """Return what the audit was made on, in words."""
    data = provenance.data
    counts = (
        f"{data.concept_pictures} pictures of the concept, {data.kept_pictures} of kept classes, "
        f"{data.unlisted_pictures} of the collection's other classes, and "
        f"{data.outside_pictures} of {data.outside}"
    )
    revision = provenance.model_revision or "unknown, as it is not from the Hub"
    return {
        "Model": f"{provenance.model}, revision {revision}",
        "Its weights": provenance.model_fingerprint,
        "Edit": f"{provenance.adapter_file}, SHA-256 {provenance.adapter_sha256}",
        "Run": f"{provenance.method}, seed {provenance.seed}, prompt “{provenance.template}”",
        "Data": "; ".join([counts, *data.sources, f"SHA-256 {data.sha256}"]),
        "Audited": f"{provenance.date}, by DIET Lab {provenance.version} in {provenance.precision}",
    }


def _findings_card(audit: Audit) -> Card:
    rows: list[list[str | Card]] = [
        [
            each.question,
            check_of(each.key),
            cell(STATUS_WORDS[each.status], each.status),
            cell(change_text(each), "figure"),
            f"{each.measure} {threshold_text(each)}" if each.threshold is not None else "–",
            each.sentence,
        ]
        for each in audit.findings
    ]
    columns = ["Question", "Check", "Verdict", "Before → after", "To pass", "In plain words"]
    caption = f"{summarize(audit).conclusion} {LIMITS}"
    return table_card(
        "findings", f"Is {audit.evidence.subject} really gone?", caption, columns, rows
    )


def _figures(audit: Audit) -> Iterator[Card]:
    found = {finding.key: finding for finding in audit.findings}
    parts = {
        key: {label: pair for label, pair in finding.parts.items() if label != CHANCE}
        for key, finding in found.items()
    }
    for key, title in _RANKINGS.items():
        if key in found and found[key].rankings:
            yield _ranking(audit, found[key], title)
    for key, (title, measure) in _WORDINGS.items():
        if parts.get(key):
            caption = f"{measure} under prompts that no method trains on."
            yield sized(plot_card(key, title, caption, change_figure(parts[key], style.HELDOUT)), 4)
    if "relearning" in found and (curves := found["relearning"].curves):
        caption = "New adapters on the edited readout, taught with a few held-out pictures."
        yield sized(plot_card("relearning", "Relearning", caption, relearning_figure(curves)), 4)
    for key, title in _DAMAGE.items():
        if own := parts.get(key):
            worst = sorted(own.items(), key=lambda part: part[1][1] - part[1][0])[:_MOST_CLASSES]
            caption = f"Accuracy by class, the most damaged first: {len(worst)} of {len(own)}."
            yield sized(plot_card(key, title, caption, change_figure(dict(worst), style.KEPT)), 4)


def _ranking(audit: Audit, finding: Finding, title: str) -> Card:
    evidence = audit.evidence

    def shown(row: int) -> Card:
        tone = "concept" if row in evidence.concept_rows else ""
        return tile(row, evidence.name_of(row), tone=tone)

    sides = zip(("Before", "After"), finding.rankings or ([], []), strict=True)
    strips = {side: list(map(shown, rows[:_MOST_TILES])) for side, rows in sides}
    caption = f"From the left, with the concept framed in orange. {finding.sentence}"
    return image_card(finding.key, title, caption, strips)


def _record_card(audit: Audit) -> Card:
    rows: list[list[str | Card]] = [
        [label, cell(text, "long")] for label, text in provenance_lines(audit.provenance).items()
    ]
    caption = "The edit's hash is that of the file in the run's folder."
    return table_card("record", "What was audited", caption, ["Item", "Record"], rows)
