"""Progress and warnings in a terminal."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from diet_core.utils.errors import DietWarning
from diet_core.utils.progress import Progress, ResultT, Work, drain

_LOG_SECONDS = 15


def with_progress(work: Work[ResultT]) -> ResultT:
    """Run the work to its end. A terminal shows a status line, and a log gets occasional lines."""
    next_log = time.monotonic() + _LOG_SECONDS

    def show(progress: Progress) -> None:
        nonlocal next_log
        status.set_description_str(str(progress))
        if status.disable and time.monotonic() > next_log:
            next_log = time.monotonic() + _LOG_SECONDS
            print(progress, file=sys.stderr, flush=True)

    with tqdm(disable=None, leave=False, bar_format="{desc}") as status:
        return drain(work, show)


def say(text: str) -> None:
    """Print a line at once, above the status line."""
    tqdm.write(text, file=sys.stdout)
    sys.stdout.flush()


def warn(message: str) -> None:
    tqdm.write(f"Warning: {message}", file=sys.stderr)


@contextmanager
def show_warnings_plainly() -> Iterator[None]:
    """Print each DietWarning as one line, without Python's file and line number."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if issubclass(category, DietWarning):
            warn(str(message))
        else:
            show_other(message, category, *details)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DietWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
