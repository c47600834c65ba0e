"""Null-space projection: Mishra et al., arXiv 2512.14137."""

import torch

from diet_core.geometry.subspace import Subspace
from diet_core.methods.protocol import Brief, ClosedForm


class NullSpace(ClosedForm):
    """x − (x · t) t, for the concept's unit text embedding t."""

    @staticmethod
    def subspace(brief: Brief) -> Subspace:
        basis, _ = torch.linalg.qr(brief.names[: brief.concepts].T.cpu())
        return Subspace(basis, centre=torch.zeros(len(basis)))
