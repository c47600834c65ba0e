"""Caches for what is derived from visitors' own images and words. Entries last an hour at most."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar
from weakref import WeakSet

from cachetools import TTLCache

from diet_core.locks import fork_safe_lock

KEPT_SECONDS = 3600
SWEEP_SECONDS = 60  # between the calls of `expire_all`
IDLE_SECONDS = KEPT_SECONDS - SWEEP_SECONDS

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
        for each in _caches:
            each.entries.expire(now)
