"""Hidden units of the readout's feed-forward layer, taken over for a new purpose.

Shapes: N pictures, U units, W width.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.backbones.editing import Cut, EditedTower
from diet_core.backbones.tower import frozen
from diet_core.errors import DietError
from diet_core.runs.record import Edit

_SHARPNESS = 20  # on so steep an input, every kind of GELU is a ReLU
_ROUNDING = 0.003  # of a normalised feature in bfloat16


@dataclass(frozen=True)
class Unit:
    """It adds  max(0, gate · h − threshold) push  to the layer's output, for the input h."""

    gate: Tensor  # [W]
    threshold: Tensor  # []
    push: Tensor  # [W]


class GatedTower(EditedTower):
    """The units replace the least useful ones. Only their strengths train, starting from 0."""

    def __init__(self, cut: Cut, units: list[Unit], inputs: Tensor) -> None:
        """`inputs` [N, W] are examples of h."""
        super().__init__(cut)
        readout = self.tower.readout
        layers = {n: m for n, m in readout.mlp.named_modules() if isinstance(m, nn.Linear)}
        self.layer_names = [f"readout.mlp.{name}" for name in layers]
        first, last = layers.values()
        if len(units) > first.out_features:
            raise DietError(f"This model's readout has room for {first.out_features} concepts.")
        self.places = _usefulness(first, last, inputs).argsort(stable=True)[: len(units)]
        self.old_reads, self.old_writes = first.weight[self.places], last.weight[:, self.places].T

        # An adapter cannot change a bias, so the threshold is read from the input as well.
        offsets = _SHARPNESS * torch.stack([unit.threshold for unit in units])
        self.reads = _SHARPNESS * torch.stack([unit.gate for unit in units]) - torch.outer(
            offsets + first.bias[self.places], constant_reader(readout.mlp_norm, inputs)
        )
        self.pushes = torch.stack([unit.push for unit in units]) / _SHARPNESS
        self.strengths = nn.Parameter(self.pushes.new_zeros(len(units), 1))
        first.weight = frozen(first.weight.index_copy(0, self.places, self.reads))
        last.register_forward_hook(
            lambda _, hidden, output: output + hidden[0][:, self.places] @ self._new_writing()
        )

    def edit(self) -> Edit:
        """Replacing U rows of one matrix and U columns of the other are changes of rank U."""
        first, last = self.layer_names
        width = len(self.tower.get_parameter(f"{first}.weight"))
        chosen = F.one_hot(self.places, width).float()  # [U, hidden units]
        return self.low_rank_edit(
            {
                first: (self.reads - self.old_reads, chosen.T),
                last: (chosen, self._new_writing().detach().T),
            }
        )

    def _new_writing(self) -> Tensor:
        return self.strengths * self.pushes - self.old_writes


def constant_reader(norm: nn.Module, inputs: Tensor) -> Tensor:
    """The u for which u · h is nearest to 1, whatever the picture. [N, W] -> [W]

    A layer norm gives h = γ n + β with Σ n = 0, so u ∝ 1/γ is exact unless Σ β/γ is near 0.
    Then it would magnify rounding, and u leans toward the inputs' mean instead.
    """
    gain, mean = norm.get_parameter("weight").cpu().double(), inputs.mean(0).cpu().double()
    spread = torch.diag(gain**2 + _ROUNDING**2) - torch.outer(gain, gain) / len(gain)
    reader = torch.linalg.solve(spread, mean)
    return (reader / (reader @ mean)).float().to(inputs.device)


def _usefulness(first: nn.Linear, last: nn.Linear, inputs: Tensor) -> Tensor:
    """What each unit writes on these inputs, and could write on others.

    The second part protects the units of an earlier run, which are silent on a new concept.
    """
    activity = F.gelu(first(inputs)).square().mean(0).sqrt()
    return last.weight.norm(dim=0) * (activity + first.weight.norm(dim=1))
