"""Follow a generator that may block, without blocking the thread that serves everyone."""

import contextvars
import queue
import threading
from collections.abc import Generator
from contextlib import closing
from typing import Any

from .jobs import PAUSE

_END = object()


def in_background(events: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Yield the events as a thread of their own gets them, and PAUSE while there is none."""
    arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
    is_abandoned = threading.Event()

    def follow() -> None:
        try:
            with closing(events):
                for event in events:
                    if is_abandoned.is_set():
                        break
                    arrived.put(event)
        except Exception as error:  # raised again below, where the job reports it
            arrived.put(error)
        arrived.put(_END)

    # The request's context tells ZeroGPU whose quota to charge.
    threading.Thread(target=contextvars.copy_context().run, args=(follow,), daemon=True).start()
    try:
        while (event := PAUSE if arrived.empty() else arrived.get()) is not _END:
            if isinstance(event, Exception):
                raise event
            yield event
    finally:
        is_abandoned.set()
