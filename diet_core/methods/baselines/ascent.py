"""Gradient ascent (GA): forget a concept by maximising the classification loss on its images.

CE_f is the zero-shot cross-entropy on a few images of the concept to forget. CE_r is that on
images of the classes to keep (the *retain* classes). GA (LoRA) trains adapters on −CE_f, and
GA (weights) trains the vision tower's own weights on CE_r − CE_f.

GA (LoRA) and GS-LoRA come in two versions, or *recipes*: as first described, and as the released
code of the DIET paper runs them. docs/methods.md has a table of the differences.
"""

import math
from typing import Any, Literal

from torch import Tensor

from diet_core.methods.base import Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import Hyperparameters, hyperparameter, lora_rank

Recipe = Literal["original", "released"]

# What DIET's authors ran for their Table 1, where every block is adapted.
AS_PUBLISHED = {"recipe": "released", "brake": False}
_LORA_ALPHA = 4


def recipe_setting(default: Recipe) -> Any:
    """Declare the `recipe` hyperparameter, whose default differs between the methods."""
    return hyperparameter(
        default,
        "Run the method as first described ('original'), or as DIET's authors ran it ('released').",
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
    summary="Gradient ascent, the simplest method, trains the model to misname the pictures.",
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
    summary="Trains the weights to misclassify the concept, and to get the kept classes right.",
    learning_rate=1e-4,
    braked_learning_rate=1e-4,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (5e-5, 5e-5)},
    needs_retain_images=True,
)
class GradientAscentOnWeights(Method):
    """Gradient ascent on the weights, held back by retain images:  L = CE_r − CE_f.

    CE_f multiplies the cosines by the logarithm of the logit scale, as in GS-LoRA. At the model's
    own scale, CE_r drowns its gradient wherever no other class resembles the concept.
    """

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()
        self.forget_scale = math.log(inputs.split_point.backbone.logit_scale)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch], self.forget_scale)
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain - forget, {"forget": forget, "retain": retain})
