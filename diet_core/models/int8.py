"""Run frozen blocks with 8-bit products, which a CPU with VNNI does four times as fast.

A weight has one scale for each output, and an input one for each token. So a token's result does
not depend on its batch. The rest of a block, such as attention and the norms, stays in float32.

A few channels of a norm's output are far larger than the others, and would leave those only a few
of the 256 levels. So each channel is centred and rescaled first, and the weights undo that
(SmoothQuant, Xiao et al., 2023). The channels' statistics come from a few example inputs.

Shapes: B inputs, T tokens, I a layer's inputs, O its outputs.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.models.fast_layers import GeluInPlace, QuickGeluInPlace, has_onednn
from diet_core.models.tower import Block, frozen, linear_layers

_TOP_LEVEL, MIDDLE_LEVEL = 255, 128
_TINY = 1e-12
_LEAST_SCALE = 1e-4
_GELUS = (nn.GELU, GeluInPlace, QuickGeluInPlace)
_GELU_DEPTH = 0.171  # no GELU goes further below 0


class Rounded(NamedTuple):
    """Tokens in 8 bits. A token is about  step × (levels − zero)."""

    levels: Tensor  # [B, T, I], uint8
    step: Tensor  # [B, T or 1, 1]
    zero: Tensor | None  # like `step`. None stands for the middle level


class Rounding(nn.Module):
    """Round each token to 256 levels over its own range. The input is overwritten."""

    def __init__(
        self, *, is_centred: bool = False, follows_gelu: bool = False, per_input: bool = False
    ) -> None:
        """`per_input` takes one range for all of an input's tokens, as common quantisers do."""
        super().__init__()
        self._is_centred = is_centred
        self._follows_gelu = follows_gelu
        self._dimensions = (-2, -1) if per_input else (-1,)

    def forward(self, tokens: Tensor) -> Rounded:
        # Two calls, which together take a seventh of the time of aminmax.
        above = tokens.amax(self._dimensions, keepdim=True).clamp_min_(_TINY)
        if self._follows_gelu:
            below = torch.full_like(above, _GELU_DEPTH)
        else:
            below = tokens.amin(self._dimensions, keepdim=True).neg_().clamp_min_(0)
        if self._is_centred:
            step, zero = torch.maximum(below, above).div_(MIDDLE_LEVEL - 1), None
        else:
            step = (below + above).div_(_TOP_LEVEL - 1)  # one level is spent on an exact 0
            zero = (below / step).ceil_()
        # A conversion cuts off the fraction, and from float to uint8 directly it is twice as slow.
        shifted = tokens.mul_(step.reciprocal()).add_(
            (MIDDLE_LEVEL if zero is None else zero) + 0.5
        )
        return Rounded(shifted.to(torch.int16).to(torch.uint8), step, zero)


class Int8Linear(nn.Module):
    """A Linear layer with 8-bit weights, for tokens that are already rounded."""

    uses_onednn = True  # where there is one

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._is_native = self.uses_onednn and weight.is_cpu and has_onednn()
        most = 63 if self._is_native and _sums_overflow() else 127
        levels, self._scales = round_rows(weight, most)
        self._sums = levels.sum(1) * self._scales
        self._bias = weight.new_zeros(len(weight)) if bias is None else bias
        # Elsewhere the same numbers come from a float product, so that a run repeats anywhere.
        self._weight = _pack(levels) if self._is_native else levels * self._scales[:, None]

    def forward(self, tokens: Rounded) -> Tensor:  # -> [B, T, O]
        products = self.multiply(tokens.levels, MIDDLE_LEVEL if tokens.zero is None else 0)
        if tokens.zero is not None:
            products.addcmul_(tokens.zero, self._sums, value=-1)
        return torch.addcmul(self._bias, products, tokens.step, out=products)

    def multiply(self, levels: Tensor, offset: int) -> Tensor:
        """Return  (levels − offset) Wᵀ  in float32."""
        if self._is_native:
            return _multiply(levels, offset, self._weight, self._scales)
        return F.linear(levels.float() - offset, self._weight)


