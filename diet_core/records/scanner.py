"""All that is needed to find a run's concepts in stored embeddings, without its model.

Shapes: C concepts, D dimensions.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scanner:
    """A unit embedding x has the score  directions · x − offsets,  and is a hit from 0 up."""

    directions: np.ndarray  # [C, D]
    offsets: np.ndarray  # [C]
    cone: np.ndarray  # [D]. Pictures that this model embedded have  cone · x > 1
