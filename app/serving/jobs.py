"""A piece of work with a model, which the scheduler advances a small step at a time.

Follow a generator that may block, without blocking the thread that serves everyone.
"""

import contextvars
import logging
import math
import queue
import secrets
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

from diet_core.data.files import ImageFile
from diet_core.records.run import Run
from diet_core.utils.concurrency import work_clock
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.progress import Progress, Work

State = Literal["waiting", "running", "done", "failed", "cancelled"]

RUN = "run"  # the kind of job that Unlearn starts
LESSON = "lesson"

# A page is away once it has not asked for so long. A hidden tab's timers fire once a minute.
LEASE_SECONDS = 120

# Work yields this while it waits for something else, and other jobs go first for a moment.
PAUSE = Progress("Waiting")
PAUSE_SECONDS = 0.05

_UNDISTURBED_SECONDS = 2

_log = logging.getLogger(__name__)


_END = object()


@dataclass(eq=False)
class Job:
    """Work in the queue, with its state and result."""

    work: Callable[["Job"], Work[Any]] | None  # none, if it is done from the start
    expected_seconds: float = 0  # it decides the lane
    kind: str = ""  # a visitor has one job of each kind under way
    about: str = ""  # the run, or the run and concept, that its result belongs to
    owner: str = ""  # the visitor's id, or none for the server's own work
    turn_seconds: float = math.inf  # of computing, after which it gives way to others
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    state: State = "waiting"
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    files: Sequence[ImageFile] = ()  # that it reads, and that must not be deleted meanwhile
    run: Run | None = None  # as far as it has come
    result: Any = None
    edition: int = 0  # counts the changes of `run` and `result`
    error: str = ""
    remark: str = ""  # why the server stopped it
    stop_requested: bool = False
    seconds: float = 0  # of computing
    seconds_training: float = 0
    lease_ends: float = field(default_factory=lambda: time.monotonic() + LEASE_SECONDS)
    resumes_at: float = 0
    # The request's context, from which ZeroGPU reads whose quota to charge.
    _context: contextvars.Context = field(default_factory=contextvars.copy_context)
    _steps: Work[Any] | None = None
    _has_shown: bool = False

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def is_stepping(self) -> bool:
        """Whether the work is open, as it is for a cancelled job until its present step ends."""
        return self._steps is not None

    @property
    def is_attended(self) -> bool:
        """Whether a page has asked after it lately."""
        return time.monotonic() < self.lease_ends

    @property
    def has_moved(self) -> bool:
        """Whether its run has two epochs to show. Drawing one alone would only delay the next."""
        return self.run is not None and len(self.run.epoch_logs) > 1

    @property
    def live_run(self) -> Run | None:
        """The run under way. Drawing a quick one would slow it, and its end is a moment away."""
        is_slow = self._has_shown or self.seconds_training > _UNDISTURBED_SECONDS
        return self.run if self.is_active and is_slow and self.has_moved else None

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self.resumes_at

    def show_run(self, run: Run) -> None:
        self._has_shown |= bool(run.metadata.pending) or run.settings.depth != "readout"
        self.run = run
        self.edition += 1

    def show(self, result: Any) -> None:
        self.result = result
        self.edition += 1

    def renew(self) -> None:
        """Extend the lease, since someone still waits for the result."""
        self.lease_ends = time.monotonic() + LEASE_SECONDS

    def cancel(self) -> None:
        if self.is_active:
            self.state = "cancelled"

    def stop(self) -> None:
        """Ask the job to end. A run that has begun to train keeps the model as it stands."""
        self.stop_requested = True
        if not (self.run and self.run.epoch_logs):
            self.cancel()

    def step(self) -> None:
        """Advance the work to its next progress. Only the scheduler calls this."""
        if self.is_active:
            started = work_clock()
            is_training = self.run is not None
            self._context.run(self._advance)
            seconds = work_clock() - started
            self.seconds += seconds
            if is_training:
                self.seconds_training += seconds
        if not self.is_active and self._steps is not None:
            try:
                self._steps.close()
            except Exception:  # as below
                _log.exception("A job failed to close")
            self._steps = None

    def _advance(self) -> None:
        try:
            if self._steps is None:
                assert self.work
                self.state = "running"
                self._steps = self.work(self)
            progress = next(self._steps)
            if progress is PAUSE:
                self.resumes_at = time.monotonic() + PAUSE_SECONDS
            else:
                self.progress = progress
        except StopIteration as end:
            self.show(end.value)
            self.state = "done"
        except DietError as error:
            self.error = str(error)
            self.state = "failed"
        except Exception as error:  # the thread has to live on for the next visitor
            _log.exception("A job failed")
            self.error = f"Something unexpected went wrong ({first_line(error)}). Try again."
            self.state = "failed"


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
