"""All that is needed to find a run's concepts in stored embeddings, without its model.

Shapes: C concepts, L linear functions, one or several for each, D dimensions.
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
    is_unknown: np.ndarray  # [C]. The model does not know the concept's pictures by any name of it

    def functions_of(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        is_own = self.concepts == concept
        return self.directions[is_own], self.offsets[is_own]
