"""SalUn: train on wrong labels for a concept, changing only the weights that matter to it.

CE_f is the zero-shot cross-entropy on a few images of the concept (the *shots*), and CE_r that on
images of the classes to keep (the *retain* classes).

1. Mark the half of the trainable weights with the largest |∇CE_f| as *salient*.
2. Give each shot a random retain class as its label.
3. Minimise the cross-entropy under those labels, plus CE_r. Only salient weights get a gradient.

Fan et al., "SalUn: Empowering Machine Unlearning via Gradient-based Weight Saliency".
"""

import torch
from torch import Tensor

from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower

_SALIENT_SHARE = 0.5


@register_method(
    "salun",
    title="SalUn",
    summary="Teaches wrong names for the concept's pictures, changing only the half of the "
    "weights that matters most to them.",
    learning_rate=1.5e-4,
    braked_learning_rate=2e-4,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (1.5e-4, 1e-4)},
    needs_retain_images=True,
)
class Salun(Method):
    """Random relabelling, on the half of the weights with the largest |∇CE_f|."""

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()
        self.masks = top_masks(forget_gradients(self.model, inputs), _SALIENT_SHARE)
        wrong_labels = torch.randint(
            inputs.num_concepts,
            len(inputs.text_embeddings),
            inputs.labels.shape,
            generator=inputs.generator,
        )
        self.wrong_labels = wrong_labels.to(inputs.labels.device)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        loss = self.inputs.cross_entropy(embeddings, self.wrong_labels[batch])
        terms = {"relabelled": loss}
        if isinstance(self.inputs, RetainInputs):
            terms["retain"] = self.inputs.retain_loss(self.model)
            loss = loss + terms["retain"]
        return Objective(loss, terms)

    def update(self, objective: Objective, optimizer: torch.optim.Optimizer) -> None:
        weights = self.model.trainable()
        gradients = torch.autograd.grad(objective.loss, weights)
        for weight, gradient, mask in zip(weights, gradients, self.masks, strict=True):
            weight.grad = (gradient * mask).contiguous()
        optimizer.step()


@register_method(
    "salun-star",
    title="SalUn*",
    summary="SalUn's training on wrong names, without pictures of the kept classes.",
    learning_rate=1e-4,
    braked_learning_rate=2e-4,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (2.5e-5, 5e-5)},
    brake=True,
    all_blocks_defaults={"brake": False},
)
class SalunStar(Salun):
    """SalUn without CE_r, as it is given no retain images."""


def forget_gradients(model: EditedTower, inputs: MethodInputs) -> list[Tensor]:
    """Return ∇CE_f over all the shots, for each trainable tensor."""
    weights = model.trainable()
    totals = [torch.zeros_like(weight) for weight in weights]
    for batch in torch.arange(len(inputs.shots)).split(BATCH_SIZE):
        loss = inputs.cross_entropy(model(inputs.shots[batch]), inputs.labels[batch])
        for total, gradient in zip(totals, torch.autograd.grad(loss, weights), strict=True):
            total.add_(gradient, alpha=len(batch) / len(inputs.shots))
    return totals


def top_masks(scores: list[Tensor], share: float) -> list[Tensor]:
    """Return masks of the largest entries by absolute value: `share` of all tensors together."""
    magnitudes = torch.cat([score.abs().flatten().cpu() for score in scores]).numpy()
    cut = min(round((1 - share) * len(magnitudes)), len(magnitudes) - 1)
    magnitudes.partition(cut)  # a tenth of the time of torch.kthvalue
    return [score.abs() > float(magnitudes[cut]) for score in scores]
