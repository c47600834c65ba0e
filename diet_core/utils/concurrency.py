"""Fork-safe locks, reading ahead, and cooperative preemption of long steps.

A step that takes seconds calls `give_way` now and then, so that a server can run other work.
"""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

ItemT = TypeVar("ItemT")


class _ThreadState(threading.local):
    serve_others: Callable[[], None] | None = None
    seconds_preempted = 0.0


_state = _ThreadState()


def fork_safe_lock() -> "threading.Lock":
    """Return a lock that a fork (as on ZeroGPU) waits for, so that no child inherits it held."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def read_ahead(items: Iterable[ItemT]) -> Generator[ItemT, None, None]:
    """Yield the items. Another thread makes the next while the caller works on the last."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(list, islice(remaining, 1))
        while ready := coming.result():
            coming = thread.submit(list, islice(remaining, 1))
            yield ready.pop()


@contextmanager
def preemptible(serve_others: Callable[[], None] | None) -> Iterator[None]:
    """Make `give_way` call `serve_others` on this thread. Pass None while a lock is held."""
    earlier = _state.serve_others
    _state.serve_others = serve_others
    try:
        yield
    finally:
        _state.serve_others = earlier


def give_way(*_: object) -> None:
    """Let waiting work have its turn. Arguments are ignored, so it can be a tensor hook."""
    if _state.serve_others:
        started = time.perf_counter()
        _state.serve_others()
        _state.seconds_preempted += time.perf_counter() - started


def work_clock() -> float:
    """Return seconds on a clock that stands still while this thread gives way."""
    return time.perf_counter() - _state.seconds_preempted
