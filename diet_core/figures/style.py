"""What all figures share: colours, safe text, and a base layout.

A figure is a plain dict that `plotly.graph_objects.Figure` accepts, and shows a run's last
epoch. Building the objects instead would take longer than a quick run does. For the epochs
before, static/frames.js reads these entries of a trace's `meta`:

    frames          [{epoch, attributes}]: the attributes that the trace had then
    reveal          each point's epoch, so that lines grow
    rows, columns   a heatmap's tooltips

A tooltip, in `rows` or `customdata`, is [an image's index or None, text].
"""

import html
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Figure = dict[str, Any]
Trace = dict[str, Any]
Item = TypeVar("Item")

# Okabe and Ito's palette, which colour-blind readers can tell apart.
CONCEPT = "#D55E00"
HELDOUT = "#E69F00"
KEPT = "#1C86C8"
TRANSPORT = "#009E73"
LOSS = "#CC79A7"
NEUTRAL = "#8A8F98"
GRID = "rgba(138,143,152,0.22)"


def label(text: str, longest: int = 18) -> str:
    """Shorten and escape users' text for Plotly, which would otherwise read tags in it."""
    short = text if len(text) <= longest else text[: longest - 1].rstrip() + "…"
    return html.escape(short, quote=False)


def numbers(values: ArrayLike, digits: int = 3) -> list[Any]:
    """Return nested lists for JSON, with None for NaN, which Plotly draws as a gap."""
    array = np.asarray(values, dtype=np.float64).round(digits)
    return np.where(np.isnan(array), np.array(None), array).tolist()


def strokes(rows: ArrayLike) -> list[Any]:
    """Return several lines as one trace's coordinates: the rows in turn, with a gap after each."""
    array = np.asarray(rows, dtype=np.float64)
    if not array.size:
        return []
    return numbers(np.pad(array, ((0, 0), (0, 1)), constant_values=np.nan).ravel())


def subsample(items: Sequence[Item], most: int) -> list[Item]:
    """Return at most this many items, evenly spread, with the first and the last."""
    places = np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round())
    return [items[int(place)] for place in places]


def animated(trace: Trace, frames: dict[int, Trace], **meta: Any) -> Trace:
    """Return the trace at its last epoch, with all `frames` (keyed by epoch) in its `meta`."""
    listed = [{"epoch": epoch, "attributes": attributes} for epoch, attributes in frames.items()]
    return {**trace, **frames[max(frames)], "meta": {"frames": listed, **meta}}


def scatter(mode: str, **attributes: Any) -> Trace:
    """Return a scatter trace whose tooltip, if it has `customdata`, is the viewer's own."""
    hover = "none" if "customdata" in attributes else "skip"
    base = {"type": "scatter", "mode": mode, "hoverinfo": hover, "cliponaxis": False}
    return base | {"showlegend": "name" in attributes} | attributes


def axis(**attributes: Any) -> dict[str, Any]:
    base = {"gridcolor": GRID, "zeroline": False, "fixedrange": True, "automargin": True}
    return base | attributes


def title(text: str, x: float, y: float, anchor: str = "left") -> dict[str, Any]:
    """Return a subplot's heading, at a point in Plotly's paper coordinates."""
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper"}
    return place | {"text": text, "xanchor": anchor, "yanchor": "bottom", "showarrow": False}


def epoch_title(pattern: str, last_epoch: int, x: float) -> dict[str, Any]:
    """Return a heading with the epoch on show. Its `name` keeps the pattern for the viewer."""
    bold = f"<b>{pattern}</b>"
    return title(bold.format(last_epoch), x, 1) | {"name": bold}


def dotted_line(x: float, xref: str, yref: str) -> dict[str, Any]:
    """Return a vertical line over the whole height of `yref`."""
    shape = {"type": "line", "line": {"color": NEUTRAL, "width": 1.5, "dash": "dot"}}
    return shape | {"xref": xref, "x0": x, "x1": x, "yref": yref, "y0": 0, "y1": 1}


def figure(traces: Sequence[Trace], **layout: Any) -> Figure:
    base = {
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12},
        "margin": {"l": 8, "r": 12, "t": 24, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
        "dragmode": False,
    }
    return {"data": list(traces), "layout": base | layout}
