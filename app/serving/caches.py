"""Caches for what is derived from visitors' own images and words. It lasts an hour at most."""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakSet

from cachetools import TTLCache
from torch import Tensor

from diet_core.data.limits import MEGABYTE
from diet_core.models.cache import DiskCache, FeatureCache
from diet_core.utils.concurrency import fork_safe_lock

KEPT_SECONDS = 3600
SWEEP_SECONDS = 60  # between the calls of `expire_all`
IDLE_SECONDS = KEPT_SECONDS - SWEEP_SECONDS
SESSION_FOLDER_PREFIX = "diet-visitor-"

ValueT = TypeVar("ValueT")

_caches: WeakSet["TtlCache"] = WeakSet()
_lock = fork_safe_lock()


class TtlCache(Generic[ValueT]):
    """A `cachetools.TTLCache` that threads can share, and whose entries `expire_all` deletes."""

    def __init__(self, capacity: int, size_of: Callable[[ValueT], int] | None = None) -> None:
        self.entries: TTLCache = TTLCache(capacity, IDLE_SECONDS, getsizeof=size_of)
        _caches.add(self)

    def get(self, key: Hashable) -> ValueT | None:
        with _lock:
            return self.entries.get(key)

    def put(self, key: Hashable, value: ValueT) -> None:
        with _lock, suppress(ValueError):  # it is larger than the whole cache
            self.entries[key] = value


def expire_all(now: float) -> None:
    """Drop the expired entries of every cache. `now` is on the clock of time.monotonic."""
    with _lock:
        for cache in _caches:
            cache.entries.expire(now)


_prompts = TtlCache[Tensor](32 * MEGABYTE, lambda tensor: tensor.nbytes)


class PrivateFeatureCache(FeatureCache):
    """Shares nothing private: an upload's features stay beside it, and a text's stay in memory."""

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
