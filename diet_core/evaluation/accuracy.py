"""Zero-shot classification over all names, the concept's included."""

import numpy as np
import torch
from scipy.special import softmax


def similarity(pictures: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Cosines of unit embeddings. [P, D], [names, D] -> [P, names]"""
    # In torch, because NumPy's own threads keep spinning afterwards and starve the training.
    return (torch.tensor(pictures) @ torch.tensor(names).T).numpy()


def accuracy(cosines: np.ndarray, labels: np.ndarray) -> float | None:
    """cosines [P, names], labels [P]. None for no pictures."""
    return float((cosines.argmax(-1) == labels).mean()) if len(labels) else None


def probabilities(cosines: np.ndarray, logit_scale: float) -> np.ndarray:
    """softmax(scale · cosine) over the names. SigLIP's own sigmoid scores would all look tiny."""
    return softmax(logit_scale * cosines.astype(np.float64), axis=-1)
