"""Searching and classifying a collection with subspaces applied.

Shapes: P pictures, D dimensions.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from diet_core.data.collection import Collection
from diet_core.data.sampling import Reader, spread_evenly
from diet_core.errors import DietError, explaining_exhausted_memory
from diet_core.runs.preparation import encode, open_encoder, recorded
from diet_core.runs.record import PictureRecord, Progress
from diet_core.runs.settings import Settings
from diet_core.words.fitting import part_subspace, presences
from diet_core.words.vocabulary import Vocabulary, vocabulary_of

CURVE_CONTRASTS = tuple(step / 10 for step in range(11))

_MOST_PICTURES = 216


@dataclass(frozen=True, eq=False)
class Material:
    """All that takes a model. What is drawn from it is quick."""

    vocabulary: Vocabulary
    pictures: tuple[PictureRecord, ...]
    embeddings: Tensor  # [P, D]
    names: tuple[str, ...]
    name_embeddings: Tensor  # [names, D], of the bare names, as in the paper
    query: Tensor  # [1, D]
    theme: Tensor | None  # [phrases, D]


def gather(
    settings: Settings,
    collection: Collection,
    query: str,
    phrases: Sequence[str] = (),
    all_words: bool = False,
    most_pictures: int = _MOST_PICTURES,
) -> Generator[Progress, None, Material]:
    with explaining_exhausted_memory():
        yield Progress("Reading pictures")
        classes = dict(enumerate(collection.classes.values()))
        drawn = spread_evenly(classes, Reader(), most_pictures, most_pictures)
        if not drawn:
            raise DietError("No picture of this collection can be read.")
        encoder = yield from open_encoder(settings)
        _, embeddings = yield from encode(encoder, [each for _, each in drawn], encoder.tower.top)
        names = tuple(collection.classes)
        texts = torch.stack((yield from encoder.names([query, *names, *phrases], "{}")))
        vocabulary = yield from vocabulary_of(encoder, settings.model, all_words)
        for done, contrast in enumerate(CURVE_CONTRASTS):
            yield Progress("Solving for each λ", done, len(CURVE_CONTRASTS))
            presences(vocabulary.spreads[settings.space], contrast, 1)
    asked, named, theme = texts.split([1, len(names), len(phrases)])
    pictures = recorded(drawn, "retained")
    return Material(
        vocabulary,
        pictures,
        torch.tensor(embeddings),
        names,
        named,
        asked,
        theme if phrases else None,
    )


def zero_shot(material: Material, contrast: float, directions: int) -> dict[str, float]:
    """Accuracy as it is, and with only the pictures' noun subspace kept, in each space."""
    labels = torch.tensor([picture.label for picture in material.pictures])
    sides = {"none": material.embeddings} | {
        str(space): part_subspace(spread, "noun", contrast, directions).isolate(material.embeddings)
        for space, spread in material.vocabulary.spreads.items()
    }
    return {
        space: float(((side @ material.name_embeddings.T).argmax(-1) == labels).float().mean())
        for space, side in sides.items()
    }
