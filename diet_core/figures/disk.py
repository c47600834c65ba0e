"""A run on the Poincaré disk, as the JSON that static/disk.js draws.

Shapes: N images on show, K classes.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from diet_core.figures.style import numbers, subsample
from diet_core.geometry.disk import project, rim_angles
from diet_core.models.zero_shot import probabilities, similarity
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import Role, RunMetadata
from diet_core.records.run import Run

CAPTION = "The nearer a picture is to a name, the surer the model is. A hollow mark is misnamed."
EXPLANATION = (
    "One fixed map places every picture, in every epoch, by its embedding and the names alone. "
    "It keeps which names the model favours for a picture, and how sure it is. It loses the rest: "
    "two pictures can share a spot and look nothing alike, one that is torn between two names can "
    "lie near a third, and distances here are not those of DIET's own ball, where points only "
    "turn. Point at a picture for its true Busemann values in that ball: lower is nearer."
)
_MAX_SHOWN: dict[Role, int] = {"shot": 24, "heldout": 32, "retained": 96}
_MAX_FRAMES = 40

Cosines = Mapping[int, np.ndarray]  # [N, K], by epoch


def disk_scene(run: Run) -> dict[str, Any]:
    """Return the names on the rim, and each role's images at the epochs that measured them."""
    metadata = run.metadata
    angles = rim_angles(metadata.text_embeddings, metadata.num_concepts)
    # From the epochs that were asked for, so that the frames do not depend on when the run ends.
    stride = math.ceil(run.settings.epochs / _MAX_FRAMES)
    groups = []
    for role in ("retained", "shot", "heldout"):  # from the bottom up, so that none is hidden
        rows, cosines = _shown(run, role)
        frames = [
            _frame(metadata, angles, rows, cosines[epoch], epoch)
            | (_targets(metadata, run.epoch_logs[epoch], rows) if role == "shot" else {})
            for epoch in _spaced(list(cosines), stride)
        ]
        if rows and frames:
            labels = metadata.labels[rows].tolist()
            groups.append({"role": role, "images": rows, "labels": labels, "frames": frames})
    return {
        "names": metadata.class_names,
        "angles": numbers(angles, 5),
        "concepts": metadata.num_concepts,
        "stride": stride,
        "groups": groups,
    }


def scene_caption(run: Run) -> str:
    """Return the caption, which says so if the disk leaves pictures or epochs out."""
    metadata = run.metadata
    rows, cosines = _shown(run, "retained")
    shown = len(rows) + sum(len(_shown(run, role)[0]) for role in ("shot", "heldout"))
    caption = CAPTION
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
    metadata: RunMetadata, angles: np.ndarray, rows: list[int], cosines: np.ndarray, epoch: int
) -> dict[str, Any]:
    places = project(cosines, metadata.logit_scale, angles)
    images, seen = np.arange(len(rows)), cosines.argmax(-1)
    # Equation 5 of the DIET paper, for a point at this radius and a prototype on the boundary.
    radius = metadata.details.ball_radius
    busemann = np.log((1 - 2 * radius * cosines + radius**2) / (1 - radius**2))
    return {
        "epoch": epoch,
        "points": numbers(np.stack([places.real, places.imag], -1)),
        "seen": seen.tolist(),
        "chance": numbers(probabilities(cosines, metadata.logit_scale).max(-1), 2),
        "toSeen": numbers(busemann[images, seen]),
        "toOwn": numbers(busemann[images, metadata.labels[rows]]),
    }


def _targets(metadata: RunMetadata, log: EpochLog, shots: list[int]) -> dict[str, Any]:
    if log.targets is None or log.busemann is None:
        return {}
    targets = log.targets[shots].tolist()
    listed = {"targetNames": list(map(metadata.target_name, targets))}
    listed["toTarget"] = numbers(log.busemann[shots])
    # Random prototypes have no place among the names.
    return listed | {"targets": targets} if metadata.details.targets_are_names else listed
