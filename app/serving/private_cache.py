"""The feature cache for a visitor's work, which leaves nothing of theirs in the shared one."""

import os
from pathlib import Path

from torch import Tensor

from diet_core.data.limits import MEGABYTE
from diet_core.models.cache import DiskCache, FeatureCache

from .ttl_cache import TtlCache

SESSION_FOLDER_PREFIX = "diet-visitor-"

_prompts = TtlCache[Tensor](32 * MEGABYTE, lambda tensor: tensor.nbytes)


class PrivateFeatureCache(FeatureCache):
    """A cache that keeps an upload's features beside it, and typed words in memory for an hour."""

    def __init__(self) -> None:
        super().__init__()
        self._prompts = _PromptStore()
        self._by_folder: dict[Path, DiskCache] = {}

    def for_image(self, path: Path) -> DiskCache:
        if f"{os.sep}{SESSION_FOLDER_PREFIX}" not in str(path):
            return self.shared
        if path.parent not in self._by_folder:
            self._by_folder[path.parent] = DiskCache(path.parent)
        return self._by_folder[path.parent]

    def for_prompts(self) -> DiskCache:
        return self._prompts


class _PromptStore(DiskCache):
    """A store that reads the shared cache, and writes only to memory."""

    def __contains__(self, key: str) -> bool:
        return _prompts.get(key) is not None or super().__contains__(key)

    def get(self, key: str) -> Tensor | None:
        private = _prompts.get(key)
        return super().get(key) if private is None else private

    def put(self, key: str, tensor: Tensor) -> None:
        _prompts.put(key, tensor.clone())  # a view would hold its whole batch
