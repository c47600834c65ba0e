"""Compute the frozen part of a model once per picture and per prompt."""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.cache import TensorCache
from diet_core.backbones.hardware import autocast
from diet_core.data.pictures import Picture, open_image
from diet_core.runs.record import Progress

# Raise this when decoding or the tower changes what a picture's features are.
_FEATURES_VERSION = 1
_WORD_BATCH = 32

Item = TypeVar("Item")
Encoding = Generator[Progress, None, list[Tensor]]


class Encoder:
    """Its methods yield Progress and return their result, on the CPU: use `yield from`."""

    def __init__(self, backbone: Backbone, dtype: torch.dtype) -> None:
        self.backbone, self.dtype = backbone, dtype
        self.tower = backbone.tower_in(dtype)
        self._cache = TensorCache()
        self._batch_size = 8 if backbone.device.type == "cpu" else 32
        self._prefix = f"{_FEATURES_VERSION} {backbone.fingerprint} {backbone.device.type} {dtype}"

    def features(self, pictures: Sequence[Picture], level: int) -> Encoding:
        """Each picture's tokens at a level of the tower. -> [T, W] each"""

        def encode(batch: list[Picture]) -> Tensor:
            images = (open_image(picture.file) for picture in batch)
            return self.encode_pixels(
                torch.stack(list(map(self.backbone.preprocess, images))), level
            )

        keys = [self._picture_key(picture, level) for picture in pictures]
        return (yield from self._cached("Encoding pictures", keys, pictures, encode))

    def names(self, names: Sequence[str], template: str) -> Encoding:
        """Each name's unit embedding. -> [D] each"""
        keys, token_ids = self._prompts(names, template)
        return (yield from self._cached("Encoding names", keys, token_ids, self._embed, 16))

    def words(self, words: Sequence[str], phase: str) -> Generator[Progress, None, Tensor]:
        """Unit embeddings [words, D]. They are cached in batches, as there may be 100,000."""

        def encode(batch: list[Sequence[str]]) -> Tensor:
            return self._embed(self._prompts(batch[0], "{}")[1])[None]

        batches = [words[i : i + _WORD_BATCH] for i in range(0, len(words), _WORD_BATCH)]
        keys = [f"{self._prefix} words {list(batch)}" for batch in batches]
        encoding = self._cached(f"{phase}, in batches of {_WORD_BATCH}", keys, batches, encode, 1)
        return torch.cat((yield from encoding))

    def encode_pixels(self, pixels: Tensor, level: int) -> Tensor:
        tokens = self.tower.stem(pixels.to(self.backbone.device)).to(self.dtype)
        return self.tower.climb(tokens, 0, level).to(self.dtype)

    def missing(self, pictures: Sequence[Picture], level: int) -> int:
        """How many are not in the cache."""
        return sum(self._picture_key(picture, level) not in self._cache for picture in pictures)

    def missing_names(self, names: Sequence[str], template: str) -> int:
        return sum(key not in self._cache for key in self._prompts(names, template)[0])

    def _embed(self, token_ids: list[Tensor]) -> Tensor:
        with autocast(self.backbone.device, self.dtype):
            embeddings = self.backbone.embed_tokens(torch.stack(token_ids).to(self.backbone.device))
        return F.normalize(embeddings.float(), dim=-1)

    def _prompts(self, names: Sequence[str], template: str) -> tuple[list[str], list[Tensor]]:
        """Cache keys, and token ids."""
        with self.backbone.tokenizing:
            token_ids = self.backbone.tokenize([template.replace("{}", name) for name in names])
        return [f"{self._prefix} text {row}" for row in token_ids.tolist()], list(token_ids)

    def _picture_key(self, picture: Picture, level: int) -> str:
        return f"{self._prefix} level {level} {picture.digest}"

    def _cached(
        self,
        phase: str,
        keys: list[str],
        items: Sequence[Item],
        encode: Callable[[list[Item]], Tensor],
        batch_size: int | None = None,
    ) -> Encoding:
        size = batch_size or self._batch_size
        by_key = dict(zip(keys, items, strict=True))
        found = {key: tensor for key in by_key if (tensor := self._cache.get(key)) is not None}
        missing = [key for key in by_key if key not in found]
        try:
            for start in range(0, len(missing), size):
                yield Progress(phase, start, len(missing))
                batch = missing[start : start + size]
                with torch.no_grad():
                    tensors = encode([by_key[key] for key in batch]).cpu()
                for key, tensor in zip(batch, tensors, strict=True):
                    found[key] = tensor
                    self._cache.put(key, tensor)
        finally:
            if missing:
                self._cache.trim()
        return [found[key] for key in keys]
