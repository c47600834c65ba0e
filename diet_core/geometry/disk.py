"""One fixed map from an embedding to the Poincaré disk, whose points are complex numbers.

Images and texts sit in two separate narrow cones, so a linear projection piles every name onto
one spot. Here the names go round the rim, and an image lies where their pulls on it balance.

Shapes: N points, K names.
"""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.special import softmax

# κ. A picture with all its weight on one name lies at the distance 1 / (2 κ), at radius 0.85.
CENTRE_PULL = 0.2
# A factor on the logit scale. At the full scale the softmax saturates, and no picture would move.
_SHARPNESS = 0.5
_MIN_CONCEPT_ARC = np.radians(30)
_MAX_CONCEPTS_ARC = np.radians(120)
_NEWTON_STEPS = 10


def rim_angles(text_embeddings: np.ndarray, num_concepts: int) -> np.ndarray:
    """Return each name's angle: concepts at the bottom, then the rest, similar ones together."""
    retained = text_embeddings[num_concepts:]
    places = np.zeros(1, int)
    if len(retained) > 1:
        tree = linkage(retained, "average", "cosine", optimal_ordering=len(retained) <= 256)
        places = np.argsort(leaves_list(tree))

    def spread(centre: float, arc: float, count: int) -> np.ndarray:
        return centre + arc * ((np.arange(count) + 0.5) / count - 0.5)

    # Names are evenly spaced, but a concept gets a minimum arc, so that pictures visibly leave it.
    even = 2 * np.pi * num_concepts / len(text_embeddings)
    arc = max(even, min(num_concepts * _MIN_CONCEPT_ARC, _MAX_CONCEPTS_ARC))
    above = spread(np.pi / 2, 2 * np.pi - arc, len(retained))[places]
    return np.concatenate([spread(-np.pi / 2, arc, num_concepts), above])


def project(cosines: np.ndarray, logit_scale: float, angles: np.ndarray) -> np.ndarray:
    """Return the places of embeddings that have these cosines to the names. [N, K], [K] -> [N]"""
    weights = softmax(_SHARPNESS * logit_scale * cosines.astype(np.float64), axis=-1)
    return busemann_barycentre(weights, angles)


def busemann_barycentre(weights: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the point that each row of weights p balances at. [N, K], [K] -> [N]

        w = argmin Σ_k p_k δ_k(w) + κ d(0, w)²

    where δ_k is the Busemann function of the rim's point ξ_k, and d the hyperbolic distance. It
    is strictly convex along geodesics. Each Newton step first moves w to the centre, where δ_k has
    the gradient −ξ_k, and the Hessian acts on a vector v as  a v + b v̄.
    """
    rim = np.exp(1j * angles)
    points = np.zeros(len(weights), complex)
    for _ in range(_NEWTON_STEPS):
        seen = _mobius(rim, -points[:, None])  # [N, K]
        pulls = weights * seen
        distance = 2 * np.arctanh(abs(points)).clip(1e-12)
        outward = np.exp(1j * np.angle(points))
        sideways = distance / np.tanh(distance)
        descent = pulls.sum(-1) - 2 * CENTRE_PULL * distance * outward
        a = 0.5 + CENTRE_PULL * (1 + sideways)
        b = CENTRE_PULL * (1 - sideways) * outward**2 - 0.5 * (pulls * seen).sum(-1)
        step = (a * descent - b * descent.conj()) / (a**2 - abs(b) ** 2)
        length = abs(step).clip(max=1)
        points = _mobius(np.tanh(length / 2) * np.exp(1j * np.angle(step)), points)
    return points


def _mobius(points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Apply the Möbius map that takes 0 to `centre`."""
    return (points + centre) / (1 + centre.conj() * points)
