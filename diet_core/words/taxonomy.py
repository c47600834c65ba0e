"""The taxonomy: the shipped vocabulary as one unedited model embeds it.

It finds a concept's relatives, which should survive when the concept is forgotten. *Look-alikes*
are the entries that the model finds most similar: “french bulldog” for “pug”. The concept's
*parent* is the commonest parent of its nearest look-alikes: “dog”.

Shapes: E entries, P pictures, T texts, W width of the text tower, D dimensions.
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
from diet_core.utils.progress import Work
from diet_core.words import vocabulary
from diet_core.words.sentences import unrelated_rows
from diet_core.words.shared_prompts import WELL_KNOWN, SharedPrompts, well_known_names
from diet_core.words.vocabulary import entries, kind_rows, rows_meaning, rows_named, singular

VOCABULARY = SharedPrompts("names", "the vocabulary", vocabulary.prompts)

# These were tuned on the concepts that the benchmarks set aside for tuning.
_VOCABULARY_WEIGHT = 20.0  # v in `least_change`
_RIDGE = 0.005
_LOOK_ALIKES = 20
_VOTERS = 10  # the nearest look-alikes, which choose the parent

_cache: WeakKeyDictionary[Backbone, dict[str, "Taxonomy"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ForgottenNames:
    """The vocabulary's rows that a run forgets. Finding them is slow, so it is done once."""

    possible_rows: frozenset[int]  # rows that may mean a forgotten name, or are kinds of one
    exact_rows: frozenset[int]  # rows that have exactly such a name, or are kinds of one

    @classmethod
    def of(cls, names: Iterable[str]) -> "ForgottenNames":
        keys = list(map(singular, names))
        kinds = frozenset(row for key in keys for row in kind_rows(key))
        return cls(kinds.union(*map(rows_meaning, keys)), kinds.union(*map(rows_named, keys)))


@dataclass(frozen=True)
class Relatives:
    """A concept's look-alikes, the nearest first, and its parent, as rows of the vocabulary.

    No forgotten name is among them, nor any kind of one.
    """

    look_alikes: list[int]
    parent: int | None  # None if the concept is a parent itself, or if its parent is forgotten


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """The unedited model's embeddings of `vocabulary.prompts()`, two for each entry, on the CPU."""

    features: Tensor  # [2E, W], text features
    embeddings: Tensor  # [2E, D], unit length
    well_known: Tensor  # [names, D], the unit embeddings of `well_known_names()`

    @cached_property
    def mean(self) -> Tensor:  # [D]
        return self.embeddings.mean(0)

    @property
    def definitions(self) -> Tensor:  # [E, D]
        return self.embeddings[: len(entries())]

    @cached_property
    def moment(self) -> Tensor:
        """The C for which xᵀ C x is the mean squared score of x, over all prompts. [D, D]"""
        return second_moment(self.embeddings)

    def least_change(self, texts: Tensor, changes: Tensor) -> Tensor:  # [T, D], [T] -> [D]
        """Return the move of a picture's embedding that shifts its scores for `texts` by `changes`.

        The move Δ minimises  ‖texts · Δ − changes‖² + Δᵀ (v C + ridge) Δ,  with C the `moment`.
        The second term keeps its scores for the vocabulary nearly as they were.
        """
        curvature = texts.T @ texts + _VOCABULARY_WEIGHT * self.moment
        curvature.diagonal().add_(_RIDGE)
        return torch.linalg.solve(curvature, changes @ texts)

    def both_prompts(self, rows: Iterable[int]) -> list[int]:
        """Return the rows of `features` and `embeddings` that hold these entries' two prompts."""
        return [row + half for row in sorted(rows) for half in (0, len(entries()))]

    def relatives_by_pictures(
        self, name: str, images: Tensor, forgotten: ForgottenNames
    ) -> Relatives:
        """Return a concept's relatives, judged by the unit embeddings [P, D] of its pictures."""
        return _relatives(name, self.definitions @ images.cpu().mean(0), forgotten)

    def relatives_by_name(self, name: str, text: Tensor, forgotten: ForgottenNames) -> Relatives:
        """Return the relatives of a name, whose prompt has the unit embedding `text` [D]."""
        query = torch.cat([text[None], self.definitions[rows_named(name)]]).mean(0) - self.mean
        return _relatives(name, F.normalize(self.definitions - self.mean) @ query, forgotten)

    def well_known_near(self, direction: Tensor, forgotten: Iterable[str]) -> dict[str, Tensor]:
        """Return the well-known names that score highest along `direction` [D], with embeddings."""
        names = well_known_names()
        rows = unrelated_rows(names, forgotten)
        scores = self.well_known[rows] @ direction.cpu()
        return {names[row]: self.well_known[row] for row in rows[scores.topk(_LOOK_ALIKES).indices]}

    def parents_of(self, images: Tensor) -> list[str]:
        """Return the parent of the likeliest entry, for each of the unit embeddings [P, D]."""
        return [entries()[row].parent for row in (images @ self.definitions.T).argmax(-1).tolist()]


def get_taxonomy(encoder: Encoder) -> Work[Taxonomy]:
    """Return the model's taxonomy, which is made once."""
    cached = _cache.setdefault(encoder.backbone, {})
    if encoder.cache_key not in cached:
        features = yield from VOCABULARY.features(encoder)
        well_known = yield from WELL_KNOWN.features(encoder)
        embed = encoder.backbone.embed_text_features
        cached[encoder.cache_key] = Taxonomy(features, embed(features), embed(well_known))
    return cached[encoder.cache_key]


def _relatives(name: str, scores: Tensor, forgotten: ForgottenNames) -> Relatives:
    ranked = scores.argsort(descending=True, stable=True).tolist()
    kinds = [
        row for row in ranked if row not in forgotten.possible_rows and not entries()[row].is_parent
    ]
    ((elected, _),) = Counter(entries()[row].parent for row in kinds[:_VOTERS]).most_common(1)
    parent = rows_named(elected)[-1]
    is_parent = any(entries()[row].is_parent for row in rows_named(singular(name)))
    has_none = is_parent or parent in forgotten.exact_rows
    return Relatives(kinds[:_LOOK_ALIKES], None if has_none else parent)
