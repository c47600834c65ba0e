"""The untouched and the edited model, side by side."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.finding import Sides
from diet_core.data.reader import LoadedImage
from diet_core.io.base_model import load_base_model
from diet_core.methods.projection import ProjectedTower
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.progress import Progress, Work
from diet_core.records.run import Run


class Models:
    """Both models' unit embeddings of texts and pictures."""

    def __init__(self, run: Run, encoder: Encoder) -> None:
        self.encoder = encoder
        self.edit = run.result.edit
        self.template = run.settings.template or "{}"
        self.edited = load_base_model(run).edited(self.edit)
        self.readout = SplitPoint.at_readout(self.edited, encoder.dtype)
        layer = self.edited.layer_of(run.settings.depth)
        self._split_point = SplitPoint(self.edited, layer, encoder.dtype)

    def texts(self, names: Sequence[str], template: str | None = None) -> Work[Sides]:
        """Embed names in a template, by default the run's."""
        if not names:
            none = np.empty((0, self.edited.dimensions), np.float32)
            return none, none
        features = yield from self.encoder.text_features(names, template or self.template)
        return self.embed_text_features(features)

    def embed_text_features(self, features: Tensor) -> Sides:
        before = self.encoder.backbone.embed_text_features(features)
        return before.numpy(), self.edited.embed_text_features(features).numpy()

    def images(self, images: Sequence[LoadedImage]) -> Work[Sides]:
        features, before = yield from self.encoder.encode_images(images, self._split_point.layer)
        features = yield from self._forward_blocks(features)
        return before, ProjectedTower(self.readout, self.edit).embed(
            self.readout.in_batches(features)
        )

    def readout_features(self, images: Sequence[LoadedImage]) -> Work[list[Tensor]]:
        """Return what the edited readout is given for each image."""
        features = yield from self.encoder.image_features(images, self._split_point.layer)
        return (yield from self._forward_blocks(features))

    def _forward_blocks(self, features: list[Tensor]) -> Work[list[Tensor]]:
        if self._split_point.is_readout:
            return features
        tower = EditedTower(self._split_point)
        outputs: list[Tensor] = []
        for batch in self._split_point.in_batches(features):
            yield Progress("Running the edited blocks", len(outputs), len(features))
            with torch.no_grad():
                outputs += tower.forward_blocks(batch).cpu()
        return outputs
