"""Computing whose every bit follows from its inputs.

A sum's rounding depends on how it is shared among threads, and on what else is in its batch. So
each piece of work gets one thread, and the cores are used by doing several pieces side by side.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import loky
import torch
from threadpoolctl import threadpool_limits

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def repeatably(device: torch.device) -> Iterator[None]:
    """Within this, no result depends on the number of cores or on what the cache holds."""
    workers = loky.cpu_count() if device.type == "cpu" else 1  # Apple's GPU takes one thread
    with (
        _one_torch_thread(),
        threadpool_limits(1),
        ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool,
    ):
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def is_repeatable() -> bool:
    return _pool.get() is not None


def side_by_side(function: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """Yield the results in order. Outside `repeatably`, each one in turn has all the threads."""
    pool = _pool.get()
    return pool.map(function, items) if pool else map(function, items)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
