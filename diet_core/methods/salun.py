"""SalUn: Fan et al., "SalUn: Empowering Machine Unlearning via Gradient-based Weight Saliency"."""

import torch
from torch import Tensor

from diet_core.backbones.editing import TunedTower
from diet_core.methods.protocol import Brief, Method, Objective, RetainBrief
from diet_core.methods.saliency import forget_gradients, top_masks

_SALIENT_SHARE = 0.5


class SalunStar(Method):
    """L = CE of the shots under random kept names, on the weights with the largest |∇CE_f|."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self.model = brief, TunedTower(brief.cut)
        self.masks = top_masks(forget_gradients(self.model, brief), _SALIENT_SHARE)
        drawn = torch.randint(
            brief.concepts, len(brief.names), brief.labels.shape, generator=brief.generator
        )
        self.wrong_labels = drawn.to(brief.labels.device)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        relabelled = self.brief.cross_entropy(embeddings, self.wrong_labels[batch])
        return Objective(relabelled, {"relabelled": relabelled})

    def update(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        weights = self.model.trainable()
        gradients = torch.autograd.grad(objective.loss, weights)
        for weight, gradient, mask in zip(weights, gradients, self.masks, strict=True):
            weight.grad = (gradient * mask).contiguous()
        optimiser.step()


class Salun(SalunStar):
    """The same, plus CE_r."""

    brief: RetainBrief

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        star, retain = super().objective(embeddings, batch), self.brief.retain_loss(self.model)
        return Objective(star.loss + retain, {**star.terms, "retain": retain})
