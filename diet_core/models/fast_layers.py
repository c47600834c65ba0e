"""Stand-ins for a block's layers that give the same result in less time on a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.models.tower import Block, linear_layers

_QUICK_GELU_SLOPE = 1.702


class OneDnnLinear(nn.Linear):
    """A Linear layer whose float32 products are computed by oneDNN, which is a part of torch.

    torch otherwise uses Intel's MKL, which gets under half of the speed from another maker's CPU.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        rows = _OneDnnProduct.apply(tokens.flatten(0, -2), self.weight, self.bias)
        return rows if tokens.ndim == 2 else rows.unflatten(0, tokens.shape[:-1])


class _OneDnnProduct(torch.autograd.Function):
    """x Wᵀ + b for rows x. torch has no gradient for this operation."""

    generate_vmap_rule = True

    @staticmethod
    def forward(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        rows, weight, _ = inputs
        context.save_for_backward(rows if weight.requires_grad else None, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (gradient,) = context.saved_tensors, gradients
        for_rows, for_weight, for_bias = context.needs_input_grad
        return (
            _OneDnnProduct.apply(gradient, weight.T, None) if for_rows else None,
            _OneDnnProduct.apply(gradient.T, rows.T, None) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


class _LinearWithTanhGelu(OneDnnLinear):
    """A Linear layer and SigLIP's activation in one pass, since its tanh is slow alone."""

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            tokens, self.weight, self.bias, "gelu", [], "tanh"
        )


class QuickGeluInPlace(nn.Module):
    """CLIP's activation, x σ(1.702 x), without the three new tensors of that formula."""

    def forward(self, values: Tensor) -> Tensor:
        return F.silu(values.mul_(_QUICK_GELU_SLOPE), inplace=True).mul_(1 / _QUICK_GELU_SLOPE)


class GeluInPlace(nn.Module):
    """GELU without a new tensor, which would push the layer's weights out of the CPU's cache."""

    def forward(self, values: Tensor) -> Tensor:
        return torch.ops.aten.gelu_(values)


def use_fastest_products(blocks: nn.Module) -> None:
    """Swap the Linear layers in a copy of a model's blocks. They can still be trained."""
    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, nn.Linear) and _suits_onednn(layer) and _prefers_onednn():
            blocks.set_submodule(name, OneDnnLinear(layer))


def use_fastest_activation(block: Block, is_int8: bool) -> None:
    """Swap the activation in a copy of a block that needs no gradients."""
    mlp, linear = block.mlp, linear_layers(block.mlp)
    for name, layer in list(mlp.named_children()):
        if _computes(layer, lambda values: values * (_QUICK_GELU_SLOPE * values).sigmoid()):
            mlp.set_submodule(name, QuickGeluInPlace())
        elif _computes(layer, partial(F.gelu, approximate="tanh")) and len(linear) == 2:
            first_name, first = next(iter(linear.items()))
            if is_int8:  # the exact one is faster, and differs by less than 8 bits can show
                mlp.set_submodule(name, GeluInPlace())
            elif _suits_onednn(first):
                mlp.set_submodule(first_name, _LinearWithTanhGelu(first))
                mlp.set_submodule(name, nn.Identity())


def has_onednn() -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return is_x86 and torch.backends.mkldnn.is_available()


@cache
def _prefers_onednn() -> bool:
    return has_onednn() and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]


def _suits_onednn(layer: nn.Linear) -> bool:
    return has_onednn() and layer.weight.is_cpu and layer.weight.dtype == torch.float32


def _computes(layer: nn.Module, activation: Callable[[Tensor], Tensor]) -> bool:
    """Tell an activation by its values, since each library has a class of its own for it."""
    values = torch.linspace(-4, 4, 17)
    return not list(layer.parameters()) and torch.allclose(
        layer(values), activation(values), 0, 1e-6
    )
