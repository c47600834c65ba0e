"""Attempts to do what LEACE does, without its retain pictures. A plug-in for `diet bench`."""

import torch
import torch.nn.functional as F

from diet_core import register_method
from diet_core.methods.baselines.leace import fit_eraser
from diet_core.models.edited_tower import EditedTower
from diet_core.plugins import ClosedFormMethod, Subspace


def shots_of(inputs):
    return torch.tensor(EditedTower(inputs.split_point).embed([inputs.shots]))


@register_method("leace-imagined", title="LEACE, imagined negatives")
class Imagined(ClosedFormMethod):
    """LEACE against the shots, each moved by the difference from its name to a kept name."""

    def subspace(self, inputs):
        shots = shots_of(inputs)
        texts = inputs.text_embeddings.cpu()
        negatives = F.normalize(shots[:, None] + (texts[1:] - texts[0]), dim=-1).flatten(0, 1)
        is_shot = torch.arange(len(shots) + len(negatives)) < len(shots)
        return fit_eraser(torch.cat([shots, negatives]), is_shot[:, None].float())


@register_method("shots-mean", title="The shots' mean removed")
class MeanRemoved(ClosedFormMethod):
    """Project out the shots' mean, less its part along the mean of all names."""

    uses_taxonomy = True

    def directions(self, shots):
        return shots.mean(0, keepdim=True)

    def subspace(self, inputs):
        shots = shots_of(inputs)
        common = inputs.taxonomy.embeddings.mean(0, keepdim=True)
        basis, _ = torch.linalg.qr(torch.cat([common, self.directions(shots)]).T)
        return Subspace(basis[:, 1:], torch.zeros(len(basis)))


@register_method("shots-span", title="The shots' span removed")
class SpanRemoved(MeanRemoved):
    """Project out every shot."""

    def directions(self, shots):
        return shots
