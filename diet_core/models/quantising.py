"""Make edits survive a default int8 quantiser, which takes one scale for a whole tensor.

Shapes: U units, W width.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from diet_core.models.encoder import Encoder
from diet_core.models.tower import frozen

_LEVELS = 255


class Int8Encoder(Encoder):
    """An encoder whose text features are those of the model under dynamic quantisation."""

    is_exact = False

    def __init__(self, exact: Encoder) -> None:
        super().__init__(exact.backbone, exact.dtype, exact._cache)
        self.cache_key += " int8"

    def _trunk(self, token_ids: list[Tensor]) -> Tensor:
        with _RoundingInputs():
            return super()._trunk(token_ids)


class _RoundingInputs(TorchFunctionMode):
    """Round each prompt's input to a linear layer. Rounding the weights changes far less."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is F.linear:
            rows = args[0].flatten(1)
            low, high = rows.aminmax(dim=1, keepdim=True)
            step = (high.clamp_min(0) - low.clamp_max(0)) / _LEVELS
            args = (((rows / step).round() * step).nan_to_num().view_as(args[0]), *args[1:])
        return func(*args, **(kwargs or {}))


def move_thresholds_into_bias(norm: nn.Module, layer: nn.Linear, untouched: nn.Linear) -> None:
    """Shrink a layer's outsized rows, without changing what it computes on the norm's output.

    An adapter cannot change a bias, so a gated unit stores its threshold as large weights along
    1/γ, which would coarsen the quantiser's scale. The norm's output is h = γ n + β with Σ n = 0,
    so that part of a row gives a constant, and can move into the bias.
    """
    # Apple's GPU has no float64.
    tensors = (norm.get_parameter("weight"), norm.get_parameter("bias"), layer.weight, layer.bias)
    gain, shift, weight, bias = (tensor.cpu().double() for tensor in tensors)
    is_outsized = weight.abs().amax(1) > untouched.weight.abs().max().cpu()  # [U]
    if is_outsized.any() and gain.all():
        constant = F.normalize(1 / gain, dim=0)  # [W]
        amounts = is_outsized * (weight @ constant)
        layer.weight = frozen((weight - amounts.outer(constant)).to(layer.weight))
        layer.bias = frozen((bias + amounts * (constant @ shift)).to(layer.bias))