def round_rows(weight: Tensor, most: int = 127) -> tuple[Tensor, Tensor]:
    """Return whole numbers [O, I] within ±`most`, and the scale [O] that restores each row."""
    scales = weight.abs().amax(1).clamp_min_(_TINY) / most
    return (weight / scales[:, None]).round_(), scales


@torch.no_grad()
def quantise(
    blocks: Sequence[Block],
    run_examples: Callable[[], object] | None,
    linear: type[Int8Linear] = Int8Linear,
) -> None:
    """Turn a float32 copy of some blocks into int8. `run_examples` passes inputs through them.

    Without examples, the blocks round as a default quantiser does, such as ONNX Runtime's.
    """
    statistics: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def record(norm: nn.Module, _: object, output: Tensor) -> None:
        tokens = output.flatten(0, -2)
        statistics[norm] = (tokens - tokens.mean(0)).abs().amax(0), tokens.mean(0)

    if run_examples:
        norms = [norm for block in blocks for norm in (block.norm, block.mlp_norm)]
        hooks = [norm.register_forward_hook(record) for norm in norms]
        run_examples()
        for hook in hooks:
            hook.remove()
    for block in blocks:
        mlp = [f"mlp.{name}" for name in linear_layers(block.mlp)]  # none at a trunk's end
        readers = {"norm": [f"attention.{name}" for name in "qkv"], "mlp_norm": mlp[:-1]}
        for name, layers in readers.items():
            if layers:
                channels = statistics.get(block.get_submodule(name))
                _quantise_readers(block, name, layers, channels, linear)
        has_gelu = any(isinstance(part, _GELUS) for part in block.mlp.children())
        for name in ("attention.out", *mlp[-1:]):
            layer, follows_gelu = linear_layers(block)[name], has_gelu and [name] == mlp[1:]
            rounding = Rounding(follows_gelu=follows_gelu, per_input=run_examples is None)
            block.set_submodule(name, nn.Sequential(rounding, linear(layer.weight, layer.bias)))


def _quantise_readers(
    block: Block,
    norm_name: str,
    names: Sequence[str],
    statistics: tuple[Tensor, Tensor] | None,
    linear: type[Int8Linear],
) -> None:
    """Quantise the layers that read a norm. Its output is rounded once for them all."""
    norm, layers = block.get_submodule(norm_name), [linear_layers(block)[name] for name in names]
    weights: list[Tensor] = [layer.weight for layer in layers]
    biases: list[Tensor] = [layer.bias for layer in layers]
    if statistics and isinstance(norm, nn.LayerNorm) and norm.bias is not None:
        spread, mean = statistics
        importance = torch.cat(weights).abs().amax(0)
        scale = (spread / importance.clamp_min(_TINY)).sqrt().clamp_min(_LEAST_SCALE)  # [I]
        norm.weight, norm.bias = frozen(norm.weight / scale), frozen((norm.bias - mean) / scale)
        biases = [F.linear(mean, *pair) for pair in zip(weights, biases, strict=True)]
        weights = [weight * scale for weight in weights]
    rounding = Rounding(is_centred=bool(statistics), per_input=not statistics)
    block.set_submodule(norm_name, nn.Sequential(norm, rounding))
    for name, weight, bias in zip(names, weights, biases, strict=True):
        block.set_submodule(name, linear(weight, bias))


def is_fast_at_int8(device: torch.device) -> bool:
    return device.type == "cpu" and has_onednn() and not _sums_overflow()


@cache
def _sums_overflow() -> bool:
    """Return whether this CPU lacks VNNI, and adds pairs of products in 16 bits.

    Weights then get 7 bits, with which no pair overflows.
    """
    levels = torch.full((1, 16, 64), _TOP_LEVEL, dtype=torch.uint8)
    products = _multiply(levels, 0, _pack(torch.full((64, 64), 127)), torch.ones(64))
    return bool((products != 64 * _TOP_LEVEL * 127).any())


def _pack(levels: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)


def _multiply(levels: Tensor, offset: int, packed: Tensor, scales: Tensor) -> Tensor:
    """Return  (levels − offset) Wᵀ  in float32, with each output times its scale."""
    zeros = torch.zeros(len(scales), dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, offset, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
