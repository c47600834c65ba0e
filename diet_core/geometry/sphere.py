"""The unit sphere, on which normalised embeddings lie.

Shapes: N points, K others, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.utils.errors import DietError

_MEAN_STEPS = 200


def cosine_distance(points: Tensor, others: Tensor) -> Tensor:
    """Return 1 − cos, which is half the squared Euclidean distance on the sphere. -> [N, K]"""
    return 1 - F.normalize(points, dim=-1) @ F.normalize(others, dim=-1).T


def log_map(pole: Tensor, points: Tensor) -> Tensor:
    """Map points of the sphere to the tangent space at the pole μ.

    Log_μ z = θ (z − μ cos θ) / sin θ,  where θ is the angle from μ to z. [D], [N, D] -> [N, D]

    Every direction leads to the point opposite μ, so it gets a fixed one.
    """
    cosine = points @ pole
    across = points - cosine[:, None] * pole
    sine = across.norm(dim=-1)
    axis = F.one_hot(pole.abs().argmin(), len(pole)).to(pole)
    is_aligned = sine[:, None] < 8 * torch.finfo(points.dtype).eps
    direction = torch.where(is_aligned, axis - (axis @ pole) * pole, across)
    return torch.atan2(sine, cosine)[:, None] * F.normalize(direction, dim=-1, eps=1e-30)


def exp_map(pole: Tensor, tangents: Tensor) -> Tensor:
    """Map tangent vectors at the pole μ to the sphere.

    Exp_μ v = μ cos ‖v‖ + v sin ‖v‖ / ‖v‖.  [D], [N, D] -> [N, D]
    """
    length = tangents.norm(dim=-1, keepdim=True)
    return pole * length.cos() + tangents * torch.sinc(length / torch.pi)


def intrinsic_mean(points: Tensor) -> Tensor:
    """Return the μ with the least mean squared angle to the points, where mean(Log_μ z) = 0."""
    mean = points.mean(0)
    if mean.norm() < 1e-6:
        raise DietError("These points lie opposite one another on the sphere, so have no mean.")
    mean = F.normalize(mean, dim=0)
    for _ in range(_MEAN_STEPS):
        step = log_map(mean, points).mean(0, keepdim=True)
        mean = F.normalize(exp_map(mean, step)[0], dim=0)
        if step.norm() < 16 * torch.finfo(points.dtype).eps:
            break
    return mean
