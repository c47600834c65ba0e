"""Scissorhands: reset the weights that matter most to a concept, then repair the model.

CE_f is the zero-shot cross-entropy on a few images of the concept to forget, and CE_r that on
images of the classes to keep (the *retain* classes).

1. Trim: reinitialise the 3% of the trainable weights θ with the largest |θ ∇CE_f|.
2. Repair: minimise CE_r − 0.05 CE_f. Each gradient is projected so that it does not lower CE_f.

Wu and Harandi, "Scrub Data Influence via Connection Sensitivity in Networks".
"""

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
    summary="Resets the weights that matter most to the concept, and retrains on the kept classes.",
    learning_rate=5e-5,
    braked_learning_rate=5e-5,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (5e-5, 2.5e-5)},
    needs_retain_images=True,
)
class Scissorhands(Method):
    """The first update trims the weights, and the later ones repair them."""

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
        total = [r + _FORGET_WEIGHT * f for r, f in zip(repairing, forgetting, strict=True)]
        for weight, gradient in zip(weights, without_conflict(total, forgetting), strict=True):
            weight.grad = gradient.contiguous()
        optimizer.step()

    def _trim(self) -> None:
        weights = self.model.trainable()
        gradients = forget_gradients(self.model, self.inputs)
        with torch.no_grad():
            sensitivity = [w * g for w, g in zip(weights, gradients, strict=True)]
            for weight, mask in zip(weights, top_masks(sensitivity, TRIMMED_SHARE), strict=True):
                # As nn.Linear initialises its weights: uniform within ±1/√in_features.
                uniform = 2 * torch.rand(int(mask.sum()), generator=self.inputs.generator) - 1
                weight[mask] = (uniform * weight.shape[1] ** -0.5).to(weight)
        self.is_trimmed = True


def without_conflict(gradient: list[Tensor], other: tuple[Tensor, ...]) -> list[Tensor]:
    """Return the gradient g, without any component that opposes the other gradient f.

    g − min(0, ⟨g, f⟩) f / ‖f‖²,  so that a step along it never undoes one along f.
    """
    overlap = torch.stack([(g * f).sum() for g, f in zip(gradient, other, strict=True)]).sum()
    squared_norm = torch.stack([f.square().sum() for f in other]).sum().clamp_min(1e-30)
    conflict = overlap.clamp_max(0) / squared_norm
    return [g - conflict * f for g, f in zip(gradient, other, strict=True)]
