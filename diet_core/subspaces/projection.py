"""A subspace removed from a model's embeddings, as an edit."""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import Subspace
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.records.edit import Edit


class ProjectedTower(EditedTower):
    """A tower that removes a subspace from its embeddings, which no change of weights could do."""

    def __init__(self, split_point: SplitPoint, subspace: Subspace) -> None:
        super().__init__(split_point)
        self.subspace = subspace

    def forward(self, features: Tensor) -> Tensor:
        return self.subspace.remove(F.normalize(super().forward(features), dim=-1))

    def edit(self) -> Edit:
        parts = {name: part for name, part in vars(self.subspace).items() if part is not None}
        return Edit(projection={name: part.float().cpu().numpy() for name, part in parts.items()})


def apply_projection(embeddings: Tensor, edit: Edit) -> Tensor:
    """Return unit embeddings, after the edit's projection if it has one."""
    unit = F.normalize(embeddings, dim=-1)
    if not edit.projection:
        return unit
    parts = {name: torch.tensor(part) for name, part in edit.projection.items()}
    return Subspace(**parts).remove(unit)
