"""Null-space projection: Mishra et al., arXiv 2512.14137."""

import torch

from diet_core.geometry.subspace import Subspace
from diet_core.methods.base import ClosedFormMethod, MethodInputs
from diet_core.methods.registration import register_method


@register_method(
    "null-space",
    title="Null space",
    summary="Projects the concept's text direction out of every embedding, with no training.",
)
class NullSpace(ClosedFormMethod):
    """The projection  x − (x · t) t,  for the concept's unit text embedding t."""

    def subspace(self, inputs: MethodInputs) -> Subspace:
        basis, _ = torch.linalg.qr(inputs.text_embeddings[: inputs.num_concepts].T.cpu())
        return Subspace(basis, centre=torch.zeros(len(basis)))
