"""FT: train on the kept classes alone, and count on the concept to fade."""

from torch import Tensor

from diet_core.backbones.editing import TunedTower
from diet_core.methods.protocol import Method, Objective, RetainBrief


class FineTuning(Method):
    """L = CE_r, on the weights. The shots only work the brake."""

    def __init__(self, brief: RetainBrief) -> None:
        self.brief, self.model = brief, TunedTower(brief.cut)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        retain = self.brief.retain_loss(self.model)
        return Objective(retain, {"retain": retain})
