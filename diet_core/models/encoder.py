"""Compute the frozen part of a model once for each image and each prompt.

Shapes: P images, T tokens, W width, D dimensions.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from diet_core.models.backbone import Backbone
from diet_core.models.cache import DiskCache, FeatureCache
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.hardware import autocast, choose_dtype, is_deterministic, parallel_map
from diet_core.models.loading import load_backbone, loaded_backbone
from diet_core.models.tower import Tower
from diet_core.records.settings import Precision
from diet_core.utils.concurrency import fork_safe_lock
from diet_core.utils.progress import Progress, Work

# Raise this when decoding or the tower changes what an image's features are.
_FEATURES_VERSION = 2
_PROMPT_BATCH = 16
_WORD_BATCH = 32
_READOUT_BATCH = 1024
_PARALLEL_INPUTS = 16  # in deterministic mode, where each input is encoded on its own
_ENCODING = "Encoding pictures"

_tokenizing = fork_safe_lock()  # fast tokenizers refuse a second thread

InputT = TypeVar("InputT")
_CacheSlot = tuple[DiskCache, str]  # where a tensor is kept, and its key


class EncodableImage(Protocol):
    """An image that is known by its content, and is opened only if its features are not cached."""

    @property
    def digest(self) -> str: ...

    @property
    def path(self) -> Path: ...

    def open(self) -> Image.Image: ...


class Encoder:
    """A model's frozen part behind a cache. All results are on the CPU."""

    is_exact = True  # False for one that imitates a quantised model

    def __init__(
        self, backbone: Backbone, dtype: torch.dtype, cache: FeatureCache | None = None
    ) -> None:
        self.backbone = backbone
        self.dtype = dtype
        self.precision = str(dtype).removeprefix("torch.")
        self._cache = cache or FeatureCache()
        self._image_batch = 8 if backbone.device.type == "cpu" else 32
        self.cache_key = f"{_FEATURES_VERSION} {backbone.cache_key} {backbone.device.type} {dtype}"
        if is_deterministic():
            self.cache_key += " singly"

    @property
    def tower(self) -> Tower:
        return self.backbone.tower_in(self.dtype)

    def image_features(self, images: Sequence[EncodableImage], layer: int) -> Work[list[Tensor]]:
        """Return each image's tokens [T, W] at a layer of the tower."""

        def encode(batch: list[EncodableImage]) -> Tensor:
            pixels = torch.stack([self.backbone.preprocess(image.open()) for image in batch])
            return self.encode_pixels(pixels, layer)

        slots = [self._image_slot(image, layer) for image in images]
        return (yield from _cached(_ENCODING, slots, images, encode, self._image_batch))

    def encode_images(
        self, images: Sequence[EncodableImage], layer: int
    ) -> Work[tuple[list[Tensor], np.ndarray]]:
        """Return the features at `layer`, and the untouched model's unit embeddings [P, D]."""
        readout = SplitPoint.at_readout(self.backbone, self.dtype)
        features = yield from self.image_features(images, layer)
        by_digest = {image.digest: tokens for image, tokens in zip(images, features, strict=True)}

        def finish(batch: list[EncodableImage]) -> Tensor:
            tokens = torch.stack([by_digest[image.digest] for image in batch])
            rest = self.tower.forward_blocks(tokens.to(self.backbone.device), layer, readout.layer)
            return rest.to(self.dtype)

        at_readout = features
        if layer < readout.layer:
            slots = [self._image_slot(image, readout.layer) for image in images]
            at_readout = yield from _cached(_ENCODING, slots, images, finish, self._image_batch)
        return features, EditedTower(readout).embed(readout.in_batches(at_readout))

    def encode_text(self, class_names: Sequence[str], template: str = "{}") -> Work[Tensor]:
        """Return the unit embeddings [names, D] of the template filled with each class name."""
        if not class_names:
            return torch.empty(0, self.backbone.dimensions)
        features = yield from self.text_features(class_names, template)
        return self.backbone.embed_text_features(features)

    def text_features(self, class_names: Sequence[str], template: str = "{}") -> Work[Tensor]:
        """Return the prompts' text features [names, W], which no edit changes."""
        token_ids = self._tokenize(class_names, template)
        slots = self._prompt_slots(token_ids)
        rows = yield from _cached("Encoding names", slots, token_ids, self._trunk, _PROMPT_BATCH)
        return torch.stack(rows)

    def encode_words(self, words: Sequence[str], phase: str) -> Work[Tensor]:
        """Return the unit embeddings [words, D] of a long list that ships with the package."""
        features = yield from self.word_features(words, phase)
        return torch.cat([*map(self.backbone.embed_text_features, features.split(_READOUT_BATCH))])

    def word_features(self, words: Sequence[str], phase: str) -> Work[Tensor]:
        """Return text features [words, W], cached by the batch since there may be 100,000."""

        def encode(one_batch: list[Sequence[str]]) -> Tensor:
            return self._trunk(self._tokenize(one_batch[0], "{}"))[None]

        batches = _word_batches(words)
        slots = self._word_slots(batches)
        phase = f"{phase}, in batches of {_WORD_BATCH}"
        return torch.cat((yield from _cached(phase, slots, batches, encode, 1)))

    def encode_pixels(self, pixels: Tensor, layer: int) -> Tensor:
        """Return the tokens at a layer, without the cache."""
        tokens = self.tower.stem(pixels.to(self.backbone.device)).to(self.dtype)
        return self.tower.forward_blocks(tokens, 0, layer).to(self.dtype)

    def count_uncached_images(self, images: Sequence[EncodableImage], layer: int) -> int:
        slots = (self._image_slot(image, layer) for image in images)
        return sum(key not in store for store, key in slots)

    def count_uncached_prompts(self, class_names: Sequence[str], template: str) -> int:
        slots = self._prompt_slots(self._tokenize(class_names, template))
        return sum(key not in store for store, key in slots)

    def count_uncached_words(self, words: Sequence[str]) -> int:
        slots = self._word_slots(_word_batches(words))
        return _WORD_BATCH * sum(key not in store for store, key in slots)

    def _trunk(self, token_ids: list[Tensor]) -> Tensor:
        with autocast(self.backbone.device, self.dtype):
            return self.backbone.text_trunk(torch.stack(token_ids).to(self.backbone.device)).float()

    def _tokenize(self, class_names: Sequence[str], template: str) -> list[Tensor]:
        prompts = [template.replace("{}", name) for name in class_names]
        return list(tokenize(self.backbone, prompts))

    def _prompt_slots(self, token_ids: list[Tensor]) -> list[_CacheSlot]:
        store = self._cache.for_prompts()
        return [(store, f"{self.cache_key} prompt {row.tolist()}") for row in token_ids]

    def _word_slots(self, batches: Sequence[Sequence[str]]) -> list[_CacheSlot]:
        store = self._cache.shared
        return [(store, f"{self.cache_key} prompts {list(batch)}") for batch in batches]

    def _image_slot(self, image: EncodableImage, layer: int) -> _CacheSlot:
        return self._cache.for_image(image.path), f"{self.cache_key} layer {layer} {image.digest}"


