"""Which weights matter most to the shots."""

import torch
from torch import Tensor

from diet_core.methods.base import BATCH_SIZE, MethodInputs
from diet_core.models.edited_tower import EditedTower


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
