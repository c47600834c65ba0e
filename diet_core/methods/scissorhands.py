"""Scissorhands: Wu and Harandi, "Scrub Data Influence via Connection Sensitivity in Networks"."""

import torch
from torch import Tensor

from diet_core.backbones.editing import TunedTower
from diet_core.methods.protocol import Method, Objective, RetainBrief
from diet_core.methods.saliency import forget_gradients, top_masks

TRIMMED_SHARE = 0.03
_FORGET_WEIGHT = 0.05


class Scissorhands(Method):
    """The first update draws the weights with the largest |θ ∇CE_f| anew.

    The later ones repair, with L = CE_r − λ CE_f.
    """

    def __init__(self, brief: RetainBrief) -> None:
        self.brief, self.model = brief, TunedTower(brief.cut)
        self.is_trimmed = False

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.brief.cross_entropy(embeddings, self.brief.labels[batch])
        retain = self.brief.retain_loss(self.model)
        return Objective(retain - _FORGET_WEIGHT * forget, {"forget": forget, "retain": retain})

    def update(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        if not self.is_trimmed:
            self._trim()
            return
        weights = self.model.trainable()
        forgetting = torch.autograd.grad(-objective.terms["forget"], weights)
        repairing = torch.autograd.grad(objective.terms["retain"], weights)
        whole = [r + _FORGET_WEIGHT * f for r, f in zip(repairing, forgetting, strict=True)]
        for weight, gradient in zip(weights, without_conflict(whole, forgetting), strict=True):
            weight.grad = gradient.contiguous()
        optimiser.step()

    def _trim(self) -> None:
        weights, gradients = self.model.trainable(), forget_gradients(self.model, self.brief)
        with torch.no_grad():
            sensitivity = [w * g for w, g in zip(weights, gradients, strict=True)]
            for weight, mask in zip(weights, top_masks(sensitivity, TRIMMED_SHARE), strict=True):
                # As a new Linear layer starts: uniform within ±1/√in.
                drawn = 2 * torch.rand(int(mask.sum()), generator=self.brief.generator) - 1
                weight[mask] = (drawn * weight.shape[1] ** -0.5).to(weight)
        self.is_trimmed = True


def without_conflict(gradient: list[Tensor], other: tuple[Tensor, ...]) -> list[Tensor]:
    """g − min(0, ⟨g, f⟩) f / ‖f‖², so that a step along it never undoes one along f."""
    overlap = torch.stack([(g * f).sum() for g, f in zip(gradient, other, strict=True)]).sum()
    length = torch.stack([f.square().sum() for f in other]).sum().clamp_min(1e-30)
    conflict = overlap.clamp_max(0) / length
    return [g - conflict * f for g, f in zip(gradient, other, strict=True)]