def load_encoder(
    model: str, precision: Precision = "auto", cache: FeatureCache | None = None
) -> Work[Encoder]:
    """Load a model unless it is in memory, and return its encoder."""
    if loaded_backbone(model) is None:
        yield Progress("Loading the model, which is downloaded on first use")
    backbone = load_backbone(model)
    return Encoder(backbone, choose_dtype(precision, backbone.device), cache)


def tokenize(backbone: Backbone, prompts: Sequence[str]) -> Tensor:
    """Return the prompts' token ids. -> [prompts, context length]"""
    # Every family was trained on lower case, but SigLIP 2's tokenizer does not lower it.
    with _tokenizing:
        return backbone.tokenize([prompt.lower() for prompt in prompts])


def _word_batches(words: Sequence[str]) -> list[Sequence[str]]:
    return [words[start : start + _WORD_BATCH] for start in range(0, len(words), _WORD_BATCH)]


def _cached(
    phase: str,
    slots: Sequence[_CacheSlot],
    inputs: Sequence[InputT],
    encode: Callable[[list[InputT]], Tensor],
    batch_size: int,
) -> Work[list[Tensor]]:
    """Return the tensor of each slot, encoding and storing those that are missing."""
    input_by_slot = dict(zip(slots, inputs, strict=True))
    stored = {(store, key): store.get(key) for store, key in input_by_slot}
    known = {slot: tensor for slot, tensor in stored.items() if tensor is not None}
    if is_deterministic():
        batch_size = max(batch_size, _PARALLEL_INPUTS)
    missing = [slot for slot in input_by_slot if slot not in known]
    try:
        for start in range(0, len(missing), batch_size):
            yield Progress(phase, start, len(missing))
            batch = missing[start : start + batch_size]
            items = [input_by_slot[slot] for slot in batch]
            parts = [[item] for item in items] if is_deterministic() else [items]
            encoded = parallel_map(torch.no_grad()(encode), parts)
            tensors = [tensor for part in encoded for tensor in part.cpu()]
            for (store, key), tensor in zip(batch, tensors, strict=True):
                known[store, key] = tensor
                store.put(key, tensor)
    finally:
        for store in {store for store, _ in missing}:
            store.trim()
    return [known[slot] for slot in slots]
