"""A subspace removed from a model's embeddings, as an edit."""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import Subspace
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.records.edit import Edit


class ProjectedTower(EditedTower):
    """An edited model's tower, followed by the edit's projection, which no weights could hold."""

    def __init__(self, split_point: SplitPoint, edit: Edit) -> None:
        super().__init__(split_point)
        self._edit = edit

    def forward(self, features: Tensor) -> Tensor:
        embeddings = super().forward(features)
        return apply_projection(embeddings, self._edit) if self._edit.projection else embeddings


def apply_projection(embeddings: Tensor, edit: Edit) -> Tensor:
    """Return unit embeddings, after the edit's projection if it has one."""
    unit = F.normalize(embeddings, dim=-1)
    if not edit.projection:
        return unit
    parts = {name: torch.tensor(part) for name, part in edit.projection.items()}
    return Subspace(**parts).remove(unit)
