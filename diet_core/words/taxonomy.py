"""The taxonomy as one model sees it, and a concept's relatives in it.

Shapes: E entries, P pictures, W width, D dimensions.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import second_moment
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.progress import Work
from diet_core.words.entries import entries, is_parent, prompts, rows_meaning, rows_named
from diet_core.words.shipped import SharedPrompts

VOCABULARY = SharedPrompts("names", "the vocabulary", prompts)

_LOOK_ALIKES = 20
_VOTERS = 10  # the nearest look-alikes, which choose the parent


@dataclass(frozen=True)
class Relatives:
    """A concept's look-alikes, the nearest first, and its parent, as rows of the entries."""

    look_alikes: list[int]
    parent: int | None  # None if the concept is a parent itself, or if that is forgotten


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """The untouched model's view of `entries.prompts()`, on the CPU."""

    features: Tensor  # [2E, W], text features
    embeddings: Tensor  # [2E, D], unit length

    @property
    def definitions(self) -> Tensor:  # [E, D]
        return self.embeddings[: len(entries())]

    @cached_property
    def moment(self) -> Tensor:
        """The C for which xᵀ C x is the mean squared score of x, over all prompts. [D, D]"""
        return second_moment(self.embeddings)

    def both_prompts(self, rows: Iterable[int]) -> list[int]:
        """Return these entries' rows of `features` and `embeddings`."""
        return [row + half for row in sorted(rows) for half in (0, len(entries()))]

    def relatives_by_pictures(
        self, name: str, images: Tensor, forgotten: Iterable[str]
    ) -> Relatives:
        """Return the relatives of what unit embeddings [P, D] show, but no forgotten name."""
        return _relatives(name, self.definitions @ images.cpu().mean(0), forgotten)

    def relatives_by_name(self, name: str, text: Tensor, forgotten: Iterable[str]) -> Relatives:
        """Return the relatives of a name, whose prompt has the unit embedding `text` [D]."""
        mean = self.embeddings.mean(0)
        query = torch.cat([text[None], self.definitions[rows_named(name)]]).mean(0)
        return _relatives(name, F.normalize(self.definitions - mean) @ (query - mean), forgotten)

    def parents_of(self, images: Tensor) -> list[str]:
        """Return the parent of the likeliest entry, for each of the unit embeddings [P, D]."""
        return [entries()[row].parent for row in (images @ self.definitions.T).argmax(-1).tolist()]


_known: WeakKeyDictionary[Backbone, dict[torch.dtype, Taxonomy]] = WeakKeyDictionary()


def get_taxonomy(encoder: Encoder) -> Work[Taxonomy]:
    """Return the model's taxonomy, which is made once."""
    known = _known.setdefault(encoder.backbone, {})
    if encoder.dtype not in known:
        features = yield from VOCABULARY.features(encoder)
        known[encoder.dtype] = Taxonomy(features, encoder.backbone.embed_text_features(features))
    return known[encoder.dtype]


def _relatives(name: str, scores: Tensor, forgotten: Iterable[str]) -> Relatives:
    forgotten = list(forgotten)
    excluded = {row for each in forgotten for row in rows_meaning(each)}
    ranked = scores.argsort(descending=True, stable=True).tolist()
    kinds = [row for row in ranked if row not in excluded and not entries()[row].is_parent]
    ((elected, _),) = Counter(entries()[row].parent for row in kinds[:_VOTERS]).most_common(1)
    parent = rows_named(elected)[-1]
    # The look-alikes of “vehicle” are kinds of it, and would elect “car”.
    has_none = is_parent(name) or any(parent in rows_named(each) for each in forgotten)
    return Relatives(kinds[:_LOOK_ALIKES], None if has_none else parent)
