"""Losses, accuracies and Busemann values over the epochs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, axis, numbers, scatter, strokes
from diet_core.runs.record import Run

LOSS_CAPTION = "Each term before its weight, and their weighted total."
ACCURACY_CAPTION = "The concept should fall while the kept classes stay level."
BUSEMANN_CAPTION = (
    "Each shot's true Busemann value to its target: lower is nearer, and a jump is a new target."
)

_LOSS_TITLES = {
    "total": "Total",
    "hyp": "HYP: pull to target",
    "ot": "OT: transport",
    "rep": "REP: repulsion",
    "lowering": "Lowering the concept",
    "keeping": "Drift of the kept names",
    "forget": "Cross-entropy, shots",
    "retain": "Cross-entropy, retain",
    "relabelled": "Cross-entropy, wrong names",
    "sparsity": "Size of the adapters",
}
_ACCURACIES = {
    "forget_shots": ("shots", style.CONCEPT, "solid"),
    "forget_heldout": ("held out", style.HELDOUT, "dash"),
    "retain": ("kept classes", style.KEPT, "solid"),
}
_MOST_SHOTS = 64


def loss_figure(run: Run) -> Figure:
    """A panel for each term, because their scales differ by orders of magnitude."""
    terms = sorted(run.steps[0].losses, key=lambda term: term != "total")
    rows = (len(terms) + 1) // 2
    traces, layout = [], dict[str, Any](annotations=[], shapes=[])
    for index, term in enumerate(terms):
        row, column = divmod(index, 2)
        suffix = str(index + 1) if index else ""
        top, left = 1 - row * 1.16 / rows, 0.58 * column
        values = {step.epoch: step.losses[term] for step in run.steps}
        name = _LOSS_TITLES.get(term, term)
        trace = _curve(values, name, "{:.4g}", {"color": style.LOSS, "width": 2.5})
        traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        layout[f"xaxis{suffix}"] = _epoch_axis(
            run, domain=[left, left + 0.42], anchor=f"y{suffix}", showticklabels=row == rows - 1
        )
        layout[f"yaxis{suffix}"] = axis(
            domain=[max(0, round(top - 1.16 / rows + 0.16, 3)), top],
            anchor=f"x{suffix}",
            range=_padded(list(values.values())),
            nticks=4,
            tickfont={"size": 11},
        )
        layout["annotations"].append(style.title(name, left, top))
        layout["shapes"] += _brake_mark(run, suffix, labelled=index == 0)
    return style.figure(traces, **layout)


def accuracy_figure(run: Run) -> Figure:
    traces = []
    for field, (name, colour, dash) in _ACCURACIES.items():
        known = {step.epoch: getattr(step.accuracy, field) for step in run.steps}
        if values := {epoch: value for epoch, value in known.items() if value is not None}:
            line = {"color": colour, "width": 2.5, "dash": dash}
            traces.append(_curve(values, name, "{:.0%}", line) | {"name": name, "showlegend": True})
    return style.figure(
        traces,
        xaxis=_epoch_axis(run, title={"text": "epoch", "standoff": 2}),
        yaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.5),
        shapes=_brake_mark(run),
    )


def busemann_figure(run: Run) -> Figure:
    values = np.array([step.busemann for step in run.steps]).T[:_MOST_SHOTS]
    targets = np.array([step.targets for step in run.steps]).T
    epochs = strokes([[step.epoch for step in run.steps]] * len(values))
    tips: list[Any] = []
    for shot in range(len(values)):
        for step, value, target in zip(run.steps, values[shot], targets[shot], strict=True):
            name = run.scene.target_name(target)
            tips.append([shot, f"Epoch {step.epoch}: {value:.3f} to {name}"])
        tips.append([None, ""])
    trace = scatter(
        "lines",
        x=epochs,
        y=strokes(values),
        customdata=tips,
        line={"color": style.CONCEPT, "width": 1.3},
        opacity=0.7,
        meta={"reveal": epochs},
    )
    return style.figure(
        [trace],
        xaxis=_epoch_axis(run, title={"text": "epoch"}),
        yaxis=axis(range=_padded(values.ravel().tolist())),
        shapes=_brake_mark(run),
    )


def _curve(values: Mapping[int, float], name: str, pattern: str, line: dict[str, Any]) -> Trace:
    return scatter(
        "lines" if len(values) > 1 else "markers",
        x=list(values),
        y=numbers(list(values.values()), 6),
        customdata=[[None, f"{name}\nEpoch {e}: {pattern.format(v)}"] for e, v in values.items()],
        line=line,
        meta={"reveal": list(values)},
    )


def _epoch_axis(run: Run, **attributes: Any) -> dict[str, Any]:
    last = max(run.steps[-1].epoch, 1 if run.outcome else min(8, run.settings.epochs))
    spacing = next(step for step in (1, 2, 5, 10, 20, 50) if last <= 5 * step)
    return axis(range=[0, last], dtick=spacing, showgrid=False, **attributes)


def _padded(values: list[float]) -> list[float]:
    """A fixed range, so that the axis holds still while the curve grows."""
    low, high = min(values), max(values)
    padding = 0.08 * (high - low) or 0.5
    return [low - padding, high + padding]


def _brake_mark(run: Run, suffix: str = "", labelled: bool = True) -> list[dict[str, Any]]:
    engaged = next((step.epoch for step in run.steps if step.brakes), None)
    if engaged is None:
        return []
    mark = {
        "type": "line",
        "line": {"color": style.NEUTRAL, "width": 1.5, "dash": "dot"},
        **{"xref": f"x{suffix}", "x0": engaged, "x1": engaged},
        **{"yref": f"y{suffix} domain", "y0": 0, "y1": 1},
    }
    text = {"text": "brake ", "textangle": 0, "xanchor": "right", "yanchor": "middle"}
    return [mark | {"label": text | {"font": {"size": 11}}} if labelled else mark]
