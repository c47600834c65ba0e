"""PEFT's LoRA layer, with a forward and backward pass that make fewer passes over the tokens.

Shapes: N tokens, I inputs, O outputs, R the rank.
"""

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


class _AdaptedProduct(torch.autograd.Function):
    """y = W x + b + B A (m ⊙ x),  for frozen W and b. No masked copy of the tokens is kept."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, mask: Tensor, down: Tensor, up: Tensor, layer: Any
    ) -> Tensor:
        hidden = (down @ (x * mask).T).T  # [N, R]
        context.save_for_backward(x, mask, down, up, hidden, layer.weight)
        return layer(x).addmm_(hidden, up.T)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, to_y: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor, None]:
        x, mask, down, up, hidden, weight = context.saved_tensors
        to_hidden = up.T @ to_y.T  # [R, N]
        to_x = None
        if context.needs_input_grad[0]:
            to_x = (to_hidden.T @ down).mul_(mask).addmm_(to_y, weight)
        return to_x, None, to_hidden @ (x * mask), (hidden.T @ to_y).T, None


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
        if self.training:
            mask = self.masks.like(tokens)
            output = _AdaptedProduct.apply(tokens, mask, down, up / (1 - DROPOUT), layer)
        else:
            output = layer(tokens).addmm_(tokens @ down.T, up.T)
        return output.unflatten(0, x.shape[:-1])
