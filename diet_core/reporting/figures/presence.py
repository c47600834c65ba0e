"""How present each group of words is in each subspace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, axis, numbers, scatter

HEATMAP_CAPTION = (
    "The mean squared length of held-out words inside each subspace. A row's own words should "
    "be its darkest cell."
)
CURVE_CAPTION = (
    "A larger λ shuts the other parts of speech out of a subspace, and gives up some of its own."
)


def presence_figure(values: np.ndarray, groups: Sequence[str]) -> Figure:
    """Draw `values`, which has a row for each subspace and a column for each group of words."""
    places = list(range(len(groups)))
    labels = [style.label(group) for group in groups]
    heatmap = {
        "type": "heatmap",
        "z": numbers(values, 4),
        "zmin": 0,
        "colorscale": [[0, "#F3FAF7"], [1, "#00573F"]],
        "texttemplate": "%{z:.3f}",
        "textfont": {"size": 13},
        "hoverinfo": "skip",
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    ticks: dict[str, Any] = {"tickvals": places, "showgrid": False}
    return style.figure(
        [heatmap],
        xaxis=axis(title={"text": "words", "standoff": 6}, ticktext=labels, **ticks),
        yaxis=axis(
            title={"text": "subspace", "standoff": 6},
            ticktext=[f"{label}\u00a0" for label in labels],
            autorange="reversed",
            **ticks,
        ),
        margin={"l": 8, "r": 8, "t": 4, "b": 8},
        height=230,
    )


def contrast_figure(
    contrasts: Sequence[float], values: np.ndarray, groups: Sequence[str], chosen: float
) -> Figure:
    """Draw presence against λ for each subspace. `values` is [contrasts, subspaces, groups]."""
    traces = []
    layout = dict[str, Any](annotations=[], shapes=[])
    for place, group in enumerate(groups):
        suffix = str(place + 1) if place else ""
        left = place / len(groups) * 1.04
        lines = {
            "its own words": (values[:, place, place], style.TRANSPORT, "solid"),
            "the others' mean": (
                np.delete(values[:, place], place, 1).mean(1),
                style.NEUTRAL,
                "dash",
            ),
        }
        for name, (line, colour, dash) in lines.items():
            tips = [[None, f"λ = {x:g}: {y:.3f}"] for x, y in zip(contrasts, line, strict=True)]
            trace = scatter(
                "lines", name=name, x=list(contrasts), y=numbers(line, 4), customdata=tips
            )
            trace |= {"line": {"color": colour, "width": 2.5, "dash": dash}}
            traces.append(trace | {"xaxis": f"x{suffix}", "showlegend": not place})
        layout[f"xaxis{suffix}"] = axis(
            domain=[left, left + 1.04 / len(groups) - 0.041],
            range=[0, 1],
            dtick=0.5,
            showgrid=False,
            title={"text": "λ", "standoff": 2},
        )
        layout["annotations"].append(style.title(style.label(group), left, 1))
        layout["shapes"].append(
            {"type": "line", "line": {"color": style.NEUTRAL, "width": 1.5, "dash": "dot"}}
            | {"xref": f"x{suffix}", "x0": chosen, "x1": chosen, "yref": "paper", "y0": 0, "y1": 1}
        )
    return style.figure(
        traces,
        yaxis=axis(rangemode="tozero", nticks=5),
        legend={"orientation": "h", "x": 0, "y": 1.12, "yanchor": "bottom"},
        height=230,
        **layout,
    )
