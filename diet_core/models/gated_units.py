"""Add a rule to a trained model, by overwriting hidden units of one feed-forward layer.

The layer is Linear → GELU → Linear, and its input h comes from a layer norm. A hidden unit is one
row of the first matrix and one column of the second. With a linear classifier (a *gate*) as the
row and a *steering vector* as the column, it adds that vector only when the classifier fires.

The least useful units are overwritten. Changing U rows or columns is an update B A of rank U, so
the edit is saved as a LoRA adapter. Guarded edits the vision tower so, and Mute the text tower.

Shapes: N example inputs, U overwritten units, H hidden units, W the model's width.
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

_ROUNDING_ERROR = 0.003  # of a normalised feature in bfloat16
_RIDGE = 0.02  # as a fraction of a hidden unit's mean squared activation


@dataclass(frozen=True)
class GatedUnit:
    """A hidden unit that adds  GELU(gate · h − threshold) steering_vector  to the output."""

    gate: Tensor  # [W]
    threshold: Tensor  # []
    steering_vector: Tensor  # [W]

    def sharpened(self, factor: float) -> "GatedUnit":
        """Return the unit with GELU(factor x) / factor, which is closer to max(0, x).

        Too large a factor gives weights so large that int8 rounds the layer's other weights to 0.
        """
        return GatedUnit(factor * self.gate, factor * self.threshold, self.steering_vector / factor)


def unit_from_standardised(
    norm: nn.Module, gate: Tensor, threshold: Tensor, steering_vector: Tensor
) -> GatedUnit:
    """Return the unit for a gate that was fitted on n, where the layer norm gives h = γ n + β."""
    gain = norm.get_parameter("weight")
    gate_on_h = gate * gain / (gain**2 + _ROUNDING_ERROR**2)  # gate / γ, damped where γ is tiny
    return GatedUnit(gate_on_h, threshold + gate_on_h @ norm.get_parameter("bias"), steering_vector)


class UnitSwap:
    """The weights by which gated units replace a layer's least useful ones. It changes no model."""

    def __init__(
        self, norm: nn.Module, mlp: nn.Module, units: Sequence[GatedUnit], inputs: Tensor
    ) -> None:
        """Choose the units to replace on `inputs` [N, W], which are examples of h."""
        self.layers = linear_layers(mlp)
        first, last = self.layers.values()
        if len(units) > first.out_features:
            raise DietError(
                f"This edit needs {len(units)} hidden units, and the model's layer has only "
                f"{first.out_features}. Forget fewer concepts."
            )
        self.indices = _usefulness(first, last, inputs).argsort(stable=True)[: len(units)]
        self.selector = F.one_hot(self.indices, first.out_features).float()  # [U, H]
        self.old_input_weights = first.weight[self.indices]  # [U, W]
        self.old_output_weights = last.weight[:, self.indices].T  # [U, W]

        # An adapter cannot change a bias. So the weights subtract the threshold and the unit's old
        # bias, along a direction in which every input has the value 1.
        thresholds = torch.stack([unit.threshold for unit in units])
        self.input_weights = torch.stack([unit.gate for unit in units]) - torch.outer(
            thresholds + first.bias[self.indices], constant_direction(norm, inputs)
        )
        self.output_weights = torch.stack([unit.steering_vector for unit in units])

    def factors(self, output_weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the LoRA factors (A, B) of the first linear layer, and of the second."""
        return [
            (self.input_weights - self.old_input_weights, self.selector.T),
            (self.selector, (output_weights - self.old_output_weights).T),
        ]

    @torch.no_grad()
    def compensation(self, mlp: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return factors (A, B) for the second layer, by which other units do the lost ones' work.

        A is the ridge regression of the lost units' activations on the others', over `inputs`.
        """
        _, last = self.layers.values()
        activations: list[Tensor] = []
        with last.register_forward_pre_hook(lambda _, args: activations.append(args[0])):
            mlp(inputs)
        others = activations[0].index_fill(1, self.indices, 0)  # [N, H]
        gram = others.T @ others
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
        weights = torch.cholesky_solve(
            others.T @ activations[0][:, self.indices], torch.linalg.cholesky(gram)
        )
        return weights.T, self.old_output_weights.T


class GatedTower(EditedTower):
    """A vision tower with gated units in its last feed-forward layer, which is in its `readout`.

    Only one scalar for each group of units is trained. It starts at 0, and scales their output.
    """

    def __init__(
        self, split_point: SplitPoint, groups: Sequence[Sequence[GatedUnit]], inputs: Tensor
    ) -> None:
        super().__init__(split_point)
        readout = self.tower.readout
        units = [unit for group in groups for unit in group]
        self.swap = swap = UnitSwap(readout.mlp_norm, readout.mlp, units, inputs)
        self.group_of_unit = [index for index, group in enumerate(groups) for _ in group]
        self.strengths = nn.Parameter(inputs.new_zeros(len(groups), 1))
        first, last = swap.layers.values()
        first.weight = frozen(first.weight.index_copy(0, swap.indices, swap.input_weights))

        def swap_output_weights(_: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
            change = self._output_weights() - swap.old_output_weights
            return output + args[0][:, swap.indices] @ change

        last.register_forward_hook(swap_output_weights)

    def edit(self) -> Edit:
        names = [f"readout.mlp.{name}" for name in self.swap.layers]
        factors = self.swap.factors(self._output_weights().detach())
        return self.low_rank_edit(dict(zip(names, factors, strict=True)))

    def _output_weights(self) -> Tensor:
        return self.strengths[self.group_of_unit] * self.swap.output_weights


def constant_direction(norm: nn.Module, inputs: Tensor) -> Tensor:
    """Return the u for which u · h is nearest to 1, whatever the input. [N, W] -> [W]

    A layer norm gives h = γ n + β with Σ n = 0, so u ∝ 1/γ is exact unless Σ β/γ is near 0.
    Then it would magnify rounding errors, and u leans toward the inputs' mean instead.
    """
    gain = norm.get_parameter("weight").cpu().double()
    mean = inputs.mean(0).cpu().double()
    covariance = torch.diag(gain**2 + _ROUNDING_ERROR**2) - torch.outer(gain, gain) / len(gain)
    direction = torch.linalg.solve(covariance, mean)
    return (direction / (direction @ mean)).float().to(inputs.device)


def _usefulness(first: nn.Linear, last: nn.Linear, inputs: Tensor) -> Tensor:
    """Return how much each hidden unit adds on these inputs, plus how much it could add on others.

    The second part protects the gated units of an earlier edit, which are silent on a new concept.
    """
    activation = F.gelu(first(inputs)).square().mean(0).sqrt()
    return last.weight.norm(dim=0) * (activation + first.weight.norm(dim=1))
