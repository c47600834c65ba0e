"""LEACE: the smallest affine change of the image embeddings that hides a concept's mean.

Afterwards the concept's images (the *shots*) have the same mean as those of the classes to keep
(the *retain* images), so no linear classifier that is fitted on them beats a constant. Nothing is
trained: the map is computed in closed form, and applied to every image's embedding.

Belrose et al., "Perfect linear concept erasure in closed form", arXiv 2306.03819.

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
    summary="Gives the concept's pictures the same mean embedding as the others, by the smallest "
    "linear change.",
)
class Leace(ClosedFormMethod):
    """LEACE, fitted on unit embeddings of the concepts' images and the kept classes' images."""

    needs = Needs(retain_images=True, untouched_model=True)

    def subspace(self, inputs: MethodInputs) -> Subspace:
        assert isinstance(inputs, RetainInputs)
        features = torch.cat([inputs.shots, inputs.retain_images]).split(BATCH_SIZE)
        embeddings = torch.tensor(EditedTower(inputs.split_point).embed(features))
        labels = torch.cat([inputs.labels, inputs.retain_labels]).cpu()
        return fit_eraser(embeddings, F.one_hot(labels)[:, inputs.labels.unique().cpu()].float())


def fit_eraser(points: Tensor, concepts: Tensor) -> Subspace:
    """Return the eraser  x − W Vᵀ (x − m),  after which x [N, D] is uncorrelated with z [N, C].

    x is `points`, m their mean, and z `concepts`, which is 1 where an image shows a concept.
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
