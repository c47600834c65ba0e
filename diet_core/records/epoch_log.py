"""What is measured after an epoch.

Shapes: N shots, H held-out images, R retained images, C concepts, K retain classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

ACCURACY_LABELS = {
    "forget_shots": "Concept, shots",
    "forget_heldout": "Concept, held out",
    "retain": "Kept classes",
}


@dataclass(frozen=True)
class Accuracy:
    """Zero-shot accuracy over all classes, as fractions. None where there are no such images."""

    forget_shots: float | None
    forget_heldout: float | None
    retain: float | None


@dataclass(frozen=True)
class EpochLog:
    """The state of training after `epoch` epochs."""

    epoch: int
    losses: Mapping[str, float]  # each term before weighting, and "total"
    learning_rate: float  # of the update that follows
    brakes: int  # times that the brake has divided the rate so far
    accuracy: Accuracy  # only that on the shots, in an epoch whose test images were not measured
    shot_cosines: np.ndarray  # [N, C + K]
    heldout_cosines: np.ndarray | None = None  # [H, C + K]
    retained_cosines: np.ndarray | None = None  # [R, C + K], of `metadata.retained_sample(R)`
    check_cosines: np.ndarray | None = None  # of the damage check's pictures, to its own names
    retain_subset: int | None = None  # how many images `accuracy.retain` is on, if not on all
    # Only for a method that sends shots to targets:
    plan: np.ndarray | None = None  # [N, K]
    targets: np.ndarray | None = None  # [N], class indices
    busemann: np.ndarray | None = None  # [N], to each shot's target

    @property
    def shots_at_target(self) -> int:
        """The number of shots that are given their target's name."""
        return int((self.shot_cosines.argmax(-1) == self.targets).sum())
