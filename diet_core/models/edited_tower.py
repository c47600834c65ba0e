"""The top of the vision tower as one run changes it, over frozen weights that all runs share.

Shapes: B images, T tokens, W width, D dimensions.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.geometry.subspace import Subspace
from diet_core.models.backbone import Backbone, ParameterSlice
from diet_core.models.hardware import autocast
from diet_core.models.tower import Tower, copy_sharing_weights
from diet_core.records.edit import Edit

_EVALUATION_BATCH = 32


@dataclass(frozen=True)
class SplitPoint:
    """The layer of the vision tower above which a run may change it, as set by its depth.

    The part below is frozen, so an image's *features*, its tokens at this layer, are computed once
    and cached. Training runs only the part above.
    """

    backbone: Backbone
    layer: int
    dtype: torch.dtype

    @classmethod
    def at_readout(cls, backbone: Backbone, dtype: torch.dtype) -> "SplitPoint":
        return cls(backbone, backbone.tower.readout_layer, dtype)

    @property
    def is_readout(self) -> bool:
        return self.layer == self.backbone.tower.readout_layer

    def stack(self, features: Sequence[Tensor]) -> Tensor:
        """Stack cached features in the tower's dtype, so that no later pass has to convert them."""
        dtype = torch.float32 if self.is_readout else self.dtype
        stacked = torch.stack(list(features)) if features else torch.empty(0)
        return stacked.to(self.backbone.device, dtype)

    def in_batches(self, features: Sequence[Tensor]) -> Iterator[Tensor]:
        for start in range(0, len(features), _EVALUATION_BATCH):
            yield self.stack(features[start : start + _EVALUATION_BATCH])


class EditedTower(nn.Module):
    """The layers that map features at a split point to embeddings. Subclasses say what changes."""

    weight_decay = 0.0

    def __init__(self, split_point: SplitPoint) -> None:
        super().__init__()
        self.split_point = split_point
        shared = split_point.backbone.tower_in(split_point.dtype)
        top = Tower(nn.Identity(), shared.blocks[split_point.layer :], shared.readout)
        self.tower = copy_sharing_weights(top)

    def forward(self, features: Tensor) -> Tensor:  # [B, T, W] -> [B, D], float32
        return self.tower.readout(self.forward_blocks(features))

    def forward_blocks(self, features: Tensor) -> Tensor:
        """Run the blocks above the split point, and return the readout's input."""
        if not self.tower.blocks:
            return features
        with autocast(self.split_point.backbone.device, self.split_point.dtype):
            tokens = self.tower.forward_blocks(features, 0, self.tower.readout_layer)
        # Rounded like cached features, so that an untrained edit changes nothing at any depth.
        return tokens.to(self.split_point.dtype)

    def trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def embed(self, batches: Iterable[Tensor]) -> np.ndarray:
        """Return the unit embeddings of batches of features, without dropout."""
        self.eval()
        embeddings = [self(batch) for batch in batches]
        if not embeddings:
            return np.empty((0, self.split_point.backbone.dimensions), np.float32)
        return F.normalize(torch.cat(embeddings), dim=-1).cpu().numpy()

    def edit(self) -> Edit:
        """Return the change that this tower has made to the model."""
        return Edit()

    def _name_in_whole_tower(self, layer: str) -> str:
        """Return a layer's name with blocks numbered from the first, not from the split point."""
        if not layer.startswith("blocks"):
            return layer
        _, index, rest = layer.split(".", 2)
        return f"blocks.{int(index) + self.split_point.layer}.{rest}"

    def parameter_slice(self, layer: str) -> ParameterSlice:
        backbone = self.split_point.backbone
        return backbone.slice_of(backbone.tower.get_submodule(self._name_in_whole_tower(layer)))

    def low_rank_edit(self, factors: Mapping[str, tuple[Tensor, Tensor]]) -> Edit:
        """Return the edit in which each of these layers gains B A, from its (A, B)."""
        changes = ((self.parameter_slice(layer), *pair) for layer, pair in factors.items())
        return self.split_point.backbone.low_rank_edit(changes)


class FineTunedTower(EditedTower):
    """A tower that trains its own float32 copies of the attention and feed-forward matrices."""

    def __init__(self, split_point: SplitPoint) -> None:
        super().__init__(split_point)
        self.layers = {
            name: layer
            for name, layer in self.tower.named_modules()
            if isinstance(layer, nn.Linear) and (".attention." in name or ".mlp." in name)
        }
        float32_tower = split_point.backbone.tower
        for name, layer in self.layers.items():
            weight = float32_tower.get_parameter(f"{self._name_in_whole_tower(name)}.weight")
            layer.weight = nn.Parameter(weight.clone())

    @torch.no_grad()
    def edit(self) -> Edit:
        tensors: dict[str, Tensor] = {}
        for name, layer in self.layers.items():
            target = self.parameter_slice(name)
            if target.parameter not in tensors:
                whole = self.split_point.backbone.model.get_parameter(target.parameter)
                tensors[target.parameter] = whole.clone()
            tensors[target.parameter][target.rows] = layer.weight
        return Edit(tensors={name: tensor.cpu().numpy() for name, tensor in tensors.items()})


class ProjectedTower(EditedTower):
    """An edited model's tower, followed by the edit's projection if it has one."""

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
