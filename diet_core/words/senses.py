"""Which names of a category's kinds a model reads as something else.

A cardigan is a kind of dog, but to most people and models it is a jacket. Whoever takes “dog” out
of a model has to ask for that kind as “cardigan dog”, and to leave “cardigan” alone.

Shapes: K kinds, E entries of the vocabulary, W width of the text tower.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.models.encoder import Encoder
from diet_core.utils.progress import Work
from diet_core.words import vocabulary
from diet_core.words.shared_prompts import SharedPrompts
from diet_core.words.taxonomy import get_taxonomy
from diet_core.words.vocabulary import entries

BARE_NAMES = SharedPrompts(
    "bare-names", "the vocabulary's bare names", lambda: [entry.name for entry in entries()]
)

# Tuned on categories that the reported results do not use.
_NEIGHBOURS = 3
_AMBIGUOUS_BELOW = -0.05
# For a word with no other sense in WordNet's nouns, where “delicious” is only an apple.
_AMBIGUOUS_BELOW_IF_UNLISTED = -0.15


@dataclass(frozen=True)
class Kind:
    """The name of one of a category's kinds, as a model reads it."""

    name: str
    category: str
    features: Tensor  # [W], of the bare name
    # How much nearer the name is to the category's other entries than to the rest, in cosines.
    affinity: float

    @property
    def other_senses(self) -> list[str]:
        return vocabulary.other_senses(self.name, self.category)

    @property
    def is_ambiguous(self) -> bool:
        """Whether the model takes the name to mean something else. Phrases seldom do."""
        if self.other_senses:
            return self.affinity < _AMBIGUOUS_BELOW
        return self.name.isalpha() and self.affinity < _AMBIGUOUS_BELOW_IF_UNLISTED

    @property
    def query(self) -> str:
        """The shortest text that asks for this kind."""
        return f"{self.name} {self.category}" if self.is_ambiguous else self.name


def read_kinds(encoder: Encoder, category: str, names: Sequence[str]) -> Work[list[Kind]]:
    """Return how the unedited model reads each of these names of a category's kinds."""
    taxonomy = yield from get_taxonomy(encoder)
    listed = yield from BARE_NAMES.features(encoder)
    features = dict(zip(BARE_NAMES.prompts(), listed, strict=True))
    if unlisted := [name for name in names if name not in features]:
        features |= zip(unlisted, (yield from encoder.text_features(unlisted)), strict=True)

    embed = encoder.backbone.embed_text_features
    mean_name = embed(listed).mean(0)
    definitions = F.normalize(taxonomy.definitions - taxonomy.definitions.mean(0))
    category = vocabulary.singular(category)
    rows = (*vocabulary.kind_rows(category), *vocabulary.rows_named(category))
    parents = {entries()[row].parent for row in rows}
    is_related = torch.tensor([entry.parent in parents for entry in entries()])  # [E]
    kinds = []
    for name in names:
        cosines = definitions @ F.normalize(embed(features[name][None])[0] - mean_name, dim=0)
        cosines[vocabulary.rows_named(name)] = -1  # its own entry would match by spelling alone
        near, far = (_top_mean(cosines[side]) for side in (is_related, ~is_related))
        kinds.append(Kind(name, category, features[name], near - far if parents else 0.0))
    return kinds


def _top_mean(cosines: Tensor) -> float:
    return float(cosines.topk(min(_NEIGHBOURS, len(cosines))).values.mean())
