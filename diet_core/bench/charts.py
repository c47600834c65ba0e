"""The files that a bench writes: its tables, and its chart for a browser and for print."""

from collections.abc import Mapping, Sequence
from typing import Any

from diet_core.bench import tables
from diet_core.bench.sweeps import PRINT_STYLE, vector_files
from diet_core.bench.tables import MeanEstimate, ResultRow, SamplingUnit
from diet_core.figures import style, trade_off
from diet_core.figures.cards import plot_card
from diet_core.figures.report import board_html

EstimatedPoint = tuple[MeanEstimate, MeanEstimate]  # accuracy on the concept, and on kept classes

_TITLE = "Forgetting against keeping"


def bench_files(rows: Sequence[ResultRow]) -> dict[str, str | bytes]:
    """Return each file's content by its name."""
    unit = tables.sampling_unit(rows)
    note = tables.describe_intervals(rows)
    points: dict[str, EstimatedPoint] = {}
    using_retain = []  # the methods that train on pictures of the kept classes
    for label, group in tables.group_rows(rows).items():
        if point := _mean_point(group, unit):
            points[label] = point
            if tables.needs_retain_images(group):
                using_retain.append(label)
    untouched = _mean_point(tables.untouched_rows(rows), unit, "_before")
    cards = []
    if points:
        caption = f"{note} {trade_off.TRADE_OFF_CAPTION}"
        cards.append(plot_card("trade-off", _TITLE, caption, means_figure(points, using_retain)))
    compact = tables.compact_table(rows)
    return {
        "results.csv": tables.csv_table(rows),
        "results.md": tables.markdown_table(rows),
        "concepts.md": tables.concept_tables(rows),
        "results.tex": tables.latex_table(rows),
        "compact.md": compact.markdown(),
        "compact.tex": compact.latex(),
        "chart.html": board_html("benchmark", {"cards": cards, "thumbnails": []}),
        **_vector_charts(points, using_retain, untouched, note),
    }


def means_figure(points: Mapping[str, EstimatedPoint], using_retain: Sequence[str]) -> style.Figure:
    """Draw each method's mean, with a bar for each confidence interval."""
    traces = []
    for index, (label, (forget, retain)) in enumerate(points.items()):
        marker = trade_off.method_marker(index, is_square=label in using_retain)
        trace = style.scatter(
            "markers",
            name=style.label(label, 36),
            x=[forget.mean],
            y=[retain.mean],
            marker=marker,
            customdata=[[None, f"{label}\nIn %: concept {forget}, kept {retain}"]],
        )
        for key, value in (("error_x", forget), ("error_y", retain)):
            if value.interval:
                low, high = value.interval
                lengths = {"array": [high - value.mean], "arrayminus": [value.mean - low]}
                trace[key] = lengths | {"color": marker["color"], "thickness": 1}
        traces.append(trace)
    lowest = min(
        retain.interval[0] if retain.interval else retain.mean for _, retain in points.values()
    )
    return trade_off.on_trade_off_axes(traces, lowest)


def _mean_point(
    rows: Sequence[ResultRow], unit: SamplingUnit, suffix: str = ""
) -> EstimatedPoint | None:
    forget = tables.estimate(rows, f"forget_heldout{suffix}", unit)
    retain = tables.estimate(rows, f"retain{suffix}", unit)
    return (forget, retain) if forget and retain else None


def _vector_charts(
    points: Mapping[str, EstimatedPoint],
    using_retain: Sequence[str],
    untouched: EstimatedPoint | None,
    note: str,
) -> dict[str, bytes]:
    """Draw with Matplotlib, since Plotly needs a browser to export a figure."""
    import matplotlib  # slow to import
    import matplotlib.figure

    with matplotlib.rc_context(PRINT_STYLE):
        figure = matplotlib.figure.Figure(figsize=(4.5, 3.4))
        axes = figure.subplots()
        marks = []
        for index, (label, (forget, retain)) in enumerate(points.items()):
            colour, is_open = trade_off.method_mark(index)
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
                "s" if label in using_retain else "o",
                color=colour,
                fillstyle="none" if is_open else "full",
                alpha=0.8,
                markersize=7,
                markeredgewidth=1.5,
            )
        labels = list(points)
        if untouched:
            marks += axes.plot(*(100 * value.mean for value in untouched), "x", color="black")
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
                title="Squares need retain pictures" if using_retain else None,
                loc="upper left",
                bbox_to_anchor=(1.02, 1),
                frameon=False,
                fontsize="small",
                title_fontsize="small",
            )
        return vector_files(figure, "chart")
