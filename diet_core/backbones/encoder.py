"""Compute the frozen part of a model once per picture and per prompt."""

from collections.abc import Callable, Generator, Sequence
from functools import cache
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.cache import TensorCache, TextCache
from diet_core.backbones.hardware import autocast
from diet_core.data.pictures import Picture, open_image
from diet_core.runs.record import Progress

# Raise this when decoding or the tower changes what a picture's features are.
_FEATURES_VERSION = 1
_WORD_BATCH = 32

Item = TypeVar("Item")
Entry = tuple[TensorCache, str]  # where a tensor is kept, and its key
Encoding = Generator[Progress, None, list[Tensor]]


class Encoder:
    """Its methods yield Progress and return their result, on the CPU: use `yield from`."""

    def __init__(self, backbone: Backbone, dtype: torch.dtype) -> None:
        self.backbone, self.dtype = backbone, dtype
        self.tower = backbone.tower_in(dtype)
        self._cache_beside, self._texts = cache(TensorCache), TextCache()
        self._batch_size = 8 if backbone.device.type == "cpu" else 32
        self._prefix = f"{_FEATURES_VERSION} {backbone.fingerprint} {backbone.device.type} {dtype}"

    def features(self, pictures: Sequence[Picture], level: int) -> Encoding:
        """Each picture's tokens at a level of the tower. -> [T, W] each"""

        def encode(batch: list[Picture]) -> Tensor:
            images = (open_image(picture.file) for picture in batch)
            return self.encode_pixels(
                torch.stack(list(map(self.backbone.preprocess, images))), level
            )

        entries = [self._picture_entry(picture, level) for picture in pictures]
        return (yield from self._cached("Encoding pictures", entries, pictures, encode))

    def names(self, names: Sequence[str], template: str) -> Encoding:
        """Each name's unit embedding. -> [D] each"""
        entries, token_ids = self._prompts(names, template)
        return (yield from self._cached("Encoding names", entries, token_ids, self._embed, 16))

    def words(self, words: Sequence[str], phase: str) -> Generator[Progress, None, Tensor]:
        """Unit embeddings [words, D]. They are cached in batches, as there may be 100,000."""

        def encode(batch: list[Sequence[str]]) -> Tensor:
            return self._embed(self._prompts(batch[0], "{}")[1])[None]

        batches = [words[i : i + _WORD_BATCH] for i in range(0, len(words), _WORD_BATCH)]
        entries = [(self._cache_beside(None), f"{self._prefix} words {list(b)}") for b in batches]
        phase = f"{phase}, in batches of {_WORD_BATCH}"
        return torch.cat((yield from self._cached(phase, entries, batches, encode, 1)))

    def encode_pixels(self, pixels: Tensor, level: int) -> Tensor:
        tokens = self.tower.stem(pixels.to(self.backbone.device)).to(self.dtype)
        return self.tower.climb(tokens, 0, level).to(self.dtype)

    def missing(self, pictures: Sequence[Picture], level: int) -> int:
        """How many are not in the cache."""
        entries = (self._picture_entry(picture, level) for picture in pictures)
        return sum(key not in place for place, key in entries)

    def missing_names(self, names: Sequence[str], template: str) -> int:
        return sum(key not in place for place, key in self._prompts(names, template)[0])

    def _embed(self, token_ids: list[Tensor]) -> Tensor:
        with autocast(self.backbone.device, self.dtype):
            embeddings = self.backbone.embed_tokens(torch.stack(token_ids).to(self.backbone.device))
        return F.normalize(embeddings.float(), dim=-1)

    def _prompts(self, names: Sequence[str], template: str) -> tuple[list[Entry], list[Tensor]]:
        """Each prompt's entry, and its token ids."""
        with self.backbone.tokenizing:
            token_ids = self.backbone.tokenize([template.replace("{}", name) for name in names])
        entries = [(self._texts, f"{self._prefix} text {row}") for row in token_ids.tolist()]
        return list(entries), list(token_ids)

    def _picture_entry(self, picture: Picture, level: int) -> Entry:
        beside = picture.file.path.parent if picture.file.is_upload else None
        return self._cache_beside(beside), f"{self._prefix} level {level} {picture.digest}"

    def _cached(
        self,
        phase: str,
        entries: Sequence[Entry],
        items: Sequence[Item],
        encode: Callable[[list[Item]], Tensor],
        batch_size: int | None = None,
    ) -> Encoding:
        size = batch_size or self._batch_size
        item_of = dict(zip(entries, items, strict=True))
        found = {(place, key): place.get(key) for place, key in item_of}
        known = {entry: tensor for entry, tensor in found.items() if tensor is not None}
        missing = [entry for entry in item_of if entry not in known]
        try:
            for start in range(0, len(missing), size):
                yield Progress(phase, start, len(missing))
                batch = missing[start : start + size]
                with torch.no_grad():
                    tensors = encode([item_of[entry] for entry in batch]).cpu()
                for (place, key), tensor in zip(batch, tensors, strict=True):
                    known[place, key] = tensor
                    place.put(key, tensor)
        finally:
            for place in {place for place, _ in missing}:
                place.trim()
        return [known[entry] for entry in entries]
