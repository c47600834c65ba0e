"""The trainable top of a tower: one run's own LoRA adapters over shared frozen weights."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from diet_core.backbones.encoder import Encoder
from diet_core.backbones.tower import Tower, sharing_weights
from diet_core.runs.record import Edit

_ALPHA = 1
_DROPOUT = 0.1
_EVALUATION_BATCH = 32


class SeededDropout(nn.Module):
    """Dropout that draws from the run's generator, where nn.Dropout draws from the global one."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return inputs
        kept = torch.rand(inputs.shape, generator=self.generator, device=inputs.device) >= _DROPOUT
        return inputs * (kept.to(inputs.dtype) / (1 - _DROPOUT))


class AdaptedTower(nn.Module):
    """Maps features cached at `level` to embeddings, with adapters on every q, k and v above."""

    def __init__(self, encoder: Encoder, level: int, rank: int, generator: torch.Generator) -> None:
        super().__init__()
        self.encoder, self.level = encoder, level
        shared = encoder.tower
        self.tower = sharing_weights(Tower(nn.Identity(), shared.blocks[level:], shared.readout))
        config = LoraConfig(
            r=rank, lora_alpha=_ALPHA, use_rslora=True, target_modules=r".*attention\.[qkv]"
        )
        # PEFT starts its layers from the global generator. Ours starts them again below.
        with torch.random.fork_rng(devices=[]):
            inject_adapter_in_model(config, self.tower)
        self.adapters = {
            name: layer
            for name, layer in self.tower.named_modules()
            if isinstance(layer, LoraLayer)
        }
        dropout_seed = int(torch.randint(2**62, (), generator=generator))
        dropout = SeededDropout(torch.Generator(encoder.backbone.device).manual_seed(dropout_seed))
        for name, layer in self.adapters.items():
            _start_in_float32(layer, generator)
            # A mask for each token would break the readout's folding.
            if name.startswith("blocks"):
                layer.lora_dropout["default"] = dropout

    def trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def forward(self, features: Tensor) -> Tensor:  # [B, T, W] -> [B, D], float32
        if not self.tower.blocks:
            return self.tower.readout(features)
        with self.encoder.autocast():
            tokens = self.tower.climb(features, 0, self.tower.top)
        # Rounded like cached features, so that untrained adapters change nothing at any depth.
        return self.tower.readout(tokens.to(self.encoder.dtype))

    def stack(self, features: Sequence[Tensor]) -> Tensor:
        """Cached features as `forward` wants them. Converting anew would triple a readout pass."""
        dtype = self.encoder.dtype if self.tower.blocks else torch.float32
        return torch.stack(list(features)).to(self.encoder.backbone.device, dtype)

    def in_batches(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [self.stack(batch) for batch in batched(features)]

    def unit_embeddings(self, batches: Iterable[Tensor]) -> np.ndarray:
        return unit_embeddings(self.eval(), batches)

    @torch.no_grad()
    def edit(self) -> Edit:
        """The adapters under the library's names, joined where they share a packed parameter."""
        backbone = self.encoder.backbone
        downs, ups = defaultdict(list), defaultdict(list)
        for name, layer in self.adapters.items():
            place = backbone.placement(self._name_in_whole_tower(name))
            down, up = _factors(layer)
            padded = torch.zeros(len(backbone.model.get_parameter(place.parameter)), len(down))
            padded[place.rows] = up.cpu() * layer.scaling["default"]
            downs[place.parameter].append(down.cpu())
            ups[place.parameter].append(padded)
        edit = Edit(
            {
                name: (torch.cat(downs[name]).numpy(), torch.cat(ups[name], 1).numpy())
                for name in ups
            }
        )
        if backbone.takes_peft_adapters:
            return edit
        tensors = backbone.edited_tensors(edit)
        return Edit(tensors={name: tensor.cpu().numpy() for name, tensor in tensors.items()})

    def _name_in_whole_tower(self, name: str) -> str:
        if not name.startswith("blocks"):
            return name
        _, index, rest = name.split(".", 2)
        return f"blocks.{int(index) + self.level}.{rest}"


def batched(features: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    for start in range(0, len(features), _EVALUATION_BATCH):
        yield list(features[start : start + _EVALUATION_BATCH])


@torch.no_grad()
def unit_embeddings(top: nn.Module, batches: Iterable[Tensor]) -> np.ndarray:
    """Run the top of a tower over batches of features. -> [P, D]"""
    return F.normalize(torch.cat([top(batch) for batch in batches]), dim=-1).cpu().numpy()


def _factors(layer: LoraLayer) -> tuple[Tensor, Tensor]:
    down, up = layer.lora_A["default"], layer.lora_B["default"]
    return down.get_parameter("weight"), up.get_parameter("weight")


def _start_in_float32(layer: LoraLayer, generator: torch.Generator) -> None:
    """LoRA's usual start: A uniform within ±1/√in, and B zero."""
    layer.lora_A.float()
    layer.lora_B.float()
    down, _ = _factors(layer)
    bound = 1 / math.sqrt(down.shape[1])
    with torch.no_grad():
        down.copy_(torch.empty(down.shape).uniform_(-bound, bound, generator=generator))
    # Autocast narrows the small matrices, which is cheaper than PEFT's widening of the tokens.
    layer.cast_input_dtype_enabled = False
