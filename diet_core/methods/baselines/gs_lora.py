"""GS-LoRA: bounded gradient ascent on LoRA adapters, with a group-sparsity penalty.

    L = 0.3 max(0, 100 − CE_f) + CE_r + 0.1 Σ_blocks √(‖A‖² + ‖B‖²)

CE_f is the zero-shot cross-entropy on a few images of the concept to forget, and CE_r that on
images of the classes to keep (the *retain* classes). A and B are a block's LoRA factors. The
penalty starts after a fifth of the steps, and drives the adapters of whole blocks to zero.

The "original" recipe follows Zhao et al., "Continual Forgetting for Pre-trained Vision Models",
with the adapters on the feed-forward layers. The "released" recipe follows the DIET paper's code.
That puts them on q, k and v, so its penalty, which looks for them on the feed-forward layers, is
always zero. It also takes the logarithm of the logit scale, and 16 images of each retain class.

The released recipe is the default. At the model's own logit scale, CE_f is as small as 1e-6 if no
other class resembles the concept, and the penalty undoes the ascent before it starts.
"""

import math

import torch
from torch import Tensor

from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.baselines.ascent import (
    AS_PUBLISHED,
    Recipe,
    RecipeHyperparameters,
    recipe_setting,
)
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import lora_rank
from diet_core.records.settings import Settings

_LORA_ALPHA = 4
_FORGET_LOSS_BOUND = 100
_FORGET_WEIGHT = 0.3
_SPARSITY_WEIGHT = 0.1
_SHARE_BEFORE_SPARSITY = 0.2
_RELEASED_RETAIN_PER_CLASS = 16


class GsLoraHyperparameters(RecipeHyperparameters):
    """The recipe, and the size of the adapters."""

    recipe: Recipe = recipe_setting("released")
    rank: int = lora_rank(2)


@register_method(
    "gs-lora",
    title="GS-LoRA",
    summary="Trains small adapters to misclassify the concept, up to a bound, and to get the "
    "kept classes right.",
    hyperparameters=GsLoraHyperparameters,
    learning_rate=8e-3,
    braked_learning_rate=8e-3,
    all_blocks_learning_rate=2e-3,
    family_rates={"clip": (4e-3, 4e-3)},
    all_blocks_defaults=AS_PUBLISHED,
    epochs=20,
    brake=True,
    needs_retain_images=True,
)
class GsLora(Method):
    """Bounded gradient ascent on LoRA adapters. Only the original recipe has the penalty."""

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        config: GsLoraHyperparameters = inputs.hyperparameters
        self.has_penalty = not config.is_released
        self.model = inputs.lora_tower(
            rank=config.rank,
            alpha=_LORA_ALPHA,
            target="qkv" if config.is_released else "mlp",
            use_rslora=config.is_released,
        )
        model_scale = inputs.split_point.backbone.logit_scale
        self.logit_scale = math.log(model_scale) if config.is_released else model_scale
        steps = inputs.settings.epochs * math.ceil(len(inputs.shots) / BATCH_SIZE)
        self.steps_to_sparsity = round(_SHARE_BEFORE_SPARSITY * steps)

    @staticmethod
    def retain_per_class(settings: Settings) -> int:
        # Unless every block is adapted, it gets the same retain images as the other methods.
        if settings.recipe == "released" and settings.depth == "all":
            return _RELEASED_RETAIN_PER_CLASS
        return Method.retain_per_class(settings)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch], self.logit_scale)
        terms = {"forget": forget}
        loss = _FORGET_WEIGHT * torch.relu(_FORGET_LOSS_BOUND - forget)
        if self.has_penalty:
            terms["sparsity"] = self.group_norms().sum()
            if self.steps_to_sparsity <= 0:
                loss = loss + _SPARSITY_WEIGHT * terms["sparsity"]
        if isinstance(self.inputs, RetainInputs):
            terms["retain"] = self.inputs.retain_loss(self.model, self.logit_scale)
            loss = loss + terms["retain"]
        return Objective(loss, terms)

    def update(self, objective: Objective, optimizer: torch.optim.Optimizer) -> None:
        super().update(objective, optimizer)
        self.steps_to_sparsity -= 1

    def group_norms(self) -> Tensor:
        """Return the norm of each block's adapters. The pooling head (`readout`) counts as one."""
        norms = []
        for block in (*self.model.tower.blocks, self.model.tower.readout):
            factors = [factor.flatten() for factor in block.parameters() if factor.requires_grad]
            norms.append(torch.cat(factors).norm())
        return torch.stack(norms)


@register_method(
    "gs-lora-star",
    title="GS-LoRA*",
    summary="GS-LoRA's training to misclassify the concept, without pictures of the kept classes.",
    hyperparameters=GsLoraHyperparameters,
    learning_rate=2e-3,
    braked_learning_rate=4e-3,
    all_blocks_learning_rate=2e-3,
    family_rates={"clip": (1e-3, 2e-3)},
    all_blocks_defaults=AS_PUBLISHED,
    epochs=20,
    brake=True,
)
class GsLoraStar(GsLora):
    """GS-LoRA without CE_r, as it is given no retain images."""
