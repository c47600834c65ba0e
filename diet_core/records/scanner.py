"""All that is needed to find a run's concepts in stored embeddings, without its model.

Shapes: L linear functions, of which each concept has one or several, D dimensions.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scanner:
    """A concept's score for a unit x is the lowest of its  direction · x − offset.  0 is a hit."""

    concepts: np.ndarray  # [L], the one that each function belongs to
    directions: np.ndarray  # [L, D]
    offsets: np.ndarray  # [L]
    cone: np.ndarray  # [D]. Pictures that this model embedded have  cone · x > 1

    def functions_of(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        is_own = self.concepts == concept
        return self.directions[is_own], self.offsets[is_own]
