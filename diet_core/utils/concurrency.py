"""Locks for a process that may fork, as a server on ZeroGPU does.

Let a server run other work in the middle of a step that takes seconds and cannot yield.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def fork_safe_lock() -> "threading.Lock":
    """Return a lock that a fork waits for, so that no worker inherits it held."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


class _ThreadState(threading.local):
    serve_others: Callable[[], None] | None = None
    seconds_preempted = 0.0


_state = _ThreadState()


@contextmanager
def preemptible(serve_others: Callable[[], None] | None) -> Iterator[None]:
    """Make `give_way` call this, on the present thread. Pass None while a lock is held."""
    earlier = _state.serve_others
    _state.serve_others = serve_others
    try:
        yield
    finally:
        _state.serve_others = earlier


def give_way(*_: object) -> None:
    """Wait while other work has its turn, if there is any."""
    if _state.serve_others:
        started = time.perf_counter()
        _state.serve_others()
        _state.seconds_preempted += time.perf_counter() - started


def work_clock() -> float:
    """Return seconds on a clock that stands still while this thread gives way."""
    return time.perf_counter() - _state.seconds_preempted
