"""One fixed map from a picture's cosines with the names to a point of the Poincaré disk.

Images and texts sit in two separate narrow cones, so a linear projection piles every name onto
one spot. Here the names go round the rim, and each has a *sector*, like a slice of a cake. A
picture lies in the sector of the name that it gets, and the further out the more that name leads.

Shapes: N pictures, K names.
"""

import numpy as np
import torch
from scipy.cluster.hierarchy import leaves_list, linkage
from torch import Tensor

_MIN_CONCEPT_ARC = np.radians(30)
_MAX_CONCEPTS_ARC = np.radians(120)
_MAX_RADIUS = 0.92  # which leaves room for a mark inside the rim
_FAR_BEHIND = 1e4  # in logits


def rim_angles(text_embeddings: np.ndarray, num_concepts: int, num_extra: int = 0) -> np.ndarray:
    """Return each name's angle: concepts at the bottom, then the rest, similar ones together.

    `num_extra` further names, which have no embeddings, follow in their own order.
    """
    retained = text_embeddings[num_concepts:]
    places = np.arange(len(retained) + num_extra)
    if len(retained) > 1:
        tree = linkage(retained, "average", "cosine", optimal_ordering=len(retained) <= 256)
        places[: len(retained)] = np.argsort(leaves_list(tree))

    def spread(centre: float, arc: float, count: int) -> np.ndarray:
        return centre + arc * ((np.arange(count) + 0.5) / count - 0.5)

    # Names are evenly spaced, but a concept gets a minimum arc, so that pictures visibly leave it.
    even = 2 * np.pi * num_concepts / (num_concepts + len(places))
    arc = max(even, min(num_concepts * _MIN_CONCEPT_ARC, _MAX_CONCEPTS_ARC))
    above = spread(np.pi / 2, 2 * np.pi - arc, len(places))[places]
    return np.concatenate([spread(-np.pi / 2, arc, num_concepts), above])


def sector_reach(angles: np.ndarray) -> float:
    """Return the angle that every name's sector has, at least, on either side of the name."""
    return float(np.diff(np.sort(angles)).min() / 2)


def project(logits: Tensor, angles: Tensor, reach: float | Tensor) -> Tensor:
    """Return the places (x, y) of pictures with these logits. [N, K], [K] -> [N, 2]

    The best name's *lead* is its logit less the runner-up's, and the radius is proportional to
    lead / (lead + ½). A tie lies at the centre, so a picture that changes its name does not jump.
    Within its sector, a picture leans by up to `reach` toward the names that come next.
    """
    best, name = logits.max(-1, keepdim=True)
    others = logits.scatter(-1, name, best - _FAR_BEHIND)
    lead = best - others.amax(-1, keepdim=True)
    lean = (others.softmax(-1) * (angles - angles[name]).sin()).sum(-1, keepdim=True)
    angle = angles[name] + 0.8 * reach * lean
    return _MAX_RADIUS * lead / (lead + 0.5) * torch.cat([angle.cos(), angle.sin()], -1)
