"""The files that a bench writes: its tables, and its chart for a browser and for print."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from diet_core.bench.tables import (
    MeanEstimate,
    ResultRow,
    Unit,
    concept_tables,
    csv_table,
    describe_intervals,
    estimate,
    group_rows,
    latex_table,
    markdown_table,
    needs_retain_images,
    sampling_unit,
    untouched_rows,
)
from diet_core.figures import style
from diet_core.figures.cards import plot_card
from diet_core.figures.report import board_html
from diet_core.figures.style import Figure, scatter
from diet_core.figures.trade_off import (
    TRADE_OFF_CAPTION,
    method_mark,
    method_marker,
    on_trade_off_axes,
)

EstimatedPoint = tuple[MeanEstimate, MeanEstimate]  # on the concept, and on the kept classes

_TITLE = "Forgetting against keeping"
_VECTOR_FORMATS = ("pdf", "svg")


def bench_files(rows: Sequence[ResultRow]) -> dict[str, str | bytes]:
    """Return each file's content by its name."""
    unit = sampling_unit(rows)
    note = describe_intervals(rows)
    points: dict[str, EstimatedPoint] = {}
    retaining = []
    for label, group in group_rows(rows).items():
        if point := _mean_point(group, unit):
            points[label] = point
            if needs_retain_images(group):
                retaining.append(label)
    untouched = _mean_point(untouched_rows(rows), unit, "_before")
    return {
        "results.csv": csv_table(rows),
        "results.md": markdown_table(rows),
        "concepts.md": concept_tables(rows),
        "results.tex": latex_table(rows),
        "chart.html": _interactive_chart(points, retaining, note),
        **_vector_charts(points, retaining, untouched, note),
    }


def _mean_point(rows: Sequence[ResultRow], unit: Unit, suffix: str = "") -> EstimatedPoint | None:
    forget = estimate(rows, f"forget_heldout{suffix}", unit)
    retain = estimate(rows, f"retain{suffix}", unit)
    return (forget, retain) if forget and retain else None


def _interactive_chart(
    points: Mapping[str, EstimatedPoint], retaining: Sequence[str], note: str
) -> str:
    cards = []
    if points:
        figure = means_figure(points, retaining)
        caption = f"{note} {TRADE_OFF_CAPTION}"
        cards.append(plot_card("trade-off", _TITLE, caption, figure))
    return board_html("benchmark", {"cards": cards, "thumbnails": []})


def _vector_charts(
    points: Mapping[str, EstimatedPoint],
    retaining: Sequence[str],
    untouched: EstimatedPoint | None,
    note: str,
) -> dict[str, bytes]:
    """Draw with Matplotlib, since Plotly needs a browser to export a figure."""
    import matplotlib  # slow to import
    import matplotlib.figure

    # Names stay text, and PDF fonts are TrueType, which publishers ask for.
    style: Any = {"text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42}
    with matplotlib.rc_context(style):
        figure = matplotlib.figure.Figure(figsize=(4.5, 3.4))
        axes = figure.subplots()
        marks = []
        for place, (label, (forget, retain)) in enumerate(points.items()):
            colour, is_open = method_mark(place)
            x, y = 100 * forget.mean, 100 * retain.mean
            bar: Any = {"color": colour, "alpha": 0.5, "linewidth": 1}
            if forget.interval:
                low, high = forget.interval
                axes.hlines(y, 100 * low, 100 * high, **bar)
            if retain.interval:
                low, high = retain.interval
                axes.vlines(x, 100 * low, 100 * high, **bar)
            marks += axes.plot(
                x,
                y,
                "s" if label in retaining else "o",
                color=colour,
                fillstyle="none" if is_open else "full",
                alpha=0.8,
                markersize=7,
                markeredgewidth=1.5,
            )
        labels = list(points)
        if untouched:
            marks += axes.plot(*(100 * each.mean for each in untouched), "x", color="black")
            labels.append("Untouched")
        axes.set_title("Top left is best", loc="left", fontsize="small")
        figure.text(0, -0.06, note, fontsize="x-small")
        axes.set_xlim(-4, 104)
        axes.set_xlabel("Accuracy on the concept, held out (%)")
        axes.set_ylabel("Accuracy on the kept classes (%)")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        if marks:
            axes.legend(
                marks,
                labels,
                title="Squares need retain pictures" if retaining else None,
                loc="upper left",
                bbox_to_anchor=(1.02, 1),
                frameon=False,
                fontsize="small",
                title_fontsize="small",
            )
        charts = {}
        for suffix in _VECTOR_FORMATS:
            content = io.BytesIO()
            figure.savefig(content, format=suffix, bbox_inches="tight")
            charts[f"chart.{suffix}"] = content.getvalue()
    return charts


def means_figure(points: Mapping[str, EstimatedPoint], retaining: Sequence[str]) -> Figure:
    """Draw each method's mean, with a bar for each confidence interval."""
    traces = []
    for place, (label, (forget, kept)) in enumerate(points.items()):
        marker = method_marker(place, is_square=label in retaining)
        trace = scatter(
            "markers",
            name=style.label(label, 36),
            x=[forget.mean],
            y=[kept.mean],
            marker=marker,
            customdata=[[None, f"{label}\nIn %: concept {forget}, kept {kept}"]],
        )
        for key, each in (("error_x", forget), ("error_y", kept)):
            if each.interval:
                low, high = each.interval
                lengths = {"array": [high - each.mean], "arrayminus": [each.mean - low]}
                trace[key] = lengths | {"color": marker["color"], "thickness": 1}
        traces.append(trace)
    lowest = min(kept.interval[0] if kept.interval else kept.mean for _, kept in points.values())
    return on_trade_off_axes(traces, lowest)
