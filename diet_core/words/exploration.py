"""Encode a data set for the Subspaces tab, and classify it with a word subspace applied.

Shapes: P images, D dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from diet_core.data.dataset import Dataset
from diet_core.data.split import image_records, sample_per_class
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.records.metadata import ImageRecord
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError, explain_out_of_memory
from diet_core.utils.progress import Progress, Work
from diet_core.words.parts_of_speech import PartsOfSpeech, get_parts_of_speech
from diet_core.words.subspaces import part_subspace, presences
from diet_core.words.themes import Theme, encode_theme

CURVE_CONTRASTS = tuple(step / 10 for step in range(11))  # the values of λ that are plotted
_MAX_IMAGES = 216
_ZERO_SHOT_SHARE = 500 / 512  # of the directions, as in the paper


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    """Everything that needs the model, so that trying another subspace is quick."""

    parts_of_speech: PartsOfSpeech
    images: tuple[ImageRecord, ...]
    embeddings: Tensor  # [P, D]
    class_names: tuple[str, ...]
    text_embeddings: Tensor  # [names, D], of the bare names, as in the paper
    query: Tensor  # [1, D]
    theme: Theme | None


def encode_dataset(
    settings: Settings,
    dataset: Dataset,
    query: str,
    theme_name: str = "",
    phrases: Sequence[str] = (),
    all_words: bool = False,
    cache: FeatureCache | None = None,
) -> Work[EncodedDataset]:
    """Encode a sample of the dataset, its class names, the query and the theme's phrases."""
    with explain_out_of_memory():
        yield Progress("Reading pictures")
        classes = dict(enumerate(dataset.classes.values()))
        sample = sample_per_class(classes, _MAX_IMAGES, _MAX_IMAGES)
        if not sample:
            raise DietError("No picture of this collection can be read.")
        encoder = yield from load_encoder(settings.model, settings.precision, cache)
        images = [image for _, image in sample]
        _, embeddings = yield from encoder.encode_images(images, encoder.tower.readout_layer)
        class_names = tuple(dataset.classes)
        texts = yield from encoder.encode_text([query, *class_names])
        theme = (yield from encode_theme(encoder, theme_name, phrases)) if phrases else None
        statistics = yield from get_parts_of_speech(encoder, settings.model, all_words)
        for done, contrast in enumerate(CURVE_CONTRASTS):
            yield Progress("Solving for each λ", done, len(CURVE_CONTRASTS))
            presences(statistics.by_space[settings.space], contrast, 1)  # fills its cache
    query_text, class_texts = texts.split([1, len(class_names)])
    return EncodedDataset(
        parts_of_speech=statistics,
        images=image_records(sample, "retained"),
        embeddings=torch.tensor(embeddings),
        class_names=class_names,
        text_embeddings=class_texts,
        query=query_text,
        theme=theme,
    )


def zero_shot_directions(encoded: EncodedDataset) -> int:
    return round(_ZERO_SHOT_SHARE * encoded.embeddings.shape[1])


def zero_shot(encoded: EncodedDataset, contrast: float) -> dict[str, float]:
    """Return the accuracy without a subspace, and with images projected onto the noun subspace."""
    labels = torch.tensor([image.label for image in encoded.images])
    directions = zero_shot_directions(encoded)
    variants = {"none": encoded.embeddings} | {
        str(space): part_subspace(moments, "noun", contrast, directions).isolate(encoded.embeddings)
        for space, moments in encoded.parts_of_speech.by_space.items()
    }
    return {
        space: float(((images @ encoded.text_embeddings.T).argmax(-1) == labels).float().mean())
        for space, images in variants.items()
    }
