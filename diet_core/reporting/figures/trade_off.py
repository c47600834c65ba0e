"""Methods against each other: what they forget and what they keep."""

from collections.abc import Mapping, Sequence

import numpy as np

from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, Trace, axis, numbers, scatter

Point = tuple[float, float]  # accuracy on the concept, and on the kept classes

TRADE_OFF_CAPTION = (
    "Top left is best: the concept is gone and the rest is kept. A square needed retain pictures."
)
PATHS_CAPTION = (
    f"Each line is a run's path over its epochs, and ends in a mark. {TRADE_OFF_CAPTION}"
)
SHOTS_CAPTION = "The same task with more and more shots. All are measured on the same pictures."

# Okabe and Ito's colours all have meanings already, so methods get Paul Tol's muted ones.
_COLOURS = ("#7566D9", "#44AA99", "#AA4499", "#999933", "#CC6677", "#6699CC", "#2E9E57", "#A6761D")


def method_mark(place: int) -> tuple[str, bool]:
    """Return a method's colour, and whether its mark is open because the colours have run out."""
    turn, index = divmod(place, len(_COLOURS))
    return _COLOURS[index], turn % 2 == 1


def trade_off_figure(paths: Mapping[str, Sequence[Point]], retaining: Sequence[str]) -> Figure:
    """Draw each run's path. `retaining` lists the labels of those that used retain images."""
    lines = list[Trace]()
    ends = list[Trace]()
    for place, (label, path) in enumerate(paths.items()):
        colour, is_open = method_mark(place)
        (x, y) = numbers(np.transpose(path))
        tips = [[None, f"{label}\nconcept {a:.0%}, kept {b:.0%}"] for a, b in path]
        symbol = "square" if label in retaining else "circle"
        if is_open:
            symbol += "-open"
        marker = {"color": colour, "size": 12, "symbol": symbol}
        marker["line"] = {"width": 2.5, "color": colour}
        line = {"color": colour, "width": 1.5}
        lines.append(scatter("lines", x=x, y=y, line=line, opacity=0.6, customdata=tips))
        name = style.label(label, 36)
        ends.append(
            scatter("markers", name=name, x=x[-1:], y=y[-1:], marker=marker, customdata=tips[-1:])
        )
        lines[-1]["legendgroup"] = ends[-1]["legendgroup"] = str(place)
    lowest = min(kept for path in paths.values() for _, kept in path)
    zoomable = {"tickformat": ".0%", "fixedrange": False}
    return style.figure(
        lines + ends,
        xaxis=axis(title={"text": "accuracy on the concept"}, range=[-0.04, 1.04], **zoomable),
        yaxis=axis(
            title={"text": "accuracy on the kept classes"}, range=[lowest - 0.04, 1.02], **zoomable
        ),
        legend={"x": 1.02, "y": 1, "tracegroupgap": 0},
        height=420,
        dragmode="zoom",
    )


def shots_figure(points: Mapping[int, Point]) -> Figure:
    """Draw accuracy against the number of shots."""
    counts = sorted(points)
    lines = (("held out", style.HELDOUT, "dash"), ("kept classes", style.KEPT, "solid"))
    traces = [
        scatter(
            "lines+markers",
            name=name,
            x=counts,
            y=numbers([points[count][side] for count in counts]),
            customdata=[[None, f"{n} shots: {points[n][side]:.0%}"] for n in counts],
            line={"color": colour, "width": 2.5, "dash": dash},
        )
        for side, (name, colour, dash) in enumerate(lines)
    ]
    return style.figure(
        traces,
        xaxis=axis(title={"text": "shots"}, type="log", tickvals=counts),
        yaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.25),
        height=300,
    )
