"""Null-space projection: remove the direction of a concept's name from every image embedding.

With t the unit text embedding of the concept's prompt, an image embedding x becomes x − (x · t) t,
so its cosine to that prompt is 0. It needs no images and no training.

Mishra et al., arXiv 2512.14137.
"""

import torch

from diet_core.geometry.subspace import Subspace
from diet_core.methods.base import ClosedFormMethod, MethodInputs
from diet_core.methods.registration import register_method


@register_method(
    "null-space",
    title="Null space",
    summary="Removes the direction of the concept's name from every picture's embedding.",
)
class NullSpace(ClosedFormMethod):
    """The projection away from the span of the concepts' text embeddings."""

    def subspace(self, inputs: MethodInputs) -> Subspace:
        basis, _ = torch.linalg.qr(inputs.text_embeddings[: inputs.num_concepts].T.cpu())
        return Subspace(basis, centre=torch.zeros(len(basis)))
