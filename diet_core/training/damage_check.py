"""The check for damage in a run that has no images of its retain classes."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from diet_core.evaluation.accuracy import accuracy, similarity
from diet_core.models.edited_tower import EditedTower
from diet_core.records.run import DamageCheck


@dataclass(frozen=True)
class DamageCheckSet:
    """The encoded built-in images that check for damage when a task has no retained ones."""

    features: list[Tensor]
    text_features: Tensor
    labels: np.ndarray
    before: np.ndarray  # the untouched model's cosines

    def check(self, model: EditedTower) -> DamageCheck:
        images = model.embed(model.split_point.in_batches(self.features))
        texts = model.split_point.backbone.embed_text_features(self.text_features).numpy()
        sides = (self.before, similarity(images, texts))
        return DamageCheck(
            len(self.labels), *(accuracy(each, self.labels) or 0.0 for each in sides)
        )
