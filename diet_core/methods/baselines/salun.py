"""SalUn: Fan et al., "SalUn: Empowering Machine Unlearning via Gradient-based Weight Saliency".

Which weights matter most to the shots.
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
    summary="Teaches the most salient half of the weights wrong names for the shots.",
    learning_rate=1.5e-4,
    braked_learning_rate=2e-4,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (1.5e-4, 1e-4)},
    needs_retain_images=True,
)
class Salun(Method):
    """Random relabelling, on the half of the weights with the largest |∇CE_f|.

    L = CE of the shots under random retain classes + CE_r
    """

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()
        self.masks = top_masks(forget_gradients(self.model, inputs), _SALIENT_SHARE)
        drawn = torch.randint(
            inputs.num_concepts,
            len(inputs.text_embeddings),
            inputs.labels.shape,
            generator=inputs.generator,
        )
        self.wrong_labels = drawn.to(inputs.labels.device)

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
    summary="SalUn without retain pictures.",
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
    """Return masks that are true for that share of all entries which is largest in size."""
    sizes = torch.cat([score.abs().flatten().cpu() for score in scores]).numpy()
    place = min(round((1 - share) * len(sizes)), len(sizes) - 1)
    sizes.partition(place)  # a tenth of the time of torch.kthvalue
    return [score.abs() > float(sizes[place]) for score in scores]
