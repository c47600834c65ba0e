"""Losses, accuracies and Busemann values over the epochs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, axis, numbers, scatter, strokes
from diet_core.models.zero_shot import accuracy
from diet_core.records.run import Run

ACCURACY_CAPTION = "The scores above, epoch by epoch."
BUSEMANN_CAPTION = (
    "Each shot's true Busemann value to its target: lower is nearer, and a jump is a new target."
)

_LOSS_TITLES = {
    "total": "Total",
    "hyp": "HYP: pull",
    "ot": "OT: transport",
    "rep": "REP: push",
    "lowering": "Score to lower",
    "keeping": "Name drift",
    "forget": "Error on shots",
    "retain": "Error on kept",
    "relabelled": "Wrong names",
    "sparsity": "Adapter size",
}
_TITLE_LETTERS = 14  # that fit above a panel, on a small laptop
_ACCURACIES = {
    "forget_shots": ("shots", style.CONCEPT, "solid"),
    "forget_heldout": ("held out", style.HELDOUT, "dash"),
    "retain": ("kept", style.KEPT, "solid"),
}
_MAX_SHOTS = 64


def loss_caption(run: Run) -> str:
    has_braked = any(log.brakes for log in run.epoch_logs)
    brake = " At the dotted line, the brake slows training." if has_braked else ""
    return f"Each term before its weight λ.{brake}"


def loss_figure(run: Run) -> Figure:
    """Draw each term of the loss in a panel of its own, since their scales differ widely."""
    terms = sorted(run.epoch_logs[0].losses, key=lambda term: term != "total")
    rows = (len(terms) + 1) // 2
    traces = []
    layout = dict[str, Any](annotations=[], shapes=[])
    for index, term in enumerate(terms):
        row, column = divmod(index, 2)
        suffix = str(index + 1) if index else ""
        top = 1 - row * 1.16 / rows
        left = 0.61 * column
        values = {log.epoch: log.losses[term] for log in run.epoch_logs}
        name = _LOSS_TITLES.get(term, term)
        trace = _curve(values, name, "{:.4g}", {"color": style.LOSS, "width": 2.5})
        traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        layout[f"xaxis{suffix}"] = _epoch_axis(
            run, domain=[left, left + 0.39], anchor=f"y{suffix}", showticklabels=row == rows - 1
        )
        layout[f"yaxis{suffix}"] = axis(
            domain=[max(0, round(top - 1.16 / rows + 0.16, 3)), top],
            anchor=f"x{suffix}",
            range=_padded(list(values.values())),
            nticks=4,
            exponentformat="none",
            tickfont={"size": 11},
        )
        layout["annotations"].append(style.title(style.label(name, _TITLE_LETTERS), left, top))
        layout["shapes"] += _brake_mark(run, suffix)
    return style.figure(traces, **layout)


def accuracy_caption(run: Run) -> str:
    """Return the caption, which says so if the epochs in between are measured on a subset."""
    if any(run.metadata.pending.values()):
        return "The shots alone: the test pictures have not been measured."
    subset = next((log.retain_subset for log in run.epoch_logs if log.retain_subset), None)
    if subset is None:
        return ACCURACY_CAPTION
    return (
        f"{ACCURACY_CAPTION} Between the first epoch and the last, the kept classes are measured "
        f"on a subset: {subset} of {run.metadata.count('retained')} pictures."
    )


def check_accuracies(run: Run) -> dict[int, float]:
    """Return the accuracy on the damage check's pictures, at each epoch that measured them."""
    labels = np.array(run.metadata.check_labels)
    return {
        log.epoch: accuracy(log.check_cosines, labels) or 0.0
        for log in run.epoch_logs
        if log.check_cosines is not None
    }


def accuracy_figure(run: Run) -> Figure:
    """Draw the accuracy on the shots, held-out images, retain classes and the damage check."""
    lines = []
    for field, look in _ACCURACIES.items():
        known = {log.epoch: getattr(log.accuracy, field) for log in run.epoch_logs}
        lines.append(({epoch: value for epoch, value in known.items() if value is not None}, *look))
    lines.append((check_accuracies(run), "drawings", style.KEPT, "dot"))
    traces = [
        _curve(values, name, "{:.0%}", {"color": colour, "width": 2.5, "dash": dash})
        | {"name": name}
        for values, name, colour, dash in lines
        if values
    ]
    return style.figure(
        traces,
        xaxis=_epoch_axis(run),
        yaxis=axis(range=[-0.04, 1.04], tickformat=".0%", dtick=0.5),
        shapes=_brake_mark(run),
        margin={"l": 8, "r": 12, "t": 8, "b": 24},
    )


def busemann_figure(run: Run) -> Figure:
    """Draw each shot's Busemann value to its target."""
    values = np.array([log.busemann for log in run.epoch_logs]).T[:_MAX_SHOTS]
    targets = np.array([log.targets for log in run.epoch_logs]).T
    epochs = strokes([[log.epoch for log in run.epoch_logs]] * len(values))
    tips: list[Any] = []
    for shot in range(len(values)):
        for log, value, target in zip(run.epoch_logs, values[shot], targets[shot], strict=True):
            name = run.metadata.target_name(target)
            tips.append([shot, f"Epoch {log.epoch}: {value:.3f} to {name}"])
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
    tips = [f"{name}\nEpoch {epoch}: {pattern.format(value)}" for epoch, value in values.items()]
    return scatter(
        "lines" if len(values) > 1 else "markers",
        x=list(values),
        y=numbers(list(values.values()), 6),
        customdata=[[None, tip] for tip in tips],
        line=line,
        meta={"reveal": list(values)},
    )


def _epoch_axis(run: Run, **attributes: Any) -> dict[str, Any]:
    last = max(run.epoch_logs[-1].epoch, 1 if run.is_finished else min(8, run.settings.epochs))
    spacing = next(tick for tick in (1, 2, 5, 10, 20, 50) if last <= 5 * tick)
    return axis(range=[0, last], dtick=spacing, showgrid=False, **attributes)


def _padded(values: list[float]) -> list[float]:
    """Return a fixed range, so that the axis holds still while the curve grows."""
    low, high = min(values), max(values)
    padding = 0.08 * (high - low) or 0.5
    return [low - padding, high + padding]


def _brake_mark(run: Run, suffix: str = "") -> list[dict[str, Any]]:
    epoch = next((log.epoch for log in run.epoch_logs if log.brakes), None)
    return [] if epoch is None else [style.dotted_line(epoch, f"x{suffix}", f"y{suffix} domain")]
