"""PEFT's LoRA layer, with dropout that the run's seed repeats."""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor

DROPOUT = 0.1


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
