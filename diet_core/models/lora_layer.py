"""PEFT's LoRA layer, with a forward pass that makes fewer passes over the tokens."""

import numpy as np
import torch
import torch.nn.functional as F
from peft.tuners import lora
from torch import Tensor

DROPOUT = 0.1


class DropoutMasks:
    """A seeded source of masks. PEFT's `lora_dropout` would draw from the global generator."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._torch = torch.Generator(device).manual_seed(seed)
        self._numpy = np.random.SFC64(seed)

    def like(self, tokens: Tensor) -> Tensor:
        """Return which entries are kept, as 0 or 1 in a byte each."""
        if not tokens.is_cpu:
            return torch.rand(tokens.shape, generator=self._torch, device=tokens.device) >= DROPOUT
        # torch's CPU generator would take a tenth of a step. This gives four draws at a time.
        count = tokens.numel()
        draws = self._numpy.random_raw(count // 4 + 1).view(np.uint16)[:count]
        kept = draws >= round(DROPOUT * 2**16)
        return torch.from_numpy(kept.view(np.uint8)).view(tokens.shape)


class LoraLinear(lora.Linear):
    """y = W x + b + s B A dropout(x), with the adapter's part added in place."""

    masks: DropoutMasks | None = None

    def forward(self, x: Tensor, *args: object, **kwargs: object) -> Tensor:
        if self.masks is None:
            return super().forward(x, *args, **kwargs)
        tokens = x.flatten(0, -2)
        output = self.base_layer(tokens)
        scale = self.scaling["default"]
        if self.training:
            tokens = tokens * self.masks.like(tokens)
            scale /= 1 - DROPOUT
        down = self.lora_A["default"].get_parameter("weight")
        up = self.lora_B["default"].get_parameter("weight").to(output.dtype)
        return output.addmm_(F.linear(tokens, down), scale * up.T).unflatten(0, x.shape[:-1])
