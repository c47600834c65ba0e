"""Compute the frozen part of a model once for each image and each prompt.

Shapes: P images, T tokens, W width, D dimensions.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from diet_core.models.backbone import Backbone
from diet_core.models.cache import DiskCache, FeatureCache
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.fast_layers import use_fastest_activation, use_fastest_products
from diet_core.models.hardware import (
    autocast,
    choose_precision,
    float_type,
    is_deterministic,
    map_sharing_cores,
    parallel_map,
    torch_threads,
)
from diet_core.models.int8 import Int8Linear, is_fast_at_int8, quantise
from diet_core.models.loading import load_backbone, loaded_backbone
from diet_core.models.tower import TextTrunk, Tower, copy_sharing_weights
from diet_core.records.settings import Depth, Precision
from diet_core.utils.concurrency import fork_safe_lock, preemptible, read_ahead
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import Progress, Work

# Raise this when decoding or the tower changes what an image's features are.
_FEATURES_VERSION = 3
_PROMPT_BATCH = 32
_WORD_BATCH = 32
_READOUT_BATCH = 1024
# On a CPU. int8 has more steps between its products, whose data should stay in the cache.
_TOKENS_AT_ONCE, _INT8_TOKENS_AT_ONCE = 800, 400
_ENCODING = "Encoding pictures"
# The inputs from which int8 learns the size of each channel. No benchmark of accuracy has them.
_EXAMPLE_PICTURES = ("collection/house/home0.webp", "breeds/keeshond/keeshond_10.webp")
_EXAMPLE_TEXTS = (
    "kettle",
    "a photo of a heron.",
    "two children are flying a red kite on the beach",
    "a blurry painting of mount fuji, with snow",
    "harpsichord, a keyboard instrument whose strings are plucked",
    "someone cuts vegetables in a small kitchen",
)

_parts: WeakKeyDictionary[Backbone, dict[str, Any]] = WeakKeyDictionary()
_making_parts = fork_safe_lock()
_tokenizing = fork_safe_lock()  # fast tokenizers refuse a second thread

InputT = TypeVar("InputT")
PartT = TypeVar("PartT")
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
    int8_layer = Int8Linear

    def __init__(
        self, backbone: Backbone, precision: Precision, cache: FeatureCache | None = None
    ) -> None:
        self.backbone = backbone
        self.precision = precision
        self.dtype = float_type(precision)
        self._cache = cache or FeatureCache()
        self._image_batch = 8 if backbone.device.type == "cpu" else 32
        self._variant = " singly" if is_deterministic() else ""

    @cached_property
    def cache_key(self) -> str:
        place = f"{self.backbone.device.type} {self.precision}{self._variant}"
        return f"{_FEATURES_VERSION} {self.backbone.cache_key} {place}"

    @property
    def tower(self) -> Tower:
        """The vision tower in `dtype`, in which any block can be trained."""
        return self.backbone.tower_in(self.dtype)

    def in_float32(self) -> "Encoder":
        """Return the encoder whose results are those of the exported model."""
        return Encoder(self.backbone, "float32", self._cache)

    def image_features(self, images: Sequence[EncodableImage], layer: int) -> Work[list[Tensor]]:
        """Return each image's tokens [T, W] at a layer of the tower."""

        def decode(batch: list[EncodableImage]) -> Tensor:
            return torch.stack([self.backbone.preprocess(image.open()) for image in batch])

        encode = partial(self.encode_pixels, layer=layer)
        slots = [self._image_slot(image, layer) for image in images]
        return (yield from _cached(_ENCODING, slots, images, encode, self._image_batch, decode))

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
            slots = [self._image_slot(image, readout.layer, layer) for image in images]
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
        is_exact_sum = self.precision == "int8" and is_fast_at_int8(self.backbone.device)
        group_of = self._exact_length if is_exact_sum else None
        rows = yield from _cached(
            "Encoding names", slots, token_ids, self.encode_tokens, _PROMPT_BATCH, group_of=group_of
        )
        return torch.stack(rows)

    def encode_words(self, words: Sequence[str], phase: str) -> Work[Tensor]:
        """Return the unit embeddings [words, D] of a long list that ships with the package."""
        features = yield from self.word_features(words, phase)
        return torch.cat([*map(self.backbone.embed_text_features, features.split(_READOUT_BATCH))])

    def word_features(self, words: Sequence[str], phase: str) -> Work[Tensor]:
        """Return text features [words, W], cached by the batch since there may be 100,000."""

        def encode(one_batch: list[Sequence[str]]) -> Tensor:
            return self.encode_tokens(self._tokenize(one_batch[0], "{}"))[None]

        batches = _word_batches(words)
        slots = self._word_slots(batches)
        phase = f"{phase}, in batches of {_WORD_BATCH}"
        features = torch.cat((yield from _cached(phase, slots, batches, encode, 1)))
        return features[by_length(words).argsort()]

    def encode_pixels(self, pixels: Tensor, layer: int) -> Tensor:
        """Return the tokens at a layer, without the cache."""
        tower = self._part("vision", self.make_frozen_tower) if layer else self.tower

        def encode(group: Tensor) -> Tensor:
            tokens = tower.stem(group.to(self.backbone.device)).to(self.dtype)
            return tower.forward_blocks(tokens, 0, layer).to(self.dtype)

        if self.backbone.device.type != "cpu":
            return encode(pixels)
        at_once = _INT8_TOKENS_AT_ONCE if self.precision == "int8" else _TOKENS_AT_ONCE
        groups = math.ceil(len(pixels) * self.backbone.token_shape[0] / at_once)
        return torch.cat(map_sharing_cores(encode, pixels.chunk(groups)))

    def encode_tokens(self, token_ids: Sequence[Tensor]) -> Tensor:
        """Return the text features of some prompts, without the cache."""
        backbone, trunk = self.backbone, self._part("text", self.make_trunk)
        on_device = torch.stack(list(token_ids)).to(backbone.device)
        with autocast(backbone.device, self.dtype):
            features = (
                trunk(on_device) if trunk else backbone.embed_tokens(backbone.model, on_device)
            )
        return features.float()

    def count_uncached_images(
        self, images: Sequence[EncodableImage], layer: int, split_layer: int | None = None
    ) -> int:
        slots = (self._image_slot(image, layer, split_layer) for image in images)
        return sum(key not in store for store, key in slots)

    def count_uncached_prompts(self, class_names: Sequence[str], template: str) -> int:
        slots = self._prompt_slots(self._tokenize(class_names, template))
        return sum(key not in store for store, key in slots)

    def count_uncached_words(self, words: Sequence[str]) -> int:
        slots = self._word_slots(_word_batches(words))
        return _WORD_BATCH * sum(key not in store for store, key in slots)

    def _part(self, name: str, make: Callable[[], PartT]) -> PartT:
        """Return a part of the model in this precision, which is made once for all encoders."""
        key = f"{name} {self.backbone.device} {self.precision} {self.is_exact}"
        parts = _parts.setdefault(self.backbone, {})
        # On one thread, so that int8's scales do not depend on the number of cores.
        with _making_parts, preemptible(None):
            if key not in parts:
                with torch_threads(1):
                    parts[key] = make()
        return parts[key]

    def make_frozen_tower(self) -> Tower:
        """Return a new vision tower in this precision, whose blocks cannot be trained."""

        def run_examples() -> None:
            pictures = (Image.open(ASSETS / name).convert("RGB") for name in _EXAMPLE_PICTURES)
            pixels = torch.stack(list(map(self.backbone.preprocess, pictures)))
            tower(pixels.to(self.backbone.device))

        tower = copy_sharing_weights(self.tower)
        self._freeze(tower.blocks, run_examples)
        return tower

    def make_trunk(self) -> TextTrunk | None:
        """Return a new text trunk in this precision, unless the text tower cannot be split."""

        def run_examples() -> None:
            assert trunk
            trunk(tokenize(self.backbone, _EXAMPLE_TEXTS).to(self.backbone.device))

        trunk = self.backbone.text_trunk()
        if trunk and self.precision != "bfloat16":  # which autocast gives the usual layers
            use_fastest_products(trunk.blocks)
            self._freeze(trunk.blocks, run_examples)
        if trunk:
            trunk.may_share_prefixes = self.is_exact
        return trunk

    def _freeze(self, blocks: Iterable[Any], run_examples: Callable[[], None]) -> None:
        for block in blocks:
            use_fastest_activation(block, self.precision == "int8")
        if self.precision == "int8":
            quantise(list(blocks), run_examples if self.is_exact else None, self.int8_layer)

    def _exact_length(self, token_ids: Tensor) -> int:
        """Whole numbers add up exactly, so int8 gives the same bits in any batch of one length."""
        trunk = self._part("text", self.make_trunk)
        return trunk.length_of(token_ids[None]) if trunk else len(token_ids)

    def _tokenize(self, class_names: Sequence[str], template: str) -> list[Tensor]:
        prompts = [template.replace("{}", name) for name in class_names]
        return list(tokenize(self.backbone, prompts))

    def _prompt_slots(self, token_ids: list[Tensor]) -> list[_CacheSlot]:
        store = self._cache.for_prompts()
        return [(store, f"{self.cache_key} prompt {row.tolist()}") for row in token_ids]

    def _word_slots(self, batches: Sequence[Sequence[str]]) -> list[_CacheSlot]:
        store = self._cache.shared
        return [(store, f"{self.cache_key} prompts {list(batch)}") for batch in batches]

    def _image_slot(
        self, image: EncodableImage, layer: int, split_layer: int | None = None
    ) -> _CacheSlot:
        key = f"{self.cache_key} layer {layer} {image.digest}"
        if self.precision == "int8" and split_layer not in (None, layer):
            key += f" in float32 from {split_layer}"
        return self._cache.for_image(image.path), key


