"""An audit as cards."""

from collections.abc import Iterator
from typing import Any

from diet_core.audit.finding import CHANCE, Finding
from diet_core.audit.provenance import Provenance
from diet_core.audit.runner import Audit
from diet_core.audit.summary import LIMITS, summarize
from diet_core.phrasing import percent, quoted_list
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
from diet_core.reporting.viewer.index_view import index_cards
from diet_core.reporting.viewer.view import make_board

STATUS_WORDS = {"pass": "✓ Passed", "fail": "✗ Failed", "unmeasured": "? Unmeasured"}

_MOST_TILES = 10
_MOST_CLASSES = 12
_COLUMNS = [
    "Question",
    "Check",
    "Verdict",
    "Before → after",
    "95% interval",
    "To pass",
    "In plain words",
]
# The findings that get a figure, by key.
_TITLES = {
    "search": "Text search: the top pictures",
    "reverse_search": "Text search: the last pictures",
    "probe": "Linear probe: the top pictures",
    "wordings": "Other wordings: naming",
    "worded_search": "Other wordings: search",
    "relearning": "Relearning",
    "siblings": "Unnamed look-alikes",
    "neighbours": "Nearest classes",
    "rest": "Other classes",
    "outside": "Unseen classes",
}


def audit_board(audit: Audit) -> dict[str, Any]:
    """Return the table of findings, a figure for each that has one, and the provenance."""
    searches = index_cards(audit.index, audit.concepts) if audit.index else ()
    cards = [_findings_card(audit), *searches, *_figures(audit), _record_card(audit)]
    return make_board(cards, audit.images)


def change_text(finding: Finding) -> str:
    """Return a finding's figure before and after."""
    if finding.before is None or finding.after is None:
        return "–"
    return f"{_share(finding.before)} → {_share(finding.after)}"


def interval_text(finding: Finding) -> str:
    """Return the range in which the figure after the edit would lie on many more pictures."""
    return " to ".join(map(_share, finding.interval)) if finding.interval else "–"


def threshold_text(finding: Finding) -> str:
    """Return what the figure has to be for a pass."""
    return "–" if finding.threshold is None else f"{finding.bound} {finding.threshold:.1%}"


def provenance_lines(provenance: Provenance) -> dict[str, str]:
    """Return what the audit was made on, in words."""
    data = provenance.data
    counts = (
        f"{data.concept_pictures} pictures to forget, {data.kept_pictures} of kept classes, "
        f"{data.unlisted_pictures} of the collection's other classes, and "
        f"{data.outside_pictures} of {data.outside}"
    )
    revision = provenance.model_revision or "unknown, as it is not from the Hub"
    lines = {
        "Model": f"{provenance.model}, revision {revision}",
        "Its weights": provenance.model_fingerprint,
        "Edit": f"{provenance.adapter_file}, SHA-256 {provenance.adapter_sha256}",
        "Run": f"{provenance.method}, seed {provenance.seed}, prompt “{provenance.template}”",
        "Data": "; ".join([counts, *data.sources, f"SHA-256 {data.sha256}"]),
        "Audited": f"{provenance.date}, by DIET Lab {provenance.version} in {provenance.precision}",
    }
    if provenance.policy_sha256:
        lines["Policy"] = f"policy.toml in the run's folder, SHA-256 {provenance.policy_sha256}"
    if index := provenance.index:
        if not (data.concept_pictures or data.kept_pictures or data.outside_pictures):
            del lines["Data"]
        unusable = f", {index.unusable_rows:,} without an embedding" * bool(index.unusable_rows)
        lines["Index"] = f"{index.path}: {index.rows:,} rows{unusable}; SHA-256 {index.sha256}"
    return lines


def _share(fraction: float) -> str:
    # A few sentences in a thousand matter, and must not round to nothing.
    return f"{fraction:.1%}" if 0 < fraction < 0.05 else percent(fraction)


def _findings_card(audit: Audit) -> Card:
    has_several = len(audit.concepts) > 1
    rows: list[list[str | Card]] = [
        [
            *([each.concept or "The whole edit"] if has_several else []),
            each.question,
            each.check,
            cell(STATUS_WORDS[each.status], each.status),
            cell(change_text(each), "figure"),
            cell(interval_text(each), "figure"),
            f"{each.measure} {threshold_text(each)}" if each.threshold is not None else "–",
            each.sentence,
        ]
        for each in audit.findings
    ]
    columns = ["Concept", *_COLUMNS] if has_several else _COLUMNS
    title = f"{'Are' if has_several else 'Is'} {quoted_list(audit.concepts)} really gone?"
    return table_card("findings", title, f"{summarize(audit).conclusion} {LIMITS}", columns, rows)


def _figures(audit: Audit) -> Iterator[Card]:
    """Draw the rankings, and then the plots. Of several concepts, only failures are drawn."""
    has_several = len(audit.concepts) > 1
    for key, title in _TITLES.items():
        for finding in (each for each in audit.findings if each.key == key):
            if not (has_several and finding.concept):
                yield from _figure(audit, finding, key, title)
            elif finding.status == "fail":
                place = audit.concepts.index(finding.concept)
                yield from _figure(
                    audit, finding, f"{key}-{place}", f"{title}, “{finding.concept}”"
                )


def _figure(audit: Audit, finding: Finding, key: str, title: str) -> Iterator[Card]:
    parts = {label: pair for label, pair in finding.parts.items() if label != CHANCE}
    if finding.rankings:
        caption = f"From the left, with the concept framed in orange. {finding.sentence}"
        yield image_card(key, title, caption, _strips(audit, finding))
    elif finding.curves:
        caption = "New adapters on the edited readout, taught with a few held-out pictures."
        yield sized(plot_card(key, title, caption, relearning_figure(finding.curves)), 4)
    elif parts and finding.check == "wordings":
        caption = "By wording. Another name counts only if it does better than unrelated words."
        yield sized(plot_card(key, title, caption, change_figure(parts, style.HELDOUT)), 4)
    elif parts:
        worst = sorted(parts.items(), key=lambda part: part[1][1] - part[1][0])[:_MOST_CLASSES]
        caption = f"Accuracy by class, the most damaged first: {len(worst)} of {len(parts)}."
        yield sized(plot_card(key, title, caption, change_figure(dict(worst), style.KEPT)), 4)


def _strips(audit: Audit, finding: Finding) -> dict[str, list[Card]]:
    def shown(row: int) -> Card:
        name = audit.image_names[row]
        return tile(row, name, tone="concept" if name == finding.concept else "")

    sides = zip(("Before", "After"), finding.rankings or ([], []), strict=True)
    return {side: list(map(shown, rows[:_MOST_TILES])) for side, rows in sides}


def _record_card(audit: Audit) -> Card:
    rows: list[list[str | Card]] = [
        [label, cell(text, "long")] for label, text in provenance_lines(audit.provenance).items()
    ]
    caption = "The edit's hash is that of the file in the run's folder."
    return table_card("record", "What was audited", caption, ["Item", "Record"], rows)
