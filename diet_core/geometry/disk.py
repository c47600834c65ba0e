"""A two-dimensional picture of the ball that can be read.

Pictures and texts sit in two separate narrow cones, so a linear projection piles every name
onto one spot. Here the names go round the rim, and a picture sits among the names it is given.
"""

import numpy as np
import torch
from scipy.cluster.hierarchy import leaves_list, linkage

from diet_core.geometry.poincare import einstein_midpoint


def rim_angles(name_embeddings: np.ndarray) -> np.ndarray:
    """Even spacing, similar names as neighbours, and name 0 at the bottom. [K, D] -> [K]"""
    count = len(name_embeddings)
    tree = linkage(name_embeddings, "average", "cosine", optimal_ordering=count <= 256)
    places = np.argsort(leaves_list(tree))
    return -np.pi / 2 + 2 * np.pi * (places - places[0]) / count


def disk_positions(probabilities: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Each picture's place, from its probabilities over the names. [N, K], [K] -> [N, 2]"""
    rim = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    weights = probabilities.astype(rim.dtype)
    return einstein_midpoint(torch.from_numpy(weights), torch.from_numpy(rim)).numpy()


def geodesics(starts: np.ndarray, ends: np.ndarray, points: int) -> np.ndarray:
    """The disk's straight lines from z to p, as complex numbers. [N], [N] -> [N, points]

    w(t) = (z + t u) / (1 + z̄ t u),    u = (p − z) / (1 − z̄ p),    0 ≤ t ≤ 1
    """
    z = starts[:, None] * (1 - 1e-6)  # a certain picture lies on the rim, where u is 0 / 0
    u = (ends[:, None] - z) / (1 - z.conj() * ends[:, None])
    along = u * np.linspace(0, 1, points)
    return (z + along) / (1 + z.conj() * along)
