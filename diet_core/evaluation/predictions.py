"""What the model calls a picture."""

from dataclasses import dataclass

import numpy as np

from diet_core.evaluation.accuracy import probabilities, similarity
from diet_core.runs.record import Run, Scene


@dataclass(frozen=True)
class Guess:
    name: str
    probability: float


def ranked_guesses(embeddings: np.ndarray, scene: Scene, count: int) -> list[list[Guess]]:
    """For each picture, its likeliest names. embeddings [P, D]"""
    chances = probabilities(similarity(embeddings, scene.name_embeddings), scene.logit_scale)
    return [
        [Guess(scene.names[k], float(row[k])) for k in np.argsort(-row, kind="stable")[:count]]
        for row in chances
    ]


def predictions(run: Run) -> list[tuple[Guess, Guess]]:
    """Before and after, for each of the run's pictures."""
    before, after = (
        ranked_guesses(side, run.scene, 1) for side in (run.scene.embeddings, run.result.embeddings)
    )
    return [(old[0], new[0]) for old, new in zip(before, after, strict=True)]
