"""The names near a concept, which a method found and took care of."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Relation = Literal[
    "muted",
    "kind",
    "spared",
    "kept",
    "parent",
    "look-alike",
    "well-known",
    "similar words",
    "other script",
]

_MUTED_BELOW = 0.9  # the cosine between a query's embeddings before and after


@dataclass(frozen=True)
class Neighbour:
    """A name or a query. Guarded holds its score, and Mute says whether it catches it."""

    text: str
    relation: Relation
    concept: str  # the one that it is near
    gate: float | None = None  # Mute's: about 1 for the concept, and 0 or less for other text
    is_caught: bool = False


def is_muted(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether an edit has taken a query away, by its unit embeddings [D]."""
    return float(before @ after) < _MUTED_BELOW
