"""What the model calls an image."""

from dataclasses import dataclass

import numpy as np

from diet_core.evaluation.accuracy import probabilities, similarity
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run


@dataclass(frozen=True)
class Prediction:
    """A class name, and its probability for one image."""

    name: str
    probability: float


def top_predictions(
    embeddings: np.ndarray, texts: np.ndarray, metadata: RunMetadata, count: int
) -> list[list[Prediction]]:
    """Return each image's `count` likeliest classes. embeddings [P, D], texts [classes, D]"""
    softmax = probabilities(similarity(embeddings, texts), metadata.logit_scale)
    return [
        [
            Prediction(metadata.class_names[k], float(row[k]))
            for k in np.argsort(-row, kind="stable")[:count]
        ]
        for row in softmax
    ]


def predictions(run: Run) -> list[tuple[Prediction, Prediction]]:
    """Return the top prediction before and after, for each of the run's images."""
    before, after = (top_predictions(*side, run.metadata, 1) for side in run.before_and_after)
    return [(old[0], new[0]) for old, new in zip(before, after, strict=True)]
