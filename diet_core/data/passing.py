"""Memory for what is derived from people's own pictures and words. Entries last an hour at most."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakSet

from cachetools import TTLCache

KEPT_SECONDS = 3600
SWEEP_SECONDS = 60  # between a server's calls of `forget_expired`

ValueT = TypeVar("ValueT")

_memories: WeakSet["PassingMemory"] = WeakSet()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a forked worker must not inherit a held lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class PassingMemory(Generic[ValueT]):
    """Past a total size of `capacity`, the least recently used go first."""

    def __init__(self, capacity: int, size_of: Callable[[ValueT], int]) -> None:
        self._size_of = size_of
        self.entries: TTLCache = TTLCache(capacity, KEPT_SECONDS - SWEEP_SECONDS, getsizeof=size_of)
        _memories.add(self)

    def get(self, key: Hashable) -> ValueT | None:
        with _lock:
            return self.entries.get(key)

    def put(self, key: Hashable, value: ValueT) -> None:
        if self._size_of(value) <= self.entries.maxsize:
            with _lock:
                self.entries[key] = value


def forget_expired(now: float) -> None:
    """`now` is on the clock of time.monotonic."""
    with _lock:
        for memory in _memories:
            memory.entries.expire(now)
