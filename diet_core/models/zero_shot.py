"""Zero-shot classification over all of a run's classes, including the concepts.

Shapes: P images, D dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from diet_core.records.epoch_log import Accuracy
from diet_core.records.metadata import ImageRecord, RunMetadata
from diet_core.records.run import Run


@dataclass(frozen=True)
class Prediction:
    """A class name, and its probability for one image."""

    name: str
    probability: float


def similarity(images: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return the cosines of unit embeddings. [P, D], [classes, D] -> [P, classes]"""
    # In torch, because NumPy's own threads keep spinning afterwards and starve the training.
    return (torch.tensor(images) @ torch.tensor(texts).T).numpy()


def accuracy(cosines: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the share of rows whose highest cosine is their label's, or None for no rows."""
    return float((cosines.argmax(-1) == labels).mean()) if len(labels) else None


def accuracy_by_role(cosines: np.ndarray, images: Sequence[ImageRecord]) -> Accuracy:
    """Return the accuracy on the shots, the held-out images and the retained images."""
    labels = np.array([image.label for image in images], dtype=int)
    roles = np.array([image.role for image in images], dtype=str)
    groups = (roles == role for role in ("shot", "heldout", "retained"))
    return Accuracy(*(accuracy(cosines[group], labels[group]) for group in groups))


def probabilities(cosines: np.ndarray, logit_scale: float) -> np.ndarray:
    """Return softmax(scale · cosine) over the classes. SigLIP's own sigmoid scores look tiny."""
    return softmax(logit_scale * cosines.astype(np.float64), axis=-1)


def top_predictions(
    embeddings: np.ndarray, texts: np.ndarray, metadata: RunMetadata, count: int
) -> list[list[Prediction]]:
    """Return each image's `count` likeliest classes. embeddings [P, D], texts [classes, D]"""
    ranked = []
    for row in probabilities(similarity(embeddings, texts), metadata.logit_scale):
        labels = np.argsort(-row, kind="stable")[:count]
        ranked.append([Prediction(metadata.class_names[k], float(row[k])) for k in labels])
    return ranked


def predictions(run: Run) -> list[tuple[Prediction, Prediction]]:
    """Return the top prediction before and after, for each of the run's images."""
    before, after = (top_predictions(*side, run.metadata, 1) for side in run.before_and_after)
    return [(old[0], new[0]) for old, new in zip(before, after, strict=True)]
