"""Scissorhands: Wu and Harandi, "Scrub Data Influence via Connection Sensitivity in Networks"."""

import torch
from torch import Tensor

from diet_core.methods.base import Method, Objective, RetainInputs
from diet_core.methods.baselines.salun import forget_gradients, top_masks
from diet_core.methods.registration import register_method

TRIMMED_SHARE = 0.03
_FORGET_WEIGHT = 0.05


@register_method(
    "scissorhands",
    title="Scissorhands",
    summary="Resets the weights that matter most to the shots, and repairs the rest.",
    learning_rate=5e-5,
    braked_learning_rate=5e-5,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (5e-5, 2.5e-5)},
    needs_retain_images=True,
)
class Scissorhands(Method):
    """Trimming and repair of the weights.

    The first update draws the weights with the largest |θ ∇CE_f| anew. The later ones repair
    the model, with L = CE_r − λ CE_f.
    """

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()
        self.is_trimmed = False

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch])
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain - _FORGET_WEIGHT * forget, {"forget": forget, "retain": retain})

    def update(self, objective: Objective, optimizer: torch.optim.Optimizer) -> None:
        if not self.is_trimmed:
            self._trim()
            return
        weights = self.model.trainable()
        forgetting = torch.autograd.grad(-objective.terms["forget"], weights)
        repairing = torch.autograd.grad(objective.terms["retain"], weights)
        whole = [r + _FORGET_WEIGHT * f for r, f in zip(repairing, forgetting, strict=True)]
        for weight, gradient in zip(weights, without_conflict(whole, forgetting), strict=True):
            weight.grad = gradient.contiguous()
        optimizer.step()

    def _trim(self) -> None:
        weights = self.model.trainable()
        gradients = forget_gradients(self.model, self.inputs)
        with torch.no_grad():
            sensitivity = [w * g for w, g in zip(weights, gradients, strict=True)]
            for weight, mask in zip(weights, top_masks(sensitivity, TRIMMED_SHARE), strict=True):
                # As a new Linear layer starts: uniform within ±1/√in.
                drawn = 2 * torch.rand(int(mask.sum()), generator=self.inputs.generator) - 1
                weight[mask] = (drawn * weight.shape[1] ** -0.5).to(weight)
        self.is_trimmed = True


def without_conflict(gradient: list[Tensor], other: tuple[Tensor, ...]) -> list[Tensor]:
    """Return the gradient g without its conflict with another, f.

    g − min(0, ⟨g, f⟩) f / ‖f‖²,  so that a step along it never undoes one along f.
    """
    overlap = torch.stack([(g * f).sum() for g, f in zip(gradient, other, strict=True)]).sum()
    length = torch.stack([f.square().sum() for f in other]).sum().clamp_min(1e-30)
    conflict = overlap.clamp_max(0) / length
    return [g - conflict * f for g, f in zip(gradient, other, strict=True)]
