"""Gradient descent on DIET's loss in two dimensions, where the Poincaré ball is a drawable disk.

Shapes: N points, S steps.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.figures.style import numbers
from diet_core.methods.diet import DietHyperparameters, DietLoss
from diet_core.training.trainer import Schedule

Point = tuple[float, float]

POINT = (-0.1, -0.45)
ANGLES = (math.radians(35), math.radians(150), math.radians(275))
_MAX_START_RADIUS = 0.95
GRID_ANGLES = 12
# For the viewer.
START = {"point": POINT, "angles": ANGLES, "farthest": _MAX_START_RADIUS, "turns": GRID_ANGLES}

_GRID_SPACING = 0.15
_OTHER_POINTS = 8
_STEPS = 60
_RATE = 0.25
# A free point can move toward the rim. A real embedding has a fixed length, and can only rotate.
_VARIANTS = {
    "free": DietHyperparameters(equations="text", clip_radius=5),
    "fixed": DietHyperparameters(),
}


def descend(starts: Sequence[Point] = (POINT,), angle: float = ANGLES[0]) -> dict[str, Any]:
    """Return the paths [S + 1, N, 2] from `starts` and from some other points, in both variants.

    `angle` places the first prototype, which is the target of the `starts`. Transport chooses the
    other points' targets at the first step.
    """
    angles = torch.tensor([angle, *ANGLES[1:]])
    prototypes = torch.stack([angles.cos(), angles.sin()], dim=-1)
    scatter = torch.randn(_OTHER_POINTS, 2, generator=torch.Generator().manual_seed(0))
    points = torch.cat([torch.tensor(starts), torch.tensor(POINT) + 0.13 * scatter])
    radii = points.norm(dim=-1, keepdim=True).clamp_min(1e-6)
    embeddings = 2 * radii.clamp_max(_MAX_START_RADIUS).atanh() * points / radii
    paths = {name: numbers(_path(embeddings, prototypes, _VARIANTS[name]), 4) for name in _VARIANTS}
    return {"angles": angles.tolist(), "starts": len(starts), **paths}


def descents_from_a_grid() -> Iterator[dict[str, Any]]:
    """Yield a descent from all over the disk for each of some angles, for a site with no Python."""
    offsets = product(torch.arange(-10, 11).mul(_GRID_SPACING).tolist(), repeat=2)
    grid = [(POINT[0] + x, POINT[1] + y) for x, y in offsets]
    inside = [point for point in grid if math.hypot(*point) <= _MAX_START_RADIUS]
    for turn in range(GRID_ANGLES):
        yield descend(inside, ANGLES[0] + math.tau * turn / GRID_ANGLES)


def _path(start: Tensor, prototypes: Tensor, config: DietHyperparameters) -> Tensor:
    loss = DietLoss(prototypes, config)
    embeddings = start.clone().requires_grad_()
    schedule = Schedule(_RATE, _STEPS)
    path = [loss.into_ball(start)]
    targets = loss(start).transport.targets  # type: ignore[union-attr]
    targets[:-_OTHER_POINTS] = 0
    for step in range(_STEPS):
        schedule.steps = step
        (gradient,) = torch.autograd.grad(loss(embeddings, targets).loss, embeddings)
        # The gradient is normalised, because near the rim it grows without bound.
        embeddings = embeddings - schedule.rate * F.normalize(gradient, dim=-1)
        path.append(loss.into_ball(embeddings.detach()))
    return torch.stack(path)
