"""Word subspaces in the public API."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from diet_core.errors import DietError
from diet_core.geometry.subspace import Subspace
from diet_core.runs.preparation import open_encoder
from diet_core.runs.record import result_of
from diet_core.runs.settings import DEFAULT_MODEL, Settings
from diet_core.words.fitting import distinct_phrases, part_subspace, theme_subspace
from diet_core.words.lists import PARTS_OF_SPEECH, THEMES, theme_phrases
from diet_core.words.vocabulary import vocabulary_of


@dataclass(frozen=True, eq=False)
class WordSubspace:
    """Its methods take image or text embeddings, one or a row each, and give unit ones."""

    _subspace: Subspace = field(repr=False)

    @property
    def basis(self) -> np.ndarray:
        """[dimensions, k], orthonormal. k is at most what the words span."""
        return self._subspace.basis.numpy().copy()

    def isolate(self, embeddings: ArrayLike) -> np.ndarray:
        return self._applied(self._subspace.isolate, embeddings)

    def remove(self, embeddings: ArrayLike) -> np.ndarray:
        return self._applied(self._subspace.remove, embeddings)

    def _applied(self, project: Callable[[Tensor], Tensor], embeddings: ArrayLike) -> np.ndarray:
        points, dimensions = torch.tensor(np.array(embeddings, np.float32)), len(self.basis)
        if points.shape[-1:] != (dimensions,):
            shape = tuple(points.shape)
            raise DietError(f"This model's embeddings have {dimensions} numbers, not {shape}.")
        unit = F.normalize(points.reshape(-1, dimensions), dim=-1)
        return project(unit).reshape(points.shape).numpy()


def word_subspace(
    words: str | Iterable[str],
    directions: int,
    *,
    contrast: float = 0.5,
    space: str = "tangent",
    model: str = DEFAULT_MODEL,
    all_words: bool = False,
) -> WordSubspace:
    """`words` names a part of speech or a ready-made theme, or lists a theme's phrases."""
    settings = Settings(model=model, contrast=contrast, space=space)
    if not isinstance(directions, int | np.integer) or directions < 1:
        raise DietError(f"directions cannot be {directions!r}: it should be a whole number from 1.")
    if isinstance(words, str) and words not in (*PARTS_OF_SPEECH, *THEMES):
        choices = ", ".join((*PARTS_OF_SPEECH, *THEMES))
        raise DietError(f"“{words}” is not one of {choices}. For a theme, give a list of phrases.")
    if isinstance(words, str):
        phrases = theme_phrases(words) if words in THEMES else []
    else:
        phrases = distinct_phrases(words)

    encoder = result_of(open_encoder(settings))
    spread = result_of(vocabulary_of(encoder, settings.model, all_words)).spreads[settings.space]
    if not phrases:
        return WordSubspace(part_subspace(spread, str(words), settings.contrast, directions))
    theme = torch.stack(result_of(encoder.names(phrases, "{}")))
    return WordSubspace(theme_subspace(spread, theme, settings.contrast, directions))
