"""`Work[T]` is a long computation: a generator that yields `Progress` and returns a T."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Progress:
    """The phase that work is in, and how far it has come if that can be counted."""

    phase: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.phase}: {self.done:,} of {self.total:,}" if self.total else f"{self.phase}…"


Work = Generator[Progress, None, ResultT]


def drain(work: Work[ResultT], on_progress: Callable[[Progress], None] = lambda _: None) -> ResultT:
    """Run the work to its end, and return its result."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                return end.value
            on_progress(progress)


def map_progress(work: Work[ResultT], change: Callable[[Progress], Progress]) -> Work[ResultT]:
    """Run the work, and pass each of its progress reports through `change`."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                return end.value
            yield change(progress)
