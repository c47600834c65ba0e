"""Hidden units of a feed-forward layer, taken over for a new purpose.

Shapes: N images, U units, W width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.tower import frozen, linear_layers
from diet_core.records.edit import Edit
from diet_core.utils.errors import DietError

_ROUNDING = 0.003  # of a normalised feature in bfloat16
_RIDGE = 0.02  # of a hidden unit's mean squared activity


@dataclass(frozen=True)
class GatedUnit:
    """A hidden unit that adds  GELU(gate · h − threshold) push  for the layer's input h."""

    gate: Tensor  # [W]
    threshold: Tensor  # []
    push: Tensor  # [W]

    def sharpened(self, factor: float) -> "GatedUnit":
        """Return the same unit on a steeper input, where GELU is closer to max(0, ·).

        Too steep a unit has weights so large that int8 rounds the layer's others away.
        """
        return GatedUnit(factor * self.gate, factor * self.threshold, self.push / factor)


def unit_reading_standardised(
    norm: nn.Module, gate: Tensor, threshold: Tensor, push: Tensor
) -> GatedUnit:
    """Return the unit whose gate is meant for n, where the layer norm gives h = γ n + β."""
    gain = norm.get_parameter("weight")
    on_input = gate * gain / (gain**2 + _ROUNDING**2)
    return GatedUnit(on_input, threshold + on_input @ norm.get_parameter("bias"), push)


class UnitSwap:
    """A feed-forward layer's least useful hidden units, and the gated ones that replace them."""

    def __init__(
        self, norm: nn.Module, mlp: nn.Module, units: Sequence[GatedUnit], inputs: Tensor
    ) -> None:
        """Choose the units to replace on `inputs` [N, W], which are examples of h."""
        self.layers = linear_layers(mlp)
        first, last = self.layers.values()
        if len(units) > first.out_features:
            raise DietError(
                f"That takes {len(units)} hidden units, and this model has {first.out_features}."
            )
        self.indices = _usefulness(first, last, inputs).argsort(stable=True)[: len(units)]
        self.chosen = F.one_hot(self.indices, first.out_features).float()  # [U, hidden units]
        self.old_reads = first.weight[self.indices]
        self.old_writes = last.weight[:, self.indices].T

        # An adapter cannot change a bias, so the threshold is read from the input as well.
        offsets = torch.stack([unit.threshold for unit in units])
        self.reads = torch.stack([unit.gate for unit in units]) - torch.outer(
            offsets + first.bias[self.indices], constant_reader(norm, inputs)
        )
        self.writes = torch.stack([unit.push for unit in units])

    def factors(self, writes: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return both layers' (A, B): replacing U rows or U columns of a matrix has rank U."""
        return [
            (self.reads - self.old_reads, self.chosen.T),
            (self.chosen, (writes - self.old_writes).T),
        ]

    @torch.no_grad()
    def stand_ins(self, mlp: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return an (A, B) for the last layer, by which other units do the lost ones' work.

        A is the regression of the lost units' activity on the others', over `inputs` [N, W].
        """
        _, last = self.layers.values()
        seen: list[Tensor] = []
        with last.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            mlp(inputs)
        others = seen[0].index_fill(1, self.indices, 0)
        normal = others.T @ others
        normal.diagonal().add_(_RIDGE * normal.diagonal().mean())
        weights = torch.cholesky_solve(
            others.T @ seen[0][:, self.indices], torch.linalg.cholesky(normal)
        )
        return weights.T, self.old_writes.T


class GatedTower(EditedTower):
    """A tower with gated units in its readout. Only each group's strength trains, from 0."""

    def __init__(
        self, split_point: SplitPoint, groups: Sequence[Sequence[GatedUnit]], inputs: Tensor
    ) -> None:
        super().__init__(split_point)
        readout = self.tower.readout
        units = [unit for group in groups for unit in group]
        self.swap = swap = UnitSwap(readout.mlp_norm, readout.mlp, units, inputs)
        self.group_of = [place for place, group in enumerate(groups) for _ in group]
        self.strengths = nn.Parameter(inputs.new_zeros(len(groups), 1))
        first, last = swap.layers.values()
        first.weight = frozen(first.weight.index_copy(0, swap.indices, swap.reads))

        def rewrite(_: nn.Module, hidden: tuple[Tensor, ...], output: Tensor) -> Tensor:
            return output + hidden[0][:, swap.indices] @ (self._writes() - swap.old_writes)

        last.register_forward_hook(rewrite)

    def edit(self) -> Edit:
        names = [f"readout.mlp.{name}" for name in self.swap.layers]
        factors = self.swap.factors(self._writes().detach())
        return self.low_rank_edit(dict(zip(names, factors, strict=True)))

    def _writes(self) -> Tensor:
        return self.strengths[self.group_of] * self.swap.writes


def constant_reader(norm: nn.Module, inputs: Tensor) -> Tensor:
    """Return the u for which u · h is nearest to 1, whatever the input. [N, W] -> [W]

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
