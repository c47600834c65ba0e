"""The subspace of a part of speech or a theme: Oldfield et al., arXiv 2305.14053.

Shapes: G parts of speech, D dimensions.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from diet_core.data.class_names import distinct_class_names
from diet_core.errors import DietError
from diet_core.geometry.subspace import Subspace, presence, ranked_directions, theme_directions
from diet_core.words.vocabulary import Moments
from diet_core.words.word_lists import PARTS_OF_SPEECH


def part_subspace(moments: Moments, part: str, contrast: float, directions: int) -> Subspace:
    """Return the subspace of a part of speech, against the other three."""
    return replace(moments.frame, basis=_part_directions(moments, part, contrast)[:, :directions])


def theme_subspace(moments: Moments, phrases: Tensor, contrast: float, directions: int) -> Subspace:
    """Return the subspace of phrases' unit embeddings [N, D], against the four parts of speech."""
    ranked = theme_directions(moments.frame, phrases, list(moments.matrices), contrast)
    return replace(moments.frame, basis=ranked[:, :directions])


def distinct_phrases(phrases: Iterable[str]) -> list[str]:
    """Return a theme's phrases without repeats, and refuse none at all."""
    distinct = distinct_class_names(phrases)
    if not distinct:
        raise DietError("The theme has no phrases. Give at least one.")
    return distinct


def presences(moments: Moments, contrast: float, directions: int) -> Tensor:
    """Return the presence of each part's held-out words (columns) in each subspace (rows)."""
    by_directions = _presences(moments, contrast)
    return by_directions[..., min(directions, by_directions.shape[-1]) - 1]


@lru_cache(maxsize=64)
def _presences(moments: Moments, contrast: float) -> Tensor:
    bases = (_part_directions(moments, part, contrast) for part in PARTS_OF_SPEECH)
    return torch.stack([presence(basis, moments.held_out) for basis in bases])


@lru_cache(maxsize=20)
def _part_directions(moments: Moments, part: str, contrast: float) -> Tensor:
    others = dict(zip(PARTS_OF_SPEECH, moments.matrices, strict=True))
    own = others.pop(part)
    return ranked_directions(own, list(others.values()), contrast, moments.frame.pole)
