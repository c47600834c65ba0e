"""An audit as cards: the table of findings, their figures, and what was audited."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from diet_core.audit.registry import CHANCE, Finding
from diet_core.audit.runner import Audit
from diet_core.audit.summary import LIMITS, plain_answer, remarks
from diet_core.figures import style
from diet_core.figures.cards import (
    Card,
    answering,
    cell,
    image_card,
    plot_card,
    sized,
    table_card,
    tile,
)
from diet_core.figures.run_view import make_board
from diet_core.figures.style import Figure, axis, numbers, scatter, strokes
from diet_core.utils.phrasing import precise_percent, quoted_list

_BADGES = {"pass": "✓ Passed", "fail": "✗ Failed", "unmeasured": "? Unmeasured"}
_MAX_TILES = 10
_MAX_CLASSES = 12
_ROW_PIXELS = 22
_COLUMNS = [
    "Question",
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
    "layer_probe": "A probe at each layer",
    "relearning": "Relearning",
    "siblings": "Unnamed look-alikes",
    "neighbours": "Nearest classes",
    "rest": "Other classes",
    "outside": "Unseen classes",
}


def audit_board(audit: Audit) -> dict[str, Any]:
    appended = (card for part in audit.appendices for card in part.cards)
    cards = [_findings_card(audit), *appended, *_figures(audit), _record_card(audit)]
    return make_board(cards, audit.images)


def badge(finding: Finding) -> str:
    return _BADGES[finding.status] if finding.applies else "– Does not apply"


def change_text(finding: Finding) -> str:
    if finding.before is None or finding.after is None:
        return "–"
    return f"{precise_percent(finding.before)} → {precise_percent(finding.after)}"


def interval_text(finding: Finding) -> str:
    """Return the 95% confidence interval of the figure after the edit."""
    return " to ".join(map(precise_percent, finding.interval)) if finding.interval else "–"


def threshold_text(finding: Finding) -> str:
    return "–" if finding.threshold is None else f"{finding.bound} {finding.threshold:.1%}"


def provenance_lines(audit: Audit) -> dict[str, str]:
    """Return what the audit was made on, in words."""
    provenance, data = audit.provenance, audit.provenance.data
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
    if not (data.concept_pictures or data.kept_pictures or data.outside_pictures):
        del lines["Data"]
    for part in audit.appendices:
        lines |= part.lines
    return lines


def _findings_card(audit: Audit) -> Card:
    has_several = len(audit.concepts) > 1
    rows: list[list[str | Card]] = [
        [
            *([finding.concept or "The whole edit"] if has_several else []),
            finding.question,
            cell(badge(finding), finding.status),
            cell(change_text(finding), "figure"),
            cell(interval_text(finding), "figure"),
            "–" if finding.threshold is None else f"{finding.measure} {threshold_text(finding)}",
            finding.sentence,
        ]
        for finding in audit.findings
    ]
    columns = ["Concept", *_COLUMNS] if has_several else _COLUMNS
    title = f"{'Are' if has_several else 'Is'} {quoted_list(audit.concepts)} really gone?"
    table = table_card("findings", title, f"{remarks(audit)} {LIMITS}", columns, rows)
    return answering(table, plain_answer(audit))


def _figures(audit: Audit) -> Iterator[Card]:
    """Draw the rankings, and then the plots. Of several concepts, only failures are drawn."""
    has_several = len(audit.concepts) > 1
    for key, title in _TITLES.items():
        for finding in (finding for finding in audit.findings if finding.key == key):
            if not (has_several and finding.concept):
                yield from _figure(audit, finding, key, title)
            elif finding.status == "fail":
                concept_key = f"{key}-{audit.concepts.index(finding.concept)}"
                yield from _figure(audit, finding, concept_key, f"{title}, “{finding.concept}”")


def _figure(audit: Audit, finding: Finding, key: str, title: str) -> Iterator[Card]:
    parts = {label: pair for label, pair in finding.parts.items() if label != CHANCE}
    if finding.rankings:
        caption = f"From the left, with the concept framed in orange. {finding.sentence}"
        yield image_card(key, title, caption, _strips(audit, finding))
    elif finding.curves:
        caption = "New adapters on the edited readout, taught with a few held-out pictures."
        yield sized(plot_card(key, title, caption, _relearning_figure(finding.curves)), 4)
    elif parts and finding.check in ("wordings", "layer_probe"):
        caption = f"Each one's result, before and after the edit. {finding.sentence}"
        yield sized(plot_card(key, title, caption, _change_figure(parts, style.HELDOUT)), 4)
    elif parts:
        worst = sorted(parts.items(), key=lambda part: part[1][1] - part[1][0])[:_MAX_CLASSES]
        caption = f"Accuracy by class, the most damaged first: {len(worst)} of {len(parts)}."
        yield sized(plot_card(key, title, caption, _change_figure(dict(worst), style.KEPT)), 4)


def _strips(audit: Audit, finding: Finding) -> dict[str, list[Card]]:
    def shown(row: int) -> Card:
        name = audit.image_names[row]
        return tile(row, name, tone="concept" if name == finding.concept else "")

    sides = zip(("Before", "After"), finding.rankings or ([], []), strict=True)
    return {side: list(map(shown, rows[:_MAX_TILES])) for side, rows in sides}


def _record_card(audit: Audit) -> Card:
    rows: list[list[str | Card]] = [
        [label, cell(text, "long")] for label, text in provenance_lines(audit).items()
    ]
    caption = "The edit's hash is that of the file in the run's folder."
    return table_card("record", "What was audited", caption, ["Item", "Record"], rows)


def _change_figure(pairs: Mapping[str, tuple[float, float]], colour: str) -> Figure:
    """Draw a row for each label: a ring for before, joined to a dot for after."""
    rows = list(range(len(pairs)))
    tips = [[None, f"{label}: {old:.0%} → {new:.0%}"] for label, (old, new) in pairs.items()]
    before, after = zip(*pairs.values(), strict=True)
    ring = {"symbol": "circle-open", "size": 13, "color": style.NEUTRAL, "line": {"width": 2}}
    dot = {"size": 9, "color": colour}
    joins = strokes(list(pairs.values())), strokes([[row, row] for row in rows])
    return style.figure(
        [
            scatter("lines", x=joins[0], y=joins[1], line={"color": style.NEUTRAL, "width": 1.5}),
            scatter("markers", name="before", x=numbers(before), y=rows, marker=ring),
            scatter("markers", name="after", x=numbers(after), y=rows, marker=dot, customdata=tips),
        ],
        xaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.25),
        yaxis=axis(
            tickvals=rows,
            ticktext=[style.label(label, 28) + "\u00a0" for label in pairs],
            range=[len(rows) - 0.5, -0.5],
        ),
        height=len(rows) * _ROW_PIXELS + 70,
    )


def _relearning_figure(curves: Mapping[str, Sequence[float]]) -> Figure:
    """Draw recovery and false alarms over the steps of relearning."""
    traces = [
        scatter(
            "lines",
            name=name,
            x=list(range(len(values))),
            y=numbers(values),
            customdata=[[None, f"Step {step}: {value:.0%}"] for step, value in enumerate(values)],
            line={"color": colour, "width": 2.5},
        )
        for (name, values), colour in zip(curves.items(), (style.HELDOUT, style.KEPT), strict=True)
    ]
    return style.figure(
        traces,
        xaxis=axis(title={"text": "step", "standoff": 2}, showgrid=False),
        yaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.5),
        height=220,
    )