def load_encoder(
    model: str,
    precision: Precision = "auto",
    cache: FeatureCache | None = None,
    depth: Depth = "readout",
) -> Work[Encoder]:
    """Load a model unless it is in memory, and return its encoder. `depth` guides "auto"."""
    if loaded_backbone(model) is None:
        yield Progress("Loading the model, which is downloaded on first use")
    backbone = load_backbone(model)
    return Encoder(backbone, choose_precision(precision, backbone.device, model, depth), cache)


def tokenize(backbone: Backbone, prompts: Sequence[str]) -> Tensor:
    """Return the prompts' token ids. -> [prompts, context length]"""
    # Every family was trained on lower case, but SigLIP 2's tokenizer does not lower it.
    with _tokenizing:
        return backbone.tokenize([prompt.lower() for prompt in prompts])


def by_length(words: Sequence[str]) -> Tensor:
    """Return an order that puts like lengths together, as a batch costs as much as its longest."""
    return torch.tensor(list(map(len, words))).argsort(stable=True)


def _word_batches(words: Sequence[str]) -> list[Sequence[str]]:
    return [[words[row] for row in rows.tolist()] for rows in by_length(words).split(_WORD_BATCH)]


def _cached(
    phase: str,
    slots: Sequence[_CacheSlot],
    inputs: Sequence[InputT],
    encode: Callable[[Any], Tensor],
    batch_size: int,
    decode: Callable[[list[InputT]], object] = list,
    group_of: Callable[[InputT], int] | None = None,
) -> Work[list[Tensor]]:
    """Return the tensor of each slot, encoding and storing those that are missing.

    `decode` makes a batch ready for `encode`, on another thread. It must not use the device.
    In deterministic mode each input is encoded alone, or with others of the same `group_of`.
    """
    input_by_slot = dict(zip(slots, inputs, strict=True))
    stored = {(store, key): store.get(key) for store, key in input_by_slot}
    known = {slot: tensor for slot, tensor in stored.items() if tensor is not None}
    missing = [slot for slot in input_by_slot if slot not in known]
    parts = _parts_of(
        missing, batch_size, group_of and (lambda slot: group_of(input_by_slot[slot]))
    )

    def decoded(part: Sequence[_CacheSlot]) -> object:
        return decode([input_by_slot[slot] for slot in part])

    @torch.no_grad()
    def encoded(batch: object) -> Tensor:
        return encode(batch).cpu()

    try:
        with closing(read_ahead(map(decoded, parts))) as batches:
            if is_deterministic():  # each thread decodes its own part
                results = parallel_map(lambda part: encoded(decoded(part)), parts)
            else:
                results = map(encoded, batches)
            for part in parts:
                yield Progress(phase, len(known) - len(stored) + len(missing), len(missing))
                for (store, key), tensor in zip(part, next(results), strict=True):
                    known[store, key] = tensor
                    store.put(key, tensor)
    finally:
        for store in {store for store, _ in missing}:
            store.trim()
    return [known[slot] for slot in slots]


def _parts_of(
    items: list[InputT], batch_size: int, group_of: Callable[[InputT], int] | None
) -> list[Sequence[InputT]]:
    """Divide the items into the batches that are encoded."""
    if not is_deterministic():
        return _in_batches(items, batch_size)
    if group_of is None:
        return _in_batches(items, 1)
    groups = groupby(sorted(items, key=group_of), group_of)
    return [part for _, group in groups for part in _in_batches(list(group), batch_size)]


def _in_batches(items: Sequence[InputT], size: int) -> list[Sequence[InputT]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
