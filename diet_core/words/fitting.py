"""The subspace of a part of speech or a theme: Oldfield et al., arXiv 2305.14053.

Shapes: G parts of speech, D dimensions.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from diet_core.data.names import distinct_names
from diet_core.errors import DietError
from diet_core.geometry.subspace import Subspace, presence, ranked_directions, theme_directions
from diet_core.words.lists import PARTS_OF_SPEECH
from diet_core.words.vocabulary import Spread


def part_subspace(spread: Spread, part: str, contrast: float, directions: int) -> Subspace:
    return replace(spread.frame, basis=_part_directions(spread, part, contrast)[:, :directions])


def theme_subspace(spread: Spread, phrases: Tensor, contrast: float, directions: int) -> Subspace:
    """The rest is the four parts of speech. `phrases` [N, D] are unit embeddings."""
    ranked = theme_directions(spread.frame, phrases, list(spread.moments), contrast)
    return replace(spread.frame, basis=ranked[:, :directions])


def distinct_phrases(phrases: Iterable[str]) -> list[str]:
    distinct = distinct_names(phrases)
    if not distinct:
        raise DietError("The theme has no phrases. Give at least one.")
    return distinct


def presences(spread: Spread, contrast: float, directions: int) -> Tensor:
    """Of each part's held-out words (columns) in each part's subspace (rows). -> [G, G]"""
    by_directions = _presences(spread, contrast)
    return by_directions[..., min(directions, by_directions.shape[-1]) - 1]


@lru_cache(maxsize=64)
def _presences(spread: Spread, contrast: float) -> Tensor:
    bases = (_part_directions(spread, part, contrast) for part in PARTS_OF_SPEECH)
    return torch.stack([presence(basis, spread.held_out) for basis in bases])


@lru_cache(maxsize=20)
def _part_directions(spread: Spread, part: str, contrast: float) -> Tensor:
    others = dict(zip(PARTS_OF_SPEECH, spread.moments, strict=True))
    own = others.pop(part)
    return ranked_directions(own, list(others.values()), contrast, spread.frame.pole)
