"""LEACE: Belrose et al., "Perfect linear concept erasure in closed form", arXiv 2306.03819.

Shapes: N images, C concepts, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import Subspace
from diet_core.methods.base import BATCH_SIZE, ClosedFormMethod, MethodInputs, RetainInputs
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower
from diet_core.records.method_registry import Needs


@register_method(
    "leace",
    title="LEACE",
    summary="Gives the shots and the kept classes' pictures one mean, with the least change.",
)
class Leace(ClosedFormMethod):
    """LEACE on the unit embeddings of the shots and the retain images."""

    needs = Needs(retain_images=True, untouched_model=True)

    def subspace(self, inputs: MethodInputs) -> Subspace:
        assert isinstance(inputs, RetainInputs)
        features = torch.cat([inputs.shots, inputs.retain_images]).split(BATCH_SIZE)
        embeddings = torch.tensor(EditedTower(inputs.split_point).embed(features))
        labels = torch.cat([inputs.labels, inputs.retain_labels]).cpu()
        return fit_eraser(embeddings, F.one_hot(labels)[:, inputs.labels.unique().cpu()].float())


def fit_eraser(points: Tensor, concepts: Tensor) -> Subspace:
    """Return the eraser  x − W Vᵀ (x − m),  after which x [N, D] is uncorrelated with z [N, C].

    W spans cov(x, z). With Σ = cov(x),  V = Σ⁻¹ W (Wᵀ Σ⁻¹ W)⁻¹  moves the points least.
    """
    from sklearn.covariance import ledoit_wolf  # slow to import

    centre = points.mean(0)
    basis, _ = torch.linalg.qr((points - centre).double().T @ concepts.double())
    # There are fewer images than dimensions, so Σ is shrunk toward the identity.
    covariance, _ = ledoit_wolf(points.double().numpy())
    whitened = torch.linalg.pinv(torch.tensor(covariance), hermitian=True) @ basis
    dual = whitened @ torch.linalg.pinv(basis.T @ whitened)
    return Subspace(basis.float(), centre, dual=dual.float())
