"""The null embedding that Mute gives every query about a concept.

It points against the mean of all prompts, so every image scores lower than for any real name. A
search still has to rank the images somehow, and might put the concept first or last by luck. So
the null is tilted along the main axis on which the concept's neighbours differ from each other,
and on which the concept itself is average: other things then fill both ends of the ranking.

Shapes: W width, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.models.backbone import Backbone
from diet_core.words.entries import entries, is_parent
from diet_core.words.taxonomy import Taxonomy

_PUSH = 500  # in lengths of the layer's output
# Chosen on the tuning concepts.
_TILT = 0.4
_NEIGHBOURS = 60


class NullMaker:
    """A maker of pushes for the last text block, each of which ends in a concept's null."""

    def __init__(self, untouched: Backbone, taxonomy: Taxonomy) -> None:
        readout = untouched.text_readout
        assert readout
        self.taxonomy = taxonomy
        self.opposite = -_PUSH * readout.output(taxonomy.features.to(untouched.device)).mean(0)
        jacobian = torch.func.jacrev(readout.project)(self.opposite).cpu()  # [D, W]
        length = float(readout.project(self.opposite).norm())
        self.to_output = length * torch.linalg.pinv(jacobian, rtol=0.01)

    def push(self, name: str, text: Tensor) -> Tensor:  # [D] -> [W]
        """Return the push for a concept, whose prompts have the mean embedding `text`."""
        tilt = self.to_output @ (_TILT * self._axis(name, text))
        return self.opposite + tilt.to(self.opposite)

    def _axis(self, name: str, text: Tensor) -> Tensor:
        definitions = self.taxonomy.definitions
        mean = self.taxonomy.embeddings.mean(0)
        if is_parent(name):
            # Its nearest entries are kinds of it, and the other parents are its peers.
            neighbours = definitions[[entry.is_parent for entry in entries()]]
        else:
            likeness = F.normalize(definitions - mean, dim=-1) @ (text - mean)
            neighbours = definitions[likeness.topk(_NEIGHBOURS).indices]
        centre = neighbours.mean(0)
        shared, _ = torch.linalg.qr(torch.stack([text - centre, centre, mean], 1))
        offsets = neighbours - centre
        offsets -= offsets @ shared @ shared.T
        axis = torch.linalg.svd(offsets, full_matrices=False).Vh[0]
        return axis * axis[axis.abs().argmax()].sign()  # libraries differ in the sign
