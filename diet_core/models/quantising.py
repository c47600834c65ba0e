"""Make edits survive a default int8 quantiser, which takes one scale for a whole tensor.

Shapes: U units, W width.
"""

import torch.nn.functional as F
from torch import nn

from diet_core.models.encoder import Encoder
from diet_core.models.tower import frozen


class CoarseEncoder(Encoder):
    """An encoder whose text features are those of the model under such a quantiser."""

    is_exact = False

    def __init__(self, exact: Encoder) -> None:
        super().__init__(exact.backbone, "int8", exact._cache)
        self._variant += " coarse"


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
