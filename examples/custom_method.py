"""A method of your own, in one file: DIET, with a radius in the Poincaré ball that is learnt.

diet bench --plugin examples/custom_method.py --methods diet,learnt-radius --out radius-bench
"""

import torch
import torch.nn.functional as F

from diet_core import register_method
from diet_core.plugins import (
    Diet,
    DietHyperparameters,
    DietLoss,
    MethodInputs,
    Objective,
    Tensor,
    hyperparameter,
)


class RadiusHyperparameters(DietHyperparameters):
    """DIET's settings and one more. Each becomes a flag, and a control on the page."""

    pace: float = hyperparameter(
        20.0, "How much faster than the adapters the radius learns. 0 gives DIET.", ge=0, le=100
    )


class RadiusLoss(DietLoss):
    """DIET's loss, with every shot at one radius that starts from DIET's own."""

    def __init__(self, prototypes: Tensor, config: RadiusHyperparameters) -> None:
        super().__init__(prototypes, config)
        self.pace = config.pace
        # The training loop finds every nn.Parameter that the loss depends on, and trains it.
        self.growth = torch.nn.Parameter(prototypes.new_zeros(()))

    @property
    def radius(self) -> Tensor:
        return torch.tanh(self.config.clip_radius * torch.exp(self.pace * self.growth))

    def into_ball(self, embeddings: Tensor) -> Tensor:
        return self.radius * F.normalize(embeddings, dim=-1)


# A subclass of Diet has DIET's learning rates, epochs and brake, unless it gives its own here.
@register_method("learnt-radius", title="Learnt radius", hyperparameters=RadiusHyperparameters)
class LearntRadius(Diet):
    """DIET, with a radius in the Poincaré ball that is learnt."""

    loss: RadiusLoss

    def __init__(self, inputs: MethodInputs) -> None:
        super().__init__(inputs)
        self.loss = RadiusLoss(self.loss.prototypes, inputs.hyperparameters)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        diet = super().objective(embeddings, batch)
        # A term is plotted among the losses, even if it is not a part of the loss.
        return Objective(diet.loss, {**diet.terms, "radius": self.loss.radius}, diet.transport)
