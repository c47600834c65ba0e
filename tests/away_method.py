"""A plug-in for the tests, which owes nothing to DIET."""

from diet_core import register_method
from diet_core.plugins import (
    Hyperparameters,
    Method,
    MethodInputs,
    Objective,
    Tensor,
    hyperparameter,
)


class AwayHyperparameters(Hyperparameters):
    """Each of these becomes a setting, a flag such as --gap, and a control on the page."""

    gap: float = hyperparameter(
        0.02, "How far the concept's cosine should fall below the best kept name's.", ge=0, le=1
    )
    anchor: float = hyperparameter(
        10.0, "Weight of holding the kept names' cosines where they were.", ge=0, le=100
    )


@register_method(
    "away", title="Away", hyperparameters=AwayHyperparameters, learning_rate=3e-3, epochs=20
)
class Away(Method):
    """Lowers the concept's cosine to below the best kept name's, and holds the others."""

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.model = inputs.lora_tower(rank=4, alpha=4)
        # New adapters change nothing, so these are the untouched model's cosines.
        self.cosines_before = inputs.cosines(self.model.eval()(inputs.shots)).detach()

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        config: AwayHyperparameters = self.inputs.hyperparameters
        concepts = self.inputs.num_concepts
        cosines = self.inputs.cosines(embeddings)  # [batch, concepts + kept names]

        margin = cosines[:, :concepts].amax(-1) - cosines[:, concepts:].amax(-1)
        forget = (margin + config.gap).relu().mean()
        drift = (cosines - self.cosines_before[batch])[:, concepts:].square().mean()
        return Objective(forget + config.anchor * drift, {"margin": forget, "drift": drift})
