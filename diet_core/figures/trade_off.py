"""Plots that compare methods by their accuracy on the concept and on the kept classes."""

from collections.abc import Mapping, Sequence

import numpy as np

from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, axis, numbers, scatter
from diet_core.utils.phrasing import pluralize

Point = tuple[float, float]  # accuracy on the concept, and on the kept classes

TRADE_OFF_CAPTION = (
    "Top left is best: the concept is gone and the rest is kept. A mark with four corners used "
    "pictures of the kept classes."
)
PATHS_CAPTION = (
    f"Each line is a run's path over its epochs, and ends in a mark. {TRADE_OFF_CAPTION}"
)
SHOTS_CAPTION = (
    "The same task with more and more shots. The points of a curve share their test pictures."
)

# Okabe and Ito's colours all have meanings already, so methods get Paul Tol's muted ones.
_COLOURS = ("#7566D9", "#44AA99", "#AA4499", "#999933", "#CC6677", "#6699CC", "#2E9E57", "#A6761D")
_SIDE_LEGEND = {"x": 1.02, "y": 1, "tracegroupgap": 0, "itemsizing": "constant"}
_MARK_PIXELS, _RING_PIXELS = 12, 8


def method_mark(place: int) -> tuple[str, bool]:
    """Return a method's colour, and whether its mark is open because the colours have run out."""
    turn, index = divmod(place, len(_COLOURS))
    return _COLOURS[index], turn % 2 == 1


def trade_off_figure(paths: Mapping[str, Sequence[Point]], retaining: Sequence[str]) -> Figure:
    """Draw each run's path. `retaining` lists the labels of those that used retain images."""
    lines = list[Trace]()
    ends = list[Trace]()
    last_points = [path[-1] for path in paths.values()]
    for place, (label, path) in enumerate(paths.items()):
        x, y = numbers(np.transpose(path))
        tips = [[None, f"{label}\nconcept {named:.0%}, kept {kept:.0%}"] for named, kept in path]
        marker = method_marker(place, is_square=label in retaining)
        # Runs often end at the same point, where each shows as a ring round the later ones.
        marker["size"] = _MARK_PIXELS + _RING_PIXELS * last_points[place + 1 :].count(path[-1])
        line = {"color": marker["color"], "width": 1.5}
        lines.append(scatter("lines", x=x, y=y, line=line, opacity=0.6, customdata=tips))
        name = style.label(label, 36)
        ends.append(
            scatter("markers", name=name, x=x[-1:], y=y[-1:], marker=marker, customdata=tips[-1:])
        )
        lines[-1]["legendgroup"] = ends[-1]["legendgroup"] = str(place)
    return on_trade_off_axes(lines + ends, min(y for path in paths.values() for _, y in path))


def on_trade_off_axes(traces: list[Trace], lowest: float) -> Figure:
    zoomable = {"tickformat": ".0%", "fixedrange": False}
    return style.figure(
        traces,
        xaxis=axis(title={"text": "accuracy on the concept"}, range=[-0.04, 1.04], **zoomable),
        yaxis=axis(
            title={"text": "accuracy on the kept classes"}, range=[lowest - 0.04, 1.009], **zoomable
        ),
        legend=_SIDE_LEGEND,
        height=420,
        dragmode="zoom",
    )


def shots_figure(curves: Mapping[str, Mapping[int, Point]]) -> Figure:
    """Draw each method's two accuracies against the number of shots, side by side."""
    traces = []
    for place, (label, points) in enumerate(curves.items()):
        counts = sorted(points)
        for side, suffix in enumerate(("", "2")):
            values = [points[count][side] for count in counts]
            tips = zip(counts, values, strict=True)
            trace = scatter(
                "lines+markers",
                name=style.label(label, 36),
                x=counts,
                y=numbers(values),
                customdata=[[None, f"{label}\n{pluralize(n, 'shot')}: {v:.0%}"] for n, v in tips],
                line={"color": method_mark(place)[0], "width": 2},
                marker=method_marker(place, is_square=False),
                legendgroup=str(place),
            )
            traces.append(trace | {"xaxis": f"x{suffix}", "showlegend": side == 0})
    counts = sorted({count for points in curves.values() for count in points})
    shots = {"title": {"text": "shots"}, "type": "log", "tickvals": counts}
    return style.figure(
        traces,
        xaxis=axis(domain=[0, 0.46], **shots),
        xaxis2=axis(domain=[0.54, 1], anchor="y", **shots),
        yaxis=axis(title={"text": "accuracy"}, range=[-0.04, 1.04], tickformat=".0%", dtick=0.25),
        annotations=[
            style.title("<b>Concept, held out</b>", 0, 1),
            style.title("<b>Kept classes</b>", 0.54, 1),
        ],
        legend=_SIDE_LEGEND,
        height=340,
    )


def method_marker(place: int, is_square: bool) -> dict[str, object]:
    """Return the marker of the run at this place. The first 32 places all get different ones."""
    colour, is_open = method_mark(place)
    shapes = ("square", "diamond") if is_square else ("circle", "triangle-up")
    symbol = shapes[place // (2 * len(_COLOURS)) % 2] + ("-open" if is_open else "")
    outline = {"width": 2.5, "color": colour}
    return {"color": colour, "size": _MARK_PIXELS, "symbol": symbol, "line": outline}
