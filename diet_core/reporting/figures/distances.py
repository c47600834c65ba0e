"""The Busemann value and the cosine distance, as functions of the cosine."""

from collections.abc import Sequence

import numpy as np

from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, axis, numbers, scatter
from diet_core.reporting.figures.trade_off import method_mark

CAPTION = (
    "Each curve is moved up or down to pass through 0, which changes no gradient. The grey band "
    "holds every cosine between a shot and a kept name, in the whole of DIET's run."
)


def distances_figure(radii: Sequence[float], band: tuple[float, float]) -> Figure:
    """Draw the Busemann value at each radius, and the cosine distance."""
    cosines = np.linspace(-1, 0.98, 100)
    curves = {
        f"Busemann, radius {radius:.3g}": np.log1p(-2 * radius * cosines / (1 + radius**2))
        for radius in radii
    }
    curves["Cosine distance"] = -cosines
    traces = []
    for place, (name, values) in enumerate(curves.items()):
        line = {"color": method_mark(place)[0], "width": 2.5}
        line["dash"] = ("solid", "dot", "dash")[place % 3]
        traces.append(scatter("lines", name=name, x=numbers(cosines), y=numbers(values), line=line))
    shade = {"type": "rect", "fillcolor": style.GRID, "line": {"width": 0}, "layer": "below"}
    return style.figure(
        traces,
        xaxis=axis(title={"text": "cosine to the prototype"}, range=[-1, 1]),
        yaxis=axis(title={"text": "distance"}, range=[-2.5, 1.1]),
        shapes=[shade | {"x0": band[0], "x1": band[1], "yref": "paper", "y0": 0, "y1": 1}],
        height=340,
    )
