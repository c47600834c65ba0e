"""GS-LoRA: Zhao et al., "Continual Forgetting for Pre-trained Vision Models".

That paper has its adapters on the feed-forward layers. DIET's released code puts them on q, k and
v, so its penalty, which looks for them on the feed-forward layers, is always zero. It also takes
the logit scale's parameter without its exponential, and has 16 retain images of each class.

The release's version is the default at every depth. At the model's own logit scale, CE_f of a
concept without look-alikes is as small as 1e-6, and the penalty undoes the ascent before it starts.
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
_BOUND = 100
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
    summary="Bounded ascent on small adapters, while retain pictures hold the other classes.",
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
    """Bounded ascent with a group-sparsity penalty, which starts after a fifth of the steps.

    L = 0.3 max(0, 100 − CE_f) + 0.1 Σ_blocks √(‖A‖² + ‖B‖²) + CE_r

    The released recipe has no penalty.
    """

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
        own_scale = inputs.split_point.backbone.logit_scale
        self.logit_scale = math.log(own_scale) if config.is_released else own_scale
        steps = inputs.settings.epochs * math.ceil(len(inputs.shots) / BATCH_SIZE)
        self.steps_to_sparsity = round(_SHARE_BEFORE_SPARSITY * steps)

    @staticmethod
    def retain_per_class(settings: Settings) -> int:
        # At other depths it gets the same retain images as its rivals.
        if settings.recipe == "released" and settings.depth == "all":
            return _RELEASED_RETAIN_PER_CLASS
        return Method.retain_per_class(settings)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch], self.logit_scale)
        terms = {"forget": forget}
        loss = _FORGET_WEIGHT * torch.relu(_BOUND - forget)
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
        """Return the norm of each block's adapters, the readout's included."""
        norms = []
        for block in (*self.model.tower.blocks, self.model.tower.readout):
            factors = [each.flatten() for each in block.parameters() if each.requires_grad]
            norms.append(torch.cat(factors).norm())
        return torch.stack(norms)


@register_method(
    "gs-lora-star",
    title="GS-LoRA*",
    summary="GS-LoRA without retain pictures.",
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
