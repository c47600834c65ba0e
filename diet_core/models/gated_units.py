"""Hidden units of the readout's feed-forward layer, taken over for a new purpose.

Shapes: N images, U units, W width.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.errors import DietError
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.tower import frozen
from diet_core.records.edit import Edit

_SHARPNESS = 20  # on so steep an input, every kind of GELU is a ReLU
_ROUNDING = 0.003  # of a normalised feature in bfloat16


@dataclass(frozen=True)
class GatedUnit:
    """A hidden unit that adds  max(0, gate · h − threshold) push  for the layer's input h."""

    gate: Tensor  # [W]
    threshold: Tensor  # []
    push: Tensor  # [W]


class GatedTower(EditedTower):
    """A tower whose least useful hidden units are replaced by gated ones.

    Only their strengths train, starting from 0.
    """

    def __init__(self, split_point: SplitPoint, units: list[GatedUnit], inputs: Tensor) -> None:
        """Choose the units to replace on `inputs` [N, W], which are examples of h."""
        super().__init__(split_point)
        readout = self.tower.readout
        layers = {n: m for n, m in readout.mlp.named_modules() if isinstance(m, nn.Linear)}
        self.layer_names = [f"readout.mlp.{name}" for name in layers]
        first, last = layers.values()
        if len(units) > first.out_features:
            raise DietError(f"This model's readout has room for {first.out_features} concepts.")
        self.indices = _usefulness(first, last, inputs).argsort(stable=True)[: len(units)]
        self.old_reads = first.weight[self.indices]
        self.old_writes = last.weight[:, self.indices].T

        # An adapter cannot change a bias, so the threshold is read from the input as well.
        offsets = _SHARPNESS * torch.stack([unit.threshold for unit in units])
        self.reads = _SHARPNESS * torch.stack([unit.gate for unit in units]) - torch.outer(
            offsets + first.bias[self.indices], constant_reader(readout.mlp_norm, inputs)
        )
        self.pushes = torch.stack([unit.push for unit in units]) / _SHARPNESS
        self.strengths = nn.Parameter(self.pushes.new_zeros(len(units), 1))
        first.weight = frozen(first.weight.index_copy(0, self.indices, self.reads))
        last.register_forward_hook(
            lambda _, hidden, output: output + hidden[0][:, self.indices] @ self._new_writing()
        )

    def edit(self) -> Edit:
        """Return the change, in which replacing U rows or U columns of a matrix has rank U."""
        first, last = self.layer_names
        width = len(self.tower.get_parameter(f"{first}.weight"))
        chosen = F.one_hot(self.indices, width).float()  # [U, hidden units]
        return self.low_rank_edit(
            {
                first: (self.reads - self.old_reads, chosen.T),
                last: (chosen, self._new_writing().detach().T),
            }
        )

    def _new_writing(self) -> Tensor:
        return self.strengths * self.pushes - self.old_writes


def constant_reader(norm: nn.Module, inputs: Tensor) -> Tensor:
    """Return the u for which u · h is nearest to 1, whatever the image. [N, W] -> [W]

    A layer norm gives h = γ n + β with Σ n = 0, so u ∝ 1/γ is exact unless Σ β/γ is near 0.
    Then it would magnify rounding, and u leans toward the inputs' mean instead.
    """
    gain = norm.get_parameter("weight").cpu().double()
    mean = inputs.mean(0).cpu().double()
    spread = torch.diag(gain**2 + _ROUNDING**2) - torch.outer(gain, gain) / len(gain)
    reader = torch.linalg.solve(spread, mean)
    return (reader / (reader @ mean)).float().to(inputs.device)


def _usefulness(first: nn.Linear, last: nn.Linear, inputs: Tensor) -> Tensor:
    """Return how much each unit writes on these inputs, and could write on others.

    The second part protects the units of an earlier run, which are silent on a new concept.
    """
    activity = F.gelu(first(inputs)).square().mean(0).sqrt()
    return last.weight.norm(dim=0) * (activity + first.weight.norm(dim=1))
