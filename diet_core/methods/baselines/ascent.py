"""The versions of the two LoRA baselines. docs/methods.md has a table of their differences.

Gradient ascent on the concept's cross-entropy CE_f.
"""

import math
from typing import Any, Literal

from torch import Tensor

from diet_core.methods.base import Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import Hyperparameters, hyperparameter, lora_rank

Recipe = Literal["original", "released"]

# What DIET's authors ran for their Table 1, which is on every block.
AS_PUBLISHED = {"recipe": "released", "brake": False}


_LORA_ALPHA = 4


def recipe_setting(default: Recipe) -> Any:
    """Declare the recipe, with a method's own default."""
    return hyperparameter(
        default, "GA (LoRA) and GS-LoRA as first described, or as DIET's released code runs them."
    )


class RecipeHyperparameters(Hyperparameters):
    """Which version of the method runs."""

    recipe: Recipe = recipe_setting("original")

    @property
    def is_released(self) -> bool:
        return self.recipe == "released"


class AscentHyperparameters(RecipeHyperparameters):
    """The recipe, and the size of the adapters."""

    rank: int = lora_rank(4)


@register_method(
    "ga",
    title="GA (LoRA)",
    summary="Gradient ascent: adapters make the concept's name as wrong as they can.",
    hyperparameters=AscentHyperparameters,
    learning_rate=2e-3,
    braked_learning_rate=6e-3,
    all_blocks_learning_rate=2e-4,
    family_rates={"clip": (1e-3, 1.5e-3)},
    all_blocks_defaults=AS_PUBLISHED,
    epochs=30,
    brake=True,
)
class GradientAscent(Method):
    """Gradient ascent on LoRA adapters of q, k and v:  L = −CE_f.

    DIET's released code scales the adapters by α/√r in place of α/r, and keeps the rate constant.
    """

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        config: AscentHyperparameters = inputs.hyperparameters
        self.model = inputs.lora_tower(
            rank=config.rank, alpha=_LORA_ALPHA, use_rslora=config.is_released
        )
        self.has_constant_rate = config.is_released

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch])
        return Objective(-forget, {"forget": forget})


@register_method(
    "ga-weights",
    title="GA (weights)",
    summary="Gradient ascent on the weights, while retain pictures hold the other classes.",
    learning_rate=1e-4,
    braked_learning_rate=1e-4,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (5e-5, 5e-5)},
    needs_retain_images=True,
)
class GradientAscentOnWeights(Method):
    """Gradient ascent on the weights, held back by retain images:  L = CE_r − CE_f.

    CE_f takes the logarithm of the logit scale, as in GS-LoRA. At the model's own scale, CE_r
    drowns its gradient wherever the concept has no look-alike.
    """

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()
        self.forget_scale = math.log(inputs.split_point.backbone.logit_scale)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch], self.forget_scale)
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain - forget, {"forget": forget, "retain": retain})
