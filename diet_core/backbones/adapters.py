"""LoRA adapters, through PEFT, on the top of a tower."""

import math

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from diet_core.backbones.editing import Cut, EditedTower
from diet_core.runs.record import Edit

QKV = r".*attention\.[qkv]"
FEED_FORWARD = r".*mlp\.(fc1|fc2|c_fc|c_proj)"

_DROPOUT = 0.1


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


class AdaptedTower(EditedTower):
    """Each layer that matches the pattern `layers` gains  scale · B A."""

    weight_decay = 1e-5

    def __init__(
        self, cut: Cut, layers: str, rank: int, scale: float, generator: torch.Generator
    ) -> None:
        super().__init__(cut)
        # PEFT starts its layers from the global generator. Ours starts them again below.
        with torch.random.fork_rng(devices=[]):
            inject_adapter_in_model(LoraConfig(r=rank, target_modules=layers), self.tower)
        self.adapters = {
            name: layer
            for name, layer in self.tower.named_modules()
            if isinstance(layer, LoraLayer)
        }
        dropout_seed = int(torch.randint(2**62, (), generator=generator))
        dropout = SeededDropout(torch.Generator(cut.backbone.device).manual_seed(dropout_seed))
        for name, layer in self.adapters.items():
            _start_in_float32(layer, generator)
            layer.scaling["default"] = scale
            # A mask for each token would break the readout's folding.
            if name.startswith("blocks"):
                layer.lora_dropout["default"] = dropout

    def edit(self) -> Edit:
        factors = {}
        for name, layer in self.adapters.items():
            down, up = _factors(layer)
            factors[name] = (down.detach().clone(), up.detach() * layer.scaling["default"])
        return self.low_rank_edit(factors)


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
