"""Subspaces of embeddings: flat, or in the sphere's tangent space at a pole μ.

Shapes: N points, D dimensions, k directions.
"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.sphere import exp_map, log_map


@dataclass(frozen=True)
class Subspace:
    """Without a pole, Log and Exp below are the identity."""

    basis: Tensor  # W [D, k], orthonormal
    centre: Tensor  # m [D]
    pole: Tensor | None = None  # μ [D]

    def isolate(self, points: Tensor) -> Tensor:
        """Exp_μ(W Wᵀ (Log_μ z − m) + m), for unit points z [N, D]."""
        basis = self.basis.to(points)
        return self._place(self.offsets(points) @ basis @ basis.T)

    def remove(self, points: Tensor) -> Tensor:
        """Exp_μ((I − W Wᵀ) (Log_μ z − m) + m), for unit points z [N, D]."""
        offsets, basis = self.offsets(points), self.basis.to(points)
        return self._place(offsets - offsets @ basis @ basis.T)

    def offsets(self, points: Tensor) -> Tensor:
        flat = points if self.pole is None else log_map(self.pole.to(points), points)
        return flat - self.centre.to(points)

    def _place(self, offsets: Tensor) -> Tensor:
        flat = offsets + self.centre.to(offsets)
        if self.pole is None:
            return F.normalize(flat, dim=-1)
        return exp_map(self.pole.to(flat), flat)
