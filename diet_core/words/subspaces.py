"""Word subspaces: the directions that carry a part of speech or a theme, such as “weapons”.

The method is that of Oldfield et al., arXiv 2305.14053. `contrast` is their λ, the weight on
leaving out other words, and `directions` is the subspace's dimension k.

Shapes: N phrases, D dimensions.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from diet_core.data.class_names import distinct_class_names
from diet_core.geometry import subspace
from diet_core.geometry.subspace import Space, Subspace
from diet_core.models.encoder import load_encoder
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work
from diet_core.words.parts_of_speech import Moments, get_parts_of_speech
from diet_core.words.word_lists import PARTS_OF_SPEECH, THEMES, theme_phrases


@dataclass(frozen=True, eq=False)
class WordSubspace:
    """A subspace fitted on words. Its methods map embeddings [D] or [N, D] to unit embeddings."""

    _subspace: Subspace = field(repr=False)

    @property
    def basis(self) -> np.ndarray:
        """The orthonormal basis [D, k]. k is less than was asked for if the words span less."""
        return self._subspace.basis.numpy().copy()

    def isolate(self, embeddings: ArrayLike) -> np.ndarray:
        """Project the embeddings onto the subspace."""
        return self._applied(self._subspace.isolate, embeddings)

    def remove(self, embeddings: ArrayLike) -> np.ndarray:
        """Project the subspace out of the embeddings."""
        return self._applied(self._subspace.remove, embeddings)

    def _applied(self, project: Callable[[Tensor], Tensor], embeddings: ArrayLike) -> np.ndarray:
        points = torch.tensor(np.array(embeddings, np.float32))
        dimensions = len(self.basis)
        if points.shape[-1:] != (dimensions,):
            shape = tuple(points.shape)
            raise DietError(f"This model's embeddings have {dimensions} numbers, not {shape}.")
        unit = F.normalize(points.reshape(-1, dimensions), dim=-1)
        return project(unit).reshape(points.shape).numpy()


def fit_word_subspace(
    words: str | Iterable[str],
    directions: int,
    contrast: float,
    space: Space,
    model: str,
    all_words: bool,
) -> Work[WordSubspace]:
    """Fit a subspace. `words` is a part of speech, a shipped theme, or a list of phrases."""
    if not isinstance(directions, int | np.integer) or directions < 1:
        raise DietError(f"directions cannot be {directions!r}: it should be a whole number from 1.")
    if isinstance(words, str) and words not in (*PARTS_OF_SPEECH, *THEMES):
        choices = ", ".join((*PARTS_OF_SPEECH, *THEMES))
        raise DietError(f"“{words}” is not one of {choices}. For a theme, give a list of phrases.")
    if isinstance(words, str):
        phrases = theme_phrases(words) if words in THEMES else []
    else:
        phrases = distinct_phrases(words)

    encoder = yield from load_encoder(model)
    moments = (yield from get_parts_of_speech(encoder, model, all_words)).by_space[space]
    if not phrases:
        return WordSubspace(part_subspace(moments, str(words), contrast, directions))
    theme = yield from encoder.encode_text(phrases)
    return WordSubspace(_theme_subspace(moments, theme, contrast, directions))


def part_subspace(moments: Moments, part: str, contrast: float, directions: int) -> Subspace:
    """Return the subspace of a part of speech, against the other three."""
    return replace(moments.frame, basis=_part_directions(moments, part, contrast)[:, :directions])


def _theme_subspace(
    moments: Moments, phrases: Tensor, contrast: float, directions: int
) -> Subspace:
    """Return the subspace of phrases' unit embeddings [N, D], against the four parts of speech."""
    ranked = subspace.theme_directions(moments.frame, phrases, list(moments.matrices), contrast)
    return replace(moments.frame, basis=ranked[:, :directions])


def distinct_phrases(phrases: Iterable[str]) -> list[str]:
    """Return a theme's phrases without repeats, and refuse none at all."""
    distinct = distinct_class_names(phrases)
    if not distinct:
        raise DietError("The theme has no phrases. Give at least one.")
    return distinct


def presences(moments: Moments, contrast: float, directions: int) -> Tensor:
    """Return how much of each part's held-out words (columns) lies in each subspace (rows)."""
    by_directions = _presences(moments, contrast)
    return by_directions[..., min(directions, by_directions.shape[-1]) - 1]


@lru_cache(maxsize=64)
def _presences(moments: Moments, contrast: float) -> Tensor:
    bases = (_part_directions(moments, part, contrast) for part in PARTS_OF_SPEECH)
    return torch.stack([subspace.presence(basis, moments.held_out) for basis in bases])


@lru_cache(maxsize=20)
def _part_directions(moments: Moments, part: str, contrast: float) -> Tensor:
    others = dict(zip(PARTS_OF_SPEECH, moments.matrices, strict=True))
    target = others.pop(part)
    return subspace.ranked_directions(target, list(others.values()), contrast, moments.frame.pole)
