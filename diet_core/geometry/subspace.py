"""Subspaces of embeddings: flat, or in the sphere's tangent space at a pole μ.

Shapes: N points, D dimensions, k directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.sphere import exp_map, intrinsic_mean, log_map

Space = Literal["tangent", "euclidean"]
SPACES: tuple[Space, ...] = get_args(Space)

_RANK_TOLERANCE = 1e-3  # of the largest singular value
_DAMPING = 1e-3  # of the mean eigenvalue


@dataclass(frozen=True)
class Subspace:
    """A subspace of embeddings. Without a pole, Log and Exp below are the identity."""

    basis: Tensor  # W [D, k], orthonormal
    centre: Tensor  # m [D]
    pole: Tensor | None = None  # μ [D]
    dual: Tensor | None = None  # V [D, k] with Vᵀ W = I, for the oblique projection W Vᵀ

    def isolate(self, points: Tensor) -> Tensor:
        """Project unit points z [N, D] into the subspace:  Exp_μ(W Wᵀ (Log_μ z − m) + m)."""
        return self._to_sphere(self.project(self.offsets(points)))

    def remove(self, points: Tensor) -> Tensor:
        """Project unit points z [N, D] out of it:  Exp_μ((I − W Wᵀ) (Log_μ z − m) + m)."""
        offsets = self.offsets(points)
        return self._to_sphere(offsets - self.project(offsets))

    def offsets(self, points: Tensor) -> Tensor:
        """Return the points in the subspace's frame:  Log_μ z − m."""
        flat = points if self.pole is None else log_map(self.pole.to(points), points)
        return flat - self.centre.to(points)

    def project(self, offsets: Tensor) -> Tensor:
        """Return the part of offsets that lies in the subspace."""
        dual = self.basis if self.dual is None else self.dual
        return offsets @ dual.to(offsets) @ self.basis.to(offsets).T

    def _to_sphere(self, offsets: Tensor) -> Tensor:
        flat = offsets + self.centre.to(offsets)
        if self.pole is None:
            return F.normalize(flat, dim=-1)
        return exp_map(self.pole.to(flat), flat)


def fit_frame(points: Tensor, tangent: bool) -> Subspace:
    """Return the pole and the centre of unit points [N, D], as a subspace with no directions.

    Flat space stays centred on the origin, where scaling to unit length undoes no projection.
    """
    no_basis = points.new_empty(points.shape[1], 0)
    if not tangent:
        return Subspace(no_basis, points.new_zeros(points.shape[1]))
    pole = intrinsic_mean(points)
    return Subspace(no_basis, log_map(pole, points).mean(0), pole)


def second_moment(offsets: Tensor) -> Tensor:
    """Return the second moment  C = Xᵀ X / N. [N, D] -> [D, D]"""
    return offsets.T @ offsets / len(offsets)


def ranked_directions(
    target: Tensor, others: Sequence[Tensor], contrast: float, pole: Tensor | None
) -> Tensor:
    """Return the eigenvectors of  (1 − λ) C_target − λ Σ C_other,  largest eigenvalue first.

    The first k of them are the orthonormal W that maximises  tr(Wᵀ [that matrix] W).
    The last is left out, so that removing them all still leaves a point. -> [D, D − 1]
    """
    objective = (1 - contrast) * target - contrast * sum(others, torch.zeros_like(target))
    if pole is not None:
        # The pole is no tangent direction, so it has to come last.
        objective = objective - (2 * objective.norm() + 1e-3) * torch.outer(pole, pole)
    return torch.linalg.eigh(objective).eigenvectors[:, 1:].flip(1)


def theme_directions(
    frame: Subspace, theme: Tensor, others: Sequence[Tensor], contrast: float
) -> Tensor:
    """Return `ranked_directions` for a theme's unit points [N, D], only as many as they span."""
    offsets = frame.offsets(theme)
    rank = int(torch.linalg.matrix_rank(offsets, atol=1e-5, rtol=_RANK_TOLERANCE))
    return ranked_directions(second_moment(offsets), others, contrast, frame.pole)[:, :rank]


def presence(basis: Tensor, offsets: Tensor) -> Tensor:
    """Return ‖Wᵀ X‖² / N, the mean squared length in the first 1, 2, … k directions. -> [..., k]"""
    return (offsets @ basis).square().mean(-2).cumsum(-1)


def damped_least_squares(matrix: Tensor, target: Tensor) -> Tensor:  # [D, W], [D] -> [W]
    """Return the x that minimises  ‖matrix · x − target‖² + ridge ‖x‖²,  for a small ridge."""
    normal = matrix.T @ matrix
    normal.diagonal().add_(_DAMPING * normal.diagonal().mean())
    return torch.linalg.solve(normal, target @ matrix)
