"""The top of a tower as one run changes it, over frozen weights that all runs share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.hardware import autocast
from diet_core.backbones.tower import Placement, Tower, sharing_weights
from diet_core.geometry.subspace import Subspace
from diet_core.runs.record import Edit

_EVALUATION_BATCH = 32


@dataclass(frozen=True)
class Cut:
    """A level of a model's tower: what lies below is cached, and what lies above may change."""

    backbone: Backbone
    level: int
    dtype: torch.dtype

    @property
    def is_readout(self) -> bool:
        return self.level == self.backbone.tower.top

    def stack(self, features: Sequence[Tensor]) -> Tensor:
        """Cached features as a tower wants them. Converting anew would triple a readout pass."""
        dtype = torch.float32 if self.is_readout else self.dtype
        stacked = torch.stack(list(features)) if features else torch.empty(0)
        return stacked.to(self.backbone.device, dtype)

    def in_batches(self, features: Sequence[Tensor]) -> Iterator[Tensor]:
        for start in range(0, len(features), _EVALUATION_BATCH):
            yield self.stack(features[start : start + _EVALUATION_BATCH])


class EditedTower(nn.Module):
    """Maps features at the cut to embeddings. Subclasses say what changes."""

    weight_decay = 0.0

    def __init__(self, cut: Cut) -> None:
        super().__init__()
        self.cut = cut
        shared = cut.backbone.tower_in(cut.dtype)
        top = Tower(nn.Identity(), shared.blocks[cut.level :], shared.readout)
        self.tower = sharing_weights(top)

    def forward(self, features: Tensor) -> Tensor:  # [B, T, W] -> [B, D], float32
        return self.tower.readout(self.up_to_readout(features))

    def up_to_readout(self, features: Tensor) -> Tensor:
        if not self.tower.blocks:
            return features
        with autocast(self.cut.backbone.device, self.cut.dtype):
            tokens = self.tower.climb(features, 0, self.tower.top)
        # Rounded like cached features, so that an untrained edit changes nothing at any depth.
        return tokens.to(self.cut.dtype)

    def trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def unit_embeddings(self, batches: Iterable[Tensor]) -> np.ndarray:  # -> [P, D]
        self.eval()
        embeddings = [self(batch) for batch in batches]
        if not embeddings:
            return np.empty((0, self.cut.backbone.dimensions), np.float32)
        return F.normalize(torch.cat(embeddings), dim=-1).cpu().numpy()

    def edit(self) -> Edit:
        return Edit()

    def name_in_whole_tower(self, layer: str) -> str:
        if not layer.startswith("blocks"):
            return layer
        _, index, rest = layer.split(".", 2)
        return f"blocks.{int(index) + self.cut.level}.{rest}"

    def placement(self, layer: str) -> Placement:
        return self.cut.backbone.placement(self.name_in_whole_tower(layer))

    @torch.no_grad()
    def low_rank_edit(self, factors: Mapping[str, tuple[Tensor, Tensor]]) -> Edit:
        """From (A, B) by layer to the library's parameters, joined where layers share one."""
        backbone, edit = self.cut.backbone, Edit()
        for layer, (down, up) in factors.items():
            place = self.placement(layer)
            padded = torch.zeros(len(backbone.model.get_parameter(place.parameter)), len(down))
            padded[place.rows] = up.cpu()
            edit = edit.plus_factors({place.parameter: (down.cpu().numpy(), padded.numpy())})
        return edit if backbone.takes_peft_adapters else backbone.as_tensors(edit)


class TunedTower(EditedTower):
    """Trains its own float32 copies of the attention and feed-forward matrices."""

    def __init__(self, cut: Cut) -> None:
        super().__init__(cut)
        self.layers = {
            name: layer
            for name, layer in self.tower.named_modules()
            if isinstance(layer, nn.Linear) and (".attention." in name or ".mlp." in name)
        }
        for name, layer in self.layers.items():
            exact = cut.backbone.tower.get_parameter(f"{self.name_in_whole_tower(name)}.weight")
            layer.weight = nn.Parameter(exact.clone())

    @torch.no_grad()
    def edit(self) -> Edit:
        tensors: dict[str, Tensor] = {}
        for name, layer in self.layers.items():
            place = self.placement(name)
            if place.parameter not in tensors:
                whole = self.cut.backbone.model.get_parameter(place.parameter)
                tensors[place.parameter] = whole.clone()
            tensors[place.parameter][place.rows] = layer.weight
        return Edit(tensors={name: tensor.cpu().numpy() for name, tensor in tensors.items()})


class ProjectedTower(EditedTower):
    """Removes a subspace from the embeddings, which no weight of the model could do."""

    def __init__(self, cut: Cut, subspace: Subspace) -> None:
        super().__init__(cut)
        self.subspace = subspace

    def forward(self, features: Tensor) -> Tensor:
        return self.subspace.remove(F.normalize(super().forward(features), dim=-1))

    def edit(self) -> Edit:
        parts = {name: part for name, part in vars(self.subspace).items() if part is not None}
        return Edit(projection={name: part.float().cpu().numpy() for name, part in parts.items()})


def projected(embeddings: Tensor, edit: Edit) -> Tensor:
    """Unit embeddings, after the edit's projection if it has one."""
    unit = F.normalize(embeddings, dim=-1)
    if not edit.projection:
        return unit
    parts = {name: torch.tensor(part) for name, part in edit.projection.items()}
    return Subspace(**parts).remove(unit)
