"""A readable two-dimensional view of the ball.

Images and texts sit in two separate narrow cones, so a linear projection piles every name
onto one spot. Here the names go round the rim, and an image sits among the names it is given.
"""

import numpy as np
import torch
from scipy.cluster.hierarchy import leaves_list, linkage

from diet_core.geometry.poincare import einstein_midpoint


def rim_angles(text_embeddings: np.ndarray) -> np.ndarray:
    """Return each class's angle: evenly spaced, similar ones together, the first at the bottom."""
    count = len(text_embeddings)
    tree = linkage(text_embeddings, "average", "cosine", optimal_ordering=count <= 256)
    places = np.argsort(leaves_list(tree))
    return -np.pi / 2 + 2 * np.pi * (places - places[0]) / count


def disk_positions(probabilities: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return each image's place, from its probabilities over the classes. [N, K], [K] -> [N, 2]"""
    rim = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    weights = probabilities.astype(rim.dtype)
    return einstein_midpoint(torch.from_numpy(weights), torch.from_numpy(rim)).numpy()


def geodesics(starts: np.ndarray, ends: np.ndarray, points: int) -> np.ndarray:
    """Return the disk's geodesics from z to p, as complex numbers. [N], [N] -> [N, points]

    w(t) = (z + t u) / (1 + z̄ t u),    u = (p − z) / (1 − z̄ p),    0 ≤ t ≤ 1
    """
    z = starts[:, None] * (1 - 1e-6)  # a certain image lies on the rim, where u is 0 / 0
    u = (ends[:, None] - z) / (1 - z.conj() * ends[:, None])
    along = u * np.linspace(0, 1, points)
    return (z + along) / (1 + z.conj() * along)
