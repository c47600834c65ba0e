"""A run in a notebook: the viewer as a cell's output, and its figures as Plotly objects."""

import html
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from diet_core.figures import curves, disk, heatmaps, latent_map, style
from diet_core.figures.report import PLOTLY_SCRIPT, board_html, script_json
from diet_core.figures.run_view import run_view, thumbnails
from diet_core.records.run import Run
from diet_core.utils.errors import DietError, require_type

if TYPE_CHECKING:
    import plotly.graph_objects as go

_FIGURES: dict[str, Callable[[Run], style.Figure]] = {
    "disk": disk.disk_figure,
    "losses": curves.loss_figure,
    "accuracy": lambda run: _with_legend(curves.accuracy_figure(run)),
    "heatmap": lambda run: heatmaps.similarity_figure(run, next(iter(heatmaps.CAPTIONS))),
    "plan": heatmaps.plan_figure,
    "map": lambda run: latent_map.map_figure(
        latent_map.with_latent_map(run) if run.latent_map is None else run
    ),
}
_WIDTH = 900
# The cell whose output holds Plotly, and the execution in which it got it.
_holder: list[tuple[object, object]] = []


def figure(run: Run, name: str) -> "go.Figure":
    """Return one of a run's figures, at its last epoch."""
    import plotly.graph_objects as go  # slow to import

    require_type(run, Run, "unlearn(task)")
    if name not in _FIGURES:
        raise DietError(f"There is no figure called {name!r}. Choose from {', '.join(_FIGURES)}.")
    first = run.epoch_logs[0]
    has_data = {"losses": bool(first.losses), "plan": first.plan is not None}
    if not has_data.get(name, bool(run.metadata.images)):
        raise DietError(f"This run of {run.metadata.method_title} has no {name} to show.")
    drawn, pictures = _FIGURES[name](run), thumbnails(run.metadata.images)
    layout = {"template": "none", "width": _WIDTH, "height": 450} | drawn["layout"]
    layout["images"] = [
        image | {"source": pictures[int(image["name"])]["source"], "sizex": 0.03}
        for image in layout.get("images", ())
    ]
    # These are for the viewer's own playback and tooltips.
    unused = ("meta", "customdata", "hoverinfo")
    traces = [{k: v for k, v in trace.items() if k not in unused} for trace in drawn["data"]]
    return go.Figure(traces, layout | {"paper_bgcolor": "white", "plot_bgcolor": "white"})


def _with_legend(drawn: style.Figure) -> style.Figure:
    """Name the lines in a legend. In the viewer, the card's caption names them."""
    return drawn | {"data": [trace | {"showlegend": True} for trace in drawn["data"]]}


def run_html(run: Run) -> str:
    """Return the viewer in a frame of its own. Only one output of a notebook holds Plotly."""
    from plotly.offline import get_plotlyjs_version

    saved = {"view": run_view(run), "thumbnails": thumbnails(run.metadata.images)}
    saved["plotly"] = f"https://cdn.plot.ly/plotly-{get_plotlyjs_version()}.min.js"
    page = html.escape(board_html(f"forgetting {run.metadata.subject}", saved, with_plotly=False))
    frame = f'<iframe title="A run" style="width: 100%; border: 0" srcdoc="{page}"></iframe>'
    if not _must_hold_plotly():
        return frame
    source = script_json(PLOTLY_SCRIPT.read_text("utf-8"))
    return f"<script>window.dietPlotly = {source};</script>{frame}"


def _must_hold_plotly() -> bool:
    """Return whether this is the first output, or replaces the one that held Plotly."""
    shell: Any = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    request = getattr(shell, "parent_header", {})
    cell, execution = request.get("metadata", {}).get("cellId"), request.get("msg_id")
    if _holder and not (cell and _holder[0][0] == cell and _holder[0][1] != execution):
        return False
    _holder[:] = [(cell, execution)]
    return True
