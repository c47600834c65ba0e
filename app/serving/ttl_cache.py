"""Caches for what is derived from visitors' own images and words. Entries last an hour at most."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakSet

import cachetools

KEPT_SECONDS = 3600
SWEEP_SECONDS = 60  # between the calls of `expire_all`
IDLE_SECONDS = KEPT_SECONDS - SWEEP_SECONDS

ValueT = TypeVar("ValueT")

_caches: WeakSet["TtlCache"] = WeakSet()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a forked worker must not inherit a held lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class TtlCache(Generic[ValueT]):
    """A thread-safe cache whose entries expire. Past `capacity`, the least recently used go."""

    def __init__(self, capacity: int, size_of: Callable[[ValueT], int]) -> None:
        self._size_of = size_of
        self.entries: cachetools.TTLCache = cachetools.TTLCache(
            capacity, IDLE_SECONDS, getsizeof=size_of
        )
        _caches.add(self)

    def get(self, key: Hashable) -> ValueT | None:
        with _lock:
            return self.entries.get(key)

    def put(self, key: Hashable, value: ValueT) -> None:
        if self._size_of(value) <= self.entries.maxsize:
            with _lock:
                self.entries[key] = value


def expire_all(now: float) -> None:
    """Drop the expired entries of every cache. `now` is on the clock of time.monotonic."""
    with _lock:
        for each in _caches:
            each.entries.expire(now)
