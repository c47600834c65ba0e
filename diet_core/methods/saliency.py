"""Which weights matter most to the shots."""

import torch
from torch import Tensor

from diet_core.backbones.editing import EditedTower
from diet_core.methods.protocol import BATCH_SIZE, Brief


def forget_gradients(model: EditedTower, brief: Brief) -> list[Tensor]:
    """∇CE_f over all the shots, for each trainable tensor."""
    weights = model.trainable()
    totals = [torch.zeros_like(weight) for weight in weights]
    for batch in torch.arange(len(brief.shots)).split(BATCH_SIZE):
        loss = brief.cross_entropy(model(brief.shots[batch]), brief.labels[batch])
        for total, gradient in zip(totals, torch.autograd.grad(loss, weights), strict=True):
            total.add_(gradient, alpha=len(batch) / len(brief.shots))
    return totals


def top_masks(scores: list[Tensor], share: float) -> list[Tensor]:
    """True for that share of all entries which is largest in size."""
    sizes = torch.cat([score.abs().flatten().cpu() for score in scores]).numpy()
    place = min(round((1 - share) * len(sizes)), len(sizes) - 1)
    sizes.partition(place)  # a tenth of the time of torch.kthvalue
    return [score.abs() > float(sizes[place]) for score in scores]
