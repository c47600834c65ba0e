"""GS-LoRA: Zhao et al., "Continual Forgetting for Pre-trained Vision Models".

The adapters sit on the feed-forward layers, as in that paper. DIET's released code looks for
them there without installing them, so its penalty is always zero.
"""

import math

import torch
from torch import Tensor

from diet_core.backbones.adapters import FEED_FORWARD, AdaptedTower
from diet_core.methods.protocol import BATCH_SIZE, Brief, Method, Objective, RetainBrief

_ALPHA = 4
_BOUND = 100
_FORGET_WEIGHT = 0.3
_SPARSITY_WEIGHT = 0.1
_SHARE_BEFORE_SPARSITY = 0.2


class GsLoraStar(Method):
    """L = 0.3 max(0, 100 − CE_f) + 0.1 Σ_blocks √(‖A‖² + ‖B‖²)

    The second term starts after a fifth of the steps.
    """

    model: AdaptedTower

    def __init__(self, brief: Brief) -> None:
        self.brief, rank = brief, brief.settings.rank
        self.model = AdaptedTower(brief.cut, FEED_FORWARD, rank, _ALPHA / rank, brief.generator)
        steps = brief.settings.epochs * math.ceil(len(brief.shots) / BATCH_SIZE)
        self.steps_to_sparsity = round(_SHARE_BEFORE_SPARSITY * steps)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.brief.cross_entropy(embeddings, self.brief.labels[batch])
        sparsity = self.group_norms().sum()
        loss = _FORGET_WEIGHT * torch.relu(_BOUND - forget)
        if self.steps_to_sparsity <= 0:
            loss = loss + _SPARSITY_WEIGHT * sparsity
        return Objective(loss, {"forget": forget, "sparsity": sparsity})

    def update(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        super().update(objective, optimiser)
        self.steps_to_sparsity -= 1

    def group_norms(self) -> Tensor:
        """One for each block, the readout included."""
        blocks = (*self.model.tower.blocks, self.model.tower.readout)
        groups = ([p.flatten() for p in block.parameters() if p.requires_grad] for block in blocks)
        return torch.stack([torch.cat(group).norm() for group in groups])


class GsLora(GsLoraStar):
    """The same, plus CE_r."""

    brief: RetainBrief

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        star, retain = super().objective(embeddings, batch), self.brief.retain_loss(self.model)
        return Objective(star.loss + retain, {**star.terms, "retain": retain})
