"""The files that a bench writes: its tables, and its charts for a browser and for print."""

import io
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

import matplotlib.figure

from diet_core.bench import tables
from diet_core.bench.grid import Sweep
from diet_core.bench.tables import MeanEstimate, ResultRow, SamplingUnit
from diet_core.figures import style, trade_off
from diet_core.figures.cards import plot_card
from diet_core.figures.report import board_html

EstimatedPoint = tuple[MeanEstimate, MeanEstimate]  # accuracy on the concept, and on kept classes

_TITLE = "Forgetting against keeping"
_SWEEP_PANELS = {"forget_heldout": "Concept, held out (%)", "retain": "Kept classes (%)"}
_PRINT_STYLE: Any = {
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Names stay text, and PDF fonts are TrueType, which publishers ask for.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def bench_files(rows: Sequence[ResultRow], sweep: Sweep | None) -> dict[str, str | bytes]:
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
    summary, compact = tables.summary_table(rows), tables.compact_table(rows)
    return {
        "results.csv": tables.csv_table(rows),
        "results.md": summary.markdown(),
        "concepts.md": tables.concept_tables(rows),
        "results.tex": summary.latex(first_columns="lc", prints_note=True),
        "compact.md": compact.markdown(),
        "compact.tex": compact.latex(),
        "chart.html": board_html("benchmark", {"cards": cards, "thumbnails": []}),
        **_vector_charts(points, using_retain, untouched, note),
        **(_sweep_charts(rows, sweep) if sweep else {}),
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


@matplotlib.rc_context(_PRINT_STYLE)
def _vector_charts(
    points: Mapping[str, EstimatedPoint],
    using_retain: Sequence[str],
    untouched: EstimatedPoint | None,
    note: str,
) -> dict[str, bytes]:
    """Draw with Matplotlib, since Plotly needs a browser to export a figure."""
    figure = matplotlib.figure.Figure(figsize=(4.5, 3.4))
    axes = figure.subplots()
    marks = []
    for index, (label, (forget, retain)) in enumerate(points.items()):
        x, y = 100 * forget.mean, 100 * retain.mean
        look = _method_style(index)
        for draw_bar, place, value in ((axes.hlines, y, forget), (axes.vlines, x, retain)):
            if value.interval:
                low, high = value.interval
                draw_bar(place, 100 * low, 100 * high, color=look["color"], alpha=0.5, lw=1)
        shape = "s" if label in using_retain else "o"
        marks += axes.plot(x, y, shape, alpha=0.8, markersize=7, markeredgewidth=1.5, **look)
    labels = list(points)
    if untouched:
        marks += axes.plot(*(100 * value.mean for value in untouched), "x", color="black")
        labels.append("Untouched")
    axes.set_title("Top left is best", loc="left", fontsize="small")
    figure.text(0, -0.06, note, fontsize="x-small")
    axes.set_xlim(-4, 104)
    axes.set_xlabel("Accuracy on the concept, held out (%)")
    axes.set_ylabel("Accuracy on the kept classes (%)")
    if marks:
        axes.legend(
            marks,
            labels,
            title="Squares need retain pictures" if using_retain else None,
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            fontsize="small",
            title_fontsize="small",
        )
    return _vector_files(figure, "chart")


@matplotlib.rc_context(_PRINT_STYLE)
def _sweep_charts(rows: Sequence[ResultRow], sweep: Sweep) -> dict[str, bytes]:
    """Draw a line for each method and variant, with a band from its lowest seed to its highest."""
    lines: dict[str, dict[str, list[ResultRow]]] = {}  # the rows by label, and then by value
    for value in sweep.values:
        assignment = f"{sweep.setting}={value}"
        with_value = [
            row | {"variant": row["variant"].removesuffix(assignment)}
            for row in rows
            if row["variant"].rpartition(",")[2] == assignment
        ]
        for label, group in tables.group_rows(with_value).items():
            lines.setdefault(label, {})[value] = group
    figure = matplotlib.figure.Figure(figsize=(7, 2.8), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2), _SWEEP_PANELS.items(), strict=True):
        for index, (label, groups) in enumerate(lines.items()):
            _draw_line(axes, groups, key, label, _method_style(index))
        low, high = axes.get_ylim()  # widened, so that a flat line does not look noisy
        axes.set(xlabel=sweep.setting, ylabel=title, ylim=(max(low - 2, -2), min(high + 2, 102)))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    seeds = len({row["seed"] for row in rows})
    note = f"Means over concepts. A band spans the {seeds} seeds." if seeds > 1 else "One seed."
    figure.supxlabel(note, fontsize="x-small")
    return _vector_files(figure, "sweep")


def _draw_line(
    axes: Any, groups: Mapping[str, list[ResultRow]], key: str, label: str, look: dict[str, Any]
) -> None:
    """Draw the figure `key` at each of the sweep's values for which it was measured."""
    by_value = {
        value: [100 * share for share in by_seed.values()]
        for value, rows in groups.items()
        if (by_seed := tables.means_by(rows, key, "seed"))
    }
    try:
        values = sorted(by_value, key=float)
        places: list[Any] = list(map(float, values))
    except ValueError:  # the values are words
        values = places = list(by_value)
    seeds = [by_value[value] for value in values]
    axes.plot(places, list(map(mean, seeds)), "o-", label=label, **look)
    lowest, highest = list(map(min, seeds)), list(map(max, seeds))
    axes.fill_between(places, lowest, highest, color=look["color"], alpha=0.2, lw=0)


def _method_style(index: int) -> dict[str, Any]:
    colour, is_open = trade_off.method_mark(index)
    return {"color": colour, "fillstyle": "none" if is_open else "full"}


def _vector_files(figure: Any, stem: str) -> dict[str, bytes]:
    """Return a Matplotlib figure as a PDF and an SVG file, by their names."""
    files = {}
    for suffix in ("pdf", "svg"):
        content = io.BytesIO()
        figure.savefig(content, format=suffix, bbox_inches="tight")
        files[f"{stem}.{suffix}"] = content.getvalue()
    return files
