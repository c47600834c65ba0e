"""Mute's gates: linear discriminants between a name's prompts and all the taxonomy's.

Shapes: P prompts, V the taxonomy's prompts, W width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import second_moment

# Chosen on the tuning concepts.
_OPENS_AT = 0.52  # from the mean of all names (0) to the name's own prompts (1)
_RIDGE = 0.5  # of the mean eigenvalue
_NEAREST = 30  # prompts, which get a weight of their own
_NEAREST_WEIGHT = 0.5
_TEMPLATES_WEIGHT = 0.3
_SPARED_WEIGHT = 3.0
_MARGIN = 0.1  # that the name's own prompts, and the spared ones, keep from the threshold
_REFITS = 3


@dataclass(frozen=True)
class Gate:
    """A linear function of the layer's input h, which opens above `threshold`."""

    direction: Tensor  # [W]
    origin: Tensor  # [W], the mean of all names
    threshold: float

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return (inputs - self.origin) @ self.direction


class Discriminator:
    """A fitter of gates that tell a name's prompts from all the taxonomy's."""

    def __init__(self, background: Tensor) -> None:  # [V, W]
        self.origin = background.mean(0)
        self.background = background - self.origin
        self.scatter = self.background.T @ self.background

    def fit(self, own: Tensor, same: Sequence[int], spared: Tensor) -> Gate:
        """Return the w of least  wᵀ S w  for which the name's mean prompt gives 1.

        S sums the second moments of what has to give 0: all the background but its rows `same`,
        the nearest rows again, the templates' differences, and `spared` rows that came too close.
        """
        target = own.mean(0) - self.origin
        likeness = F.normalize(self.background, dim=-1) @ target
        likeness[list(same)] = -torch.inf
        left_out = self.background[list(same)]
        moment = (self.scatter - left_out.T @ left_out) / len(self.background)
        moment.diagonal().add_(_RIDGE * moment.diagonal().mean())
        moment += _NEAREST_WEIGHT * second_moment(self.background[likeness.topk(_NEAREST).indices])
        moment += _TEMPLATES_WEIGHT * second_moment(own - own.mean(0))
        for _ in range(_REFITS):
            direction = torch.linalg.solve(moment, target)
            direction /= direction @ target
            lowest = float(((own - self.origin) @ direction).min())
            gate = Gate(direction, self.origin, min(_OPENS_AT, max(lowest - _MARGIN, _MARGIN)))
            too_close = spared[gate(spared) > gate.threshold - _MARGIN] - self.origin
            if not len(too_close):
                break
            moment += _SPARED_WEIGHT * second_moment(too_close)
        return gate
