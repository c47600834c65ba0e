"""A run on the Poincaré disk, as the JSON that static/disk.js draws.

Shapes: N images on show, K classes.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from diet_core.figures import style
from diet_core.figures.style import Figure, numbers, scatter, strokes, subsample
from diet_core.geometry.disk import project, rim_angles, sector_reach
from diet_core.models.zero_shot import probabilities, similarity
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import Role, RunMetadata
from diet_core.records.run import Run

CAPTION = (
    "Each name has a slice of the circle. A picture lies in that of the name it gets, and further "
    "out the surer the model is. A hollow mark has a wrong name."
)
EXPLANATION = (
    "One fixed rule places every picture, in every epoch. It shows which name wins, and by how "
    "much it leads the next one. A picture that is torn between two names lies at the centre. "
    "Marks that would cover each other are moved apart within their slice. The rest is lost: two "
    "neighbours may look nothing alike, and a picture can leave a name just because another name "
    "has overtaken it."
)
BALL_REMARK = (
    "These are not the distances of DIET's own ball, in which points only turn. Point at a picture "
    "for those, its Busemann values."
)
DRAWINGS_REMARK = " The names in italics belong to built-in drawings, which test for damage."
_MAX_SHOWN: dict[Role, int] = {"shot": 24, "heldout": 32, "retained": 96}
_MAX_FRAMES = 40
_MARKS = {
    "shot": ("Shots", style.CONCEPT, "circle"),
    "heldout": ("Held out", style.HELDOUT, "diamond"),
    "retained": ("Kept classes", style.KEPT, "circle"),
    "check": ("Built-in drawings", style.KEPT, "square"),
}

Cosines = Mapping[int, np.ndarray]  # [N, K], by epoch


def disk_scene(run: Run, with_ball: bool = True) -> dict[str, Any]:
    """Return the names on the rim, and each role's images at the epochs that measured them.

    `with_ball` adds the pictures' targets and Busemann values, which a first lesson leaves out.
    """
    metadata = run.metadata
    classes, check_names = len(metadata.class_names), metadata.check_names
    angles = rim_angles(metadata.text_embeddings, metadata.num_concepts, len(check_names))
    # From the epochs that were asked for, so that the frames do not depend on when the run ends.
    stride = math.ceil(run.settings.epochs / _MAX_FRAMES)
    groups = []
    checked = {log.epoch: log.check_cosines for log in run.epoch_logs}
    if logged := {epoch: values for epoch, values in checked.items() if values is not None}:
        frames = [
            _frame(metadata, angles, logged[epoch], epoch, first_name=classes)
            for epoch in _spaced(list(logged), stride)
        ]
        labels = [classes + label for label in metadata.check_labels]
        groups.append({"role": "check", "images": [], "labels": labels, "frames": frames})
    for role in ("retained", "shot", "heldout"):  # from the bottom up, so that none is hidden
        rows, cosines = _shown(run, role)
        frames = [
            _frame(metadata, angles, cosines[epoch], epoch)
            | (_busemann_values(metadata, rows, cosines[epoch]) if with_ball else {})
            | (
                _targets(metadata, run.epoch_logs[epoch], rows)
                if with_ball and role == "shot"
                else {}
            )
            for epoch in _spaced(list(cosines), stride)
        ]
        if rows and frames:
            labels = metadata.labels[rows].tolist()
            groups.append({"role": role, "images": rows, "labels": labels, "frames": frames})
    return {
        "names": (*metadata.class_names, *check_names),
        "angles": numbers(angles, 5),
        "reach": round(sector_reach(angles), 5),
        "concepts": metadata.num_concepts,
        "classes": classes,
        "stride": stride,
        "groups": groups,
    }


def disk_figure(run: Run) -> Figure:
    """Return the disk's last epoch for Plotly, with a line for each shot's path."""
    scene = disk_scene(run, with_ball=False)
    rim = np.exp(1j * np.array(scene["angles"]))
    colours = np.where(np.arange(len(rim)) < scene["concepts"], style.CONCEPT, style.KEPT).tolist()
    stars = {"symbol": "star", "size": 12, "color": colours}
    names = list(map(style.label, scene["names"]))
    traces = [
        scatter("markers", x=numbers(rim.real), y=numbers(rim.imag), marker=stars),
        scatter("text", x=numbers(1.2 * rim.real), y=numbers(1.1 * rim.imag), text=names),
    ]
    for group in scene["groups"]:
        name, colour, symbol = _MARKS[group["role"]]
        x, y = np.array([frame["points"] for frame in group["frames"]]).T  # [pictures, frames]
        if group["role"] == "shot":
            line = {"color": colour, "width": 1}
            traces.append(scatter("lines", x=strokes(x), y=strokes(y), line=line, opacity=0.4))
        is_right = np.equal(group["frames"][-1]["seen"], group["labels"])
        marker = {
            "color": colour,
            "size": 8,
            "symbol": np.where(is_right, symbol, f"{symbol}-open"),
        }
        traces.append(scatter("markers", name=name, x=x[:, -1], y=y[:, -1], marker=marker))
    circle = {"type": "circle", "x0": -1, "y0": -1, "x1": 1, "y1": 1, "line": {"width": 1}}
    return style.figure(
        traces,
        xaxis={"visible": False, "range": [-1.45, 1.45]},
        yaxis={"visible": False, "scaleanchor": "x"},
        shapes=[circle],
        width=640,
        height=560,
    )


def scene_caption(run: Run) -> str:
    """Return the caption, which says so if the disk leaves pictures or epochs out."""
    metadata = run.metadata
    rows, cosines = _shown(run, "retained")
    shown = len(rows) + sum(len(_shown(run, role)[0]) for role in ("shot", "heldout"))
    caption = CAPTION
    if metadata.check_names:
        caption += DRAWINGS_REMARK
    if shown < len(metadata.images):
        caption += f" {shown} of {len(metadata.images):,} are shown."
    if rows and len(cosines) < len(run.epoch_logs):
        caption += " A pale mark was not measured in this epoch."
    return caption


def _shown(run: Run, role: Role) -> tuple[list[int], Cosines]:
    """Return the rows of this role that the disk shows, and their cosines."""
    if role == "retained":
        return _shown_retained(run)
    rows = run.metadata.rows(role)
    places = subsample(range(len(rows)), _MAX_SHOWN[role])
    logged = {
        log.epoch: log.shot_cosines if role == "shot" else log.heldout_cosines
        for log in run.epoch_logs
    }
    cosines = {epoch: values[places] for epoch, values in logged.items() if values is not None}
    return [rows[place] for place in places], cosines


def _shown_retained(run: Run) -> tuple[list[int], Cosines]:
    metadata = run.metadata
    by_epoch = {log.epoch: log.retained_cosines for log in run.epoch_logs}
    logged = {epoch: values for epoch, values in by_epoch.items() if values is not None}
    if logged or not run.is_finished:
        return metadata.retained_sample(len(next(iter(logged.values()), ()))), logged
    # Without such logs, these images are known only before and after.
    rows = metadata.retained_sample(_MAX_SHOWN["retained"])
    before, after = (similarity(images[rows], texts) for images, texts in run.before_and_after)
    last = {run.epoch_logs[-1].epoch: after}
    return rows, last if metadata.start else {0: before} | last


def _spaced(epochs: list[int], stride: int) -> list[int]:
    kept = epochs[:1]
    for epoch in epochs[1:]:
        if epoch - kept[-1] >= stride or epoch == epochs[-1]:
            kept.append(epoch)
    return kept


def _frame(
    metadata: RunMetadata, angles: np.ndarray, cosines: np.ndarray, epoch: int, first_name: int = 0
) -> dict[str, Any]:
    """Place pictures by their cosines to some of the rim's names, from `first_name` on."""
    own_angles = torch.tensor(angles[first_name : first_name + cosines.shape[1]])
    logits = metadata.logit_scale * torch.tensor(cosines)
    return {
        "epoch": epoch,
        "points": numbers(project(logits, own_angles, sector_reach(angles))),
        "seen": (first_name + cosines.argmax(-1)).tolist(),
        "chance": numbers(probabilities(cosines, metadata.logit_scale).max(-1), 2),
    }


def _busemann_values(metadata: RunMetadata, rows: list[int], cosines: np.ndarray) -> dict[str, Any]:
    # Equation 5 of the DIET paper, for a point at this radius and a prototype on the boundary.
    radius = metadata.details.ball_radius
    busemann = np.log((1 - 2 * radius * cosines + radius**2) / (1 - radius**2))
    to_own = busemann[np.arange(len(rows)), metadata.labels[rows]]
    return {"toSeen": numbers(busemann.min(-1)), "toOwn": numbers(to_own)}


def _targets(metadata: RunMetadata, log: EpochLog, shots: list[int]) -> dict[str, Any]:
    if log.targets is None or log.busemann is None:
        return {}
    targets = log.targets[shots].tolist()
    listed = {"targetNames": list(map(metadata.target_name, targets))}
    listed["toTarget"] = numbers(log.busemann[shots])
    # Random prototypes have no place among the names.
    return listed | {"targets": targets} if metadata.details.targets_are_names else listed
