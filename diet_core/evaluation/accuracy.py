"""Zero-shot classification over all names, the concept's included."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import softmax

from diet_core.runs.record import Accuracy, PictureRecord


def similarity(pictures: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Cosines of unit embeddings. [P, D], [names, D] -> [P, names]"""
    # In torch, because NumPy's own threads keep spinning afterwards and starve the training.
    return (torch.tensor(pictures) @ torch.tensor(names).T).numpy()


def accuracy(cosines: np.ndarray, labels: np.ndarray) -> float | None:
    """cosines [P, names], labels [P]. None for no pictures."""
    return float((cosines.argmax(-1) == labels).mean()) if len(labels) else None


def accuracy_by_role(cosines: np.ndarray, pictures: Sequence[PictureRecord]) -> Accuracy:
    labels = np.array([picture.label for picture in pictures], dtype=int)
    roles = np.array([picture.role for picture in pictures], dtype=str)
    groups = (roles == role for role in ("shot", "heldout", "retained"))
    return Accuracy(*(accuracy(cosines[group], labels[group]) for group in groups))


def probabilities(cosines: np.ndarray, logit_scale: float) -> np.ndarray:
    """softmax(scale · cosine) over the names. SigLIP's own sigmoid scores would all look tiny."""
    return softmax(logit_scale * cosines.astype(np.float64), axis=-1)
