"""What can be taken out of a prompt's embedding: a part of speech, a theme, or a control."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from diet_core.data.class_names import name_key, split_class_names
from diet_core.errors import DietError
from diet_core.geometry.subspace import Subspace, second_moment, theme_directions
from diet_core.models.encoder import Encoder
from diet_core.progress import Work
from diet_core.words.subspaces import distinct_phrases, part_subspace, theme_subspace
from diet_core.words.taxonomy import get_taxonomy
from diet_core.words.vocabulary import get_vocabulary
from diet_core.words.word_lists import THEMES, theme_phrases

_PARTS = ("noun", "adjective")
_NAMES = (*_PARTS, *THEMES)
_PART_CONTRAST = 0.5
_THEME_CONTRAST = 0.3
_SHARE_OF_DIMENSIONS = 0.5

ARTIST_TEMPLATE = "a painting by {}"
_ARTISTS_CONTRAST = 0.5
_ARTISTS_SHARE = 3 / 8  # with less, the artist stays, and with more, the subject goes too


@dataclass(frozen=True)
class Removal:
    """A part of speech, or a theme with its phrases."""

    name: str
    phrases: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: str | Iterable[str]) -> "Removal":
        """Read a name, or a theme's phrases: in a list, or in one text with separators."""
        if not isinstance(given, str):
            return cls._of_phrases(distinct_phrases(given))
        name = _as_name(given)
        if name in _PARTS:
            return cls(name)
        if name in THEMES:
            return cls(name, tuple(theme_phrases(name)))
        if len(phrases := split_class_names(given)) > 1 or "," in given:
            return cls.read(phrases)
        raise DietError(
            f"“{given}” is not one of {', '.join(_NAMES)}. For a theme of "
            "your own, give its phrases, with a comma after each."
        )

    @classmethod
    def _of_phrases(cls, phrases: list[str]) -> "Removal":
        if all(_as_name(phrase) in _NAMES for phrase in phrases):
            raise DietError(
                f"A list holds a theme's own phrases. To remove “{phrases[0]}”, give that name "
                "alone: one is removed at a time."
            )
        return cls("your theme", tuple(phrases))

    @property
    def label(self) -> str:
        return f"{self.name.capitalize()}{'' if self.phrases else 's'} removed"


def fit_removal(removal: Removal, encoder: Encoder, model: str) -> Work[Subspace]:
    """Return the subspace to remove. A theme's is no larger than its phrases span."""
    moments = (yield from get_vocabulary(encoder, model)).by_space["tangent"]
    if removal.name == "artists":
        paintings = yield from encoder.encode_text(removal.phrases, ARTIST_TEMPLATE)
        things = (yield from get_taxonomy(encoder)).embeddings
        return artists_subspace(moments.frame, paintings, things)
    directions = round(_SHARE_OF_DIMENSIONS * encoder.backbone.dimensions)
    if not removal.phrases:
        return part_subspace(moments, removal.name, _PART_CONTRAST, directions)
    phrases = yield from encoder.encode_text(removal.phrases)
    return theme_subspace(moments, phrases, _THEME_CONTRAST, directions)


def artists_subspace(frame: Subspace, paintings: Tensor, things: Tensor) -> Subspace:
    """Return the subspace of artists' paintings [N, D] against everyday things [M, D].

    Bare names against the parts of speech, as in the paper, take more of the subject with them.
    """
    spared = second_moment(frame.offsets(things))
    ranked = theme_directions(frame, paintings, [spared], _ARTISTS_CONTRAST)
    return replace(frame, basis=ranked[:, : round(_ARTISTS_SHARE * len(ranked))])


def random_like(subspace: Subspace, seed: int) -> Subspace:
    """Return a random subspace of the same size, in the same tangent space."""
    directions = torch.randn(subspace.basis.shape, generator=torch.Generator().manual_seed(seed))
    if (pole := subspace.pole) is not None:
        directions -= torch.outer(pole, pole @ directions)
    return replace(subspace, basis=torch.linalg.qr(directions).Q)


def _as_name(typed: str) -> str:
    return name_key(typed.replace("-", " "))
