"""Gradient ascent on the concept's cross-entropy CE_f."""

from torch import Tensor

from diet_core.backbones.adapters import QKV, AdaptedTower
from diet_core.backbones.editing import TunedTower
from diet_core.methods.protocol import Brief, Method, Objective, RetainBrief

_ALPHA = 4


class Ascent(Method):
    """L = −CE_f, on adapters of q, k and v."""

    def __init__(self, brief: Brief) -> None:
        self.brief, rank = brief, brief.settings.rank
        self.model = AdaptedTower(brief.cut, QKV, rank, _ALPHA / rank, brief.generator)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.brief.cross_entropy(embeddings, self.brief.labels[batch])
        return Objective(-forget, {"forget": forget})


class AscentOnWeights(Method):
    """L = CE_r − CE_f, on the weights."""

    def __init__(self, brief: RetainBrief) -> None:
        self.brief, self.model = brief, TunedTower(brief.cut)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.brief.cross_entropy(embeddings, self.brief.labels[batch])
        retain = self.brief.retain_loss(self.model)
        return Objective(retain - forget, {"forget": forget, "retain": retain})
