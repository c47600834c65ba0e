"""A readable two-dimensional view of the ball. Points of the disk are complex numbers.

Images and texts sit in two separate narrow cones, so a linear projection piles every name
onto one spot. Here the names go round the rim, and an image sits between two of them.
"""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

_CONCEPT_ARC = np.radians(60)
_RETAIN_ARC = np.radians(220)
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_SEPARATION_STEPS = 40


def rim_angles(text_embeddings: np.ndarray, num_concepts: int) -> np.ndarray:
    """Return each class's angle: concepts below, and the rest above, similar ones together."""
    retained = text_embeddings[num_concepts:]
    places = np.zeros(1, int)
    if len(retained) > 1:
        tree = linkage(retained, "average", "cosine", optimal_ordering=len(retained) <= 256)
        places = np.argsort(leaves_list(tree))

    def spread(centre: float, arc: float, count: int) -> np.ndarray:
        return centre + arc * ((np.arange(count) + 0.5) / count - 0.5)

    below = spread(-np.pi / 2, _CONCEPT_ARC, num_concepts)
    return np.concatenate([below, spread(np.pi / 2, _RETAIN_ARC, len(retained))[places]])


def between_rim_points(start: np.ndarray, end: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Return points on the geodesics from the angles `start`, at u = −1, to `end`, at u = 1.

    z = e^{iμ} (r + i u) / (1 + i r u),    r = tan(π/4 − θ/2)

    where μ is the angle halfway between the two, and θ is half the angle from one to the other.
    """
    half = (end - start) % (2 * np.pi) / 2
    apex = np.tan(np.pi / 4 - half / 2)
    return np.exp(1j * (start + half)) * (apex + 1j * along) / (1 + 1j * apex * along)


def separated(places: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Nudge marks apart until they hardly overlap, within the disk. [frames, N], [N]"""
    count = np.arange(len(radii))
    # The same small offset in every frame, so that a mark keeps its side of the crowd.
    places = places + 0.004 * np.sqrt(count) * np.exp(1j * _GOLDEN_ANGLE * count)
    yielding = 2 * radii / (radii[:, None] + radii)  # a small mark gives way to a large one
    for _ in range(_SEPARATION_STEPS):
        apart = places[..., :, None] - places[..., None, :]
        overlap = (radii[:, None] + radii - abs(apart)).clip(0)
        places = places + 0.3 * (overlap * yielding * apart / (abs(apart) + 1e-9)).sum(-1)
        places = places / np.maximum(1, abs(places) / (0.95 - radii))
    return places
