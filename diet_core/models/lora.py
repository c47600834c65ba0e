"""LoRA adapters on the top of a tower, through PEFT, with dropout that the run's seed repeats.

PEFT takes seconds to import, so it is imported on first use.
"""

import math
from functools import cache
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.records.edit import Edit
from diet_core.utils.errors import DietError

LoraTarget = Literal["qkv", "mlp"]

DROPOUT = 0.1
_TARGET_MODULES = {"qkv": r".*attention\.[qkv]", "mlp": r".*mlp\.(fc1|fc2|c_fc|c_proj)"}


class DropoutMasks:
    """A seeded source of masks. PEFT's `lora_dropout` would draw from the global generator.

    Fresh draws would take a tenth of a step on a CPU. So a mask is a window, at a random place,
    on one long row of independent draws.
    """

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._draws = torch.empty(0)

    def like(self, tokens: Tensor) -> Tensor:
        """Return which entries are kept, as 0 or 1."""
        count = tokens.numel()
        if len(self._draws) < 2 * count:
            self._draws = (torch.rand(2 * count, generator=self._generator) >= DROPOUT).to(tokens)
        start = int(torch.randint(len(self._draws) - count, (), generator=self._generator))
        return self._draws[start : start + count].view(tokens.shape).to(tokens)


@cache
def lora_linear_class() -> type[nn.Module]:
    """Return our subclass of PEFT's layer. It is defined here so that PEFT is imported late."""
    from peft.tuners import lora

    class LoraLinear(lora.Linear):
        """y = W x + b + s B A dropout(x)."""

        masks: DropoutMasks | None = None

        def forward(self, x: Tensor, *args: object, **kwargs: object) -> Tensor:
            if self.masks is None:
                return super().forward(x, *args, **kwargs)
            layer: Any = self.base_layer
            tokens = x.flatten(0, -2).to(layer.weight)
            down = self.lora_A["default"].get_parameter("weight").to(tokens)
            up = self.lora_B["default"].get_parameter("weight").to(tokens) * self.scaling["default"]
            dropped = tokens
            if self.training:
                dropped, up = tokens * self.masks.like(tokens), up / (1 - DROPOUT)
            return layer(tokens).addmm_(dropped @ down.T, up.T).unflatten(0, x.shape[:-1])

    return LoraLinear


class LoraTower(EditedTower):
    """A tower in which each target layer gains  (α / r) B A,  or  (α / √r) B A  with rsLoRA."""

    weight_decay = 1e-5

    def __init__(
        self,
        split_point: SplitPoint,
        generator: torch.Generator,
        *,
        rank: int,
        alpha: float,
        target: LoraTarget = "qkv",
        use_rslora: bool = False,
    ) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        if target not in _TARGET_MODULES:
            raise DietError(f"target cannot be {target!r}: it should be 'qkv' or 'mlp'.")
        super().__init__(split_point)
        self.scale = alpha / (math.sqrt(rank) if use_rslora else rank)
        config = LoraConfig(
            r=rank,
            lora_alpha=alpha,  # type: ignore[arg-type]
            use_rslora=use_rslora,
            target_modules=_TARGET_MODULES[target],
        )
        config._register_custom_module({nn.Linear: lora_linear_class()})  # no public API for it
        # PEFT draws from the global generator. A is drawn again below, from the run's own.
        with torch.random.fork_rng(devices=[]):
            inject_adapter_in_model(config, self.tower)
        self.adapted_layers = [
            name.removesuffix(".lora_A")
            for name, _ in self.tower.named_modules()
            if name.endswith(".lora_A")
        ]

        masks = DropoutMasks(seed=int(torch.randint(2**62, (), generator=generator)))
        for layer in self.adapted_layers:
            down, up = self._factors(layer)
            up.float()
            _initialise(down.float(), generator)
            # The readout gets no dropout: it never projects single tokens (see Readout).
            if layer.startswith("blocks"):
                cast(Any, self.tower.get_submodule(layer)).masks = masks

    def edit(self) -> Edit:
        factors = {}
        for layer in self.adapted_layers:
            down, up = (factor.get_parameter("weight").detach() for factor in self._factors(layer))
            factors[layer] = (down.clone(), up * self.scale)
        return self.low_rank_edit(factors)

    def _factors(self, layer: str) -> tuple[nn.Module, nn.Module]:
        """Return a layer's A and B, by the names that they have in PEFT's state dicts."""
        return (
            self.tower.get_submodule(f"{layer}.lora_A.default"),
            self.tower.get_submodule(f"{layer}.lora_B.default"),
        )


@torch.no_grad()
def _initialise(down: nn.Module, generator: torch.Generator) -> None:
    """Draw A as LoRA usually does: uniform within ±1/√in."""
    weight = down.get_parameter("weight")
    bound = 1 / math.sqrt(weight.shape[1])
    weight.copy_(torch.empty(weight.shape).uniform_(-bound, bound, generator=generator))
