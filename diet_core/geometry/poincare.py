"""The Poincaré ball of curvature −1.

Shapes: N points, K prototypes, D dimensions.
"""

import torch
from torch import Tensor


def _tiny(tensor: Tensor) -> float:
    return torch.finfo(tensor.dtype).eps


def clip_norm(u: Tensor, radius: float) -> Tensor:
    """Shorten vectors that are longer than r:  u · min(1, r / ‖u‖)."""
    length = u.norm(dim=-1, keepdim=True)
    return u * radius / length.clamp_min(radius)


def exp_origin(u: Tensor) -> Tensor:
    """Map tangent vectors at the origin into the ball:  tanh(‖u‖) u / ‖u‖."""
    length = u.norm(dim=-1, keepdim=True).clamp_min(_tiny(u))
    # tanh rounds to exactly 1 for long vectors, and the boundary is not part of the ball.
    return torch.tanh(length).clamp_max(1 - 8 * _tiny(u)) * u / length


def busemann(points: Tensor, prototypes: Tensor) -> Tensor:
    """Return the Busemann function: each point's distance to each boundary point, less a constant.

        δ_p(z) = log(‖p − z‖² / (1 − ‖z‖²))

    points z [N, D], prototypes p [K, D] -> [N, K]. Equation 5 of the DIET paper.
    """
    point_squared = points.square().sum(-1, keepdim=True)  # [N, 1]
    gap_squared = point_squared + prototypes.square().sum(-1) - 2 * points @ prototypes.T
    tiny = _tiny(points)
    return gap_squared.clamp_min(tiny).log() - (1 - point_squared).clamp_min(tiny).log()
