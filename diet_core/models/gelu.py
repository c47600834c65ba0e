"""CLIP's and SigLIP's activations, with a gradient that a CPU computes in half the time.

Both approximate GELU as  y = x σ(u),  with  u = a x + b x³.  Then  y' = σ + (1 − σ) y u'.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

_QUICK = (1.702, 0.0)
_TANH = (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi))
# Below this, σ would make gradients subnormal, and the next matrix product twice as slow.
_LOWEST_U = -20
_TILE = 2**18  # values at a time, so that all passes over them stay in the CPU's cache


class _SigmoidGelu(torch.autograd.Function):
    """The slope y' is worked out together with y, and only it is saved."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, a: float, b: float) -> Tensor:
        outputs, slopes = inputs.new_empty(inputs.shape), inputs.new_empty(inputs.shape)
        linear, one = inputs.new_tensor(a), inputs.new_ones(())
        tiles = (each.flatten().split(_TILE) for each in (inputs, outputs, slopes))
        for x, y, slope in zip(*tiles, strict=True):
            gate = torch.addcmul(linear, x, x, value=b).mul_(x).clamp_min_(_LOWEST_U).sigmoid_()
            torch.mul(x, gate, out=y)
            torch.addcmul(linear, x, x, value=3 * b, out=slope).mul_(y).lerp_(one, gate)
        context.save_for_backward(slopes)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # In place, as the gradient comes fresh from the next Linear layer.
        return gradient.mul_(context.saved_tensors[0]), None, None


class FastGelu(nn.Module):
    """A library's activation, which is replaced only for training in float32 on a CPU."""

    def __init__(self, original: nn.Module, coefficients: tuple[float, float]) -> None:
        super().__init__()
        self.original = original
        self.coefficients = coefficients

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad and x.is_cpu and x.dtype == torch.float32:
            return _SigmoidGelu.apply(x, *self.coefficients)
        return self.original(x)


def use_fast_gelu(mlp: nn.Module) -> None:
    """Wrap the activation. It is known by its values, as each library has a class of its own."""
    x = torch.linspace(-4, 4, 17)
    for name, layer in list(mlp.named_children()):
        is_plain = not list(layer.parameters())
        for a, b in (_QUICK, _TANH):
            if is_plain and torch.allclose(layer(x), x * (a * x + b * x**3).sigmoid(), atol=1e-6):
                setattr(mlp, name, FastGelu(layer, (a, b)))
