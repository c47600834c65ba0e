"""Jobs: work with a model, written as generators that the scheduler advances step by step."""

import contextvars
import logging
import math
import os
import queue
import re
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from diet_core.data.files import ImageFile
from diet_core.records.run import Run
from diet_core.utils.concurrency import work_clock
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.paths import cache_folder
from diet_core.utils.progress import Progress, Work

JobState = Literal["waiting", "running", "done", "failed", "cancelled"]

RUN = "run"  # the kind of job that Unlearn starts
LESSON = "lesson"  # and the kind that a lesson starts

# A page counts as away after this long without polling. A hidden tab polls only once a minute.
LEASE_SECONDS = 120

# Work yields this while it waits for something else, and other jobs go first for a moment.
PAUSE = Progress("Waiting")
PAUSE_SECONDS = 0.05

_QUICK_RUN_SECONDS = 2  # a run that trains for less than this is not drawn live
_END = object()
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    """Work in the queue, with its state and result."""

    work: Callable[["Job"], Work[Any]] | None  # None for a job that is created as done
    expected_seconds: float = 0  # decides which of the scheduler's lanes it waits in
    kind: str = ""  # such as RUN. A visitor has at most one active job of each kind
    about: str = ""  # the run, or the run and concept, that its result belongs to
    owner: str = ""  # the visitor's id, or empty for the server's own work
    turn_seconds: float = math.inf  # after computing this long, it stops if others wait
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    state: JobState = "waiting"
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    files: Sequence[ImageFile] = ()  # the uploads that it reads, which must not be deleted yet
    run: Run | None = None  # the unfinished run, up to its latest epoch
    result: Any = None
    edition: int = 0  # counts the changes of `run` and `result`
    error: str = ""
    remark: str = ""  # why the server stopped it
    stop_requested: bool = False
    seconds: float = 0  # spent computing, without time in the queue
    seconds_training: float = 0
    lease_ends: float = field(default_factory=lambda: time.monotonic() + LEASE_SECONDS)
    resumes_at: float = 0  # after a PAUSE
    # The request's context, from which ZeroGPU reads whose quota to charge.
    _context: contextvars.Context = field(default_factory=contextvars.copy_context)
    _steps: Work[Any] | None = None
    _is_known_slow: bool = False
    _is_committed: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)  # for changes of `state`

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def is_stepping(self) -> bool:
        """Whether its generator is open. A cancelled job's stays open until the step ends."""
        return self._steps is not None

    @property
    def is_attended(self) -> bool:
        """Whether a page has polled for it within the last LEASE_SECONDS."""
        return time.monotonic() < self.lease_ends

    @property
    def has_two_epochs(self) -> bool:
        """Whether its run can be animated. Drawing the first epoch alone would delay the next."""
        run = self.run
        return run is not None and len(run.epoch_logs) > 1

    @property
    def live_run(self) -> Run | None:
        """The run to draw while it trains. None for a quick one, which drawing would slow down."""
        is_slow = self._is_known_slow or self.seconds_training > _QUICK_RUN_SECONDS
        return self.run if self.is_active and is_slow and self.has_two_epochs else None

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self.resumes_at

    def show_run(self, run: Run) -> None:
        self._is_known_slow |= bool(run.metadata.pending) or run.settings.depth != "readout"
        self.run = run
        self.edition += 1

    def show(self, result: Any) -> None:
        self.result = result
        self.edition += 1

    def renew(self) -> None:
        """Extend the lease, since someone still waits for the result."""
        self.lease_ends = time.monotonic() + LEASE_SECONDS

    def cancel(self) -> None:
        with self._lock:
            if self.is_active and not self._is_committed:
                if self.state == "waiting":  # it may never get the step that lets go of its work
                    self.work = None
                self.state = "cancelled"

    def commit(self) -> None:
        """Call this before storing a result. It raises if cancelled, and rules that out if not."""
        with self._lock:
            if self.state == "cancelled":
                raise DietError("The job was stopped.")
            self._is_committed = True

    def stop(self) -> None:
        """Ask the job to end. A run that has begun to train keeps the model as it stands."""
        self.stop_requested = True
        if not ((run := self.run) and run.epoch_logs):
            self.cancel()

    def step(self) -> None:
        """Advance the work to its next yield. Only the scheduler calls this."""
        if self.is_active:
            started = work_clock()
            is_training = self.run is not None
            self._context.run(self._advance)
            seconds = work_clock() - started
            self.seconds += seconds
            if is_training:
                self.seconds_training += seconds
        if not self.is_active:
            try:
                if self._steps is not None:
                    self._steps.close()
            except Exception:  # the scheduler's thread has to survive
                _log.exception("A job failed to close")
            self._steps = self.work = self.run = None  # they hold runs that no session counts

    def _move_to(self, state: JobState) -> bool:
        """Change the state, unless the job has been cancelled meanwhile."""
        with self._lock:
            if is_active := self.is_active:
                self.state = state
        return is_active

    def _advance(self) -> None:
        try:
            if self._steps is None:
                if not self._move_to("running"):
                    return
                assert self.work
                self._steps = self.work(self)
            progress = next(self._steps)
            if progress is PAUSE:
                self.resumes_at = time.monotonic() + PAUSE_SECONDS
            else:
                self.progress = progress
        except StopIteration as end:
            with self._lock:
                if self.is_active:
                    self.show(end.value)
                    self.state = "done"
        except Exception as error:  # the scheduler's thread has to survive
            self.error = error_message(error)
            self._move_to("failed")


def error_message(error: Exception) -> str:
    """Return what a visitor is told about an error. It names none of the server's own files."""
    message = str(error)
    if not isinstance(error, DietError):
        _log.error("A request or a job failed", exc_info=error)
        cause = getattr(error, "strerror", None) or first_line(error)
        message = f"Something unexpected went wrong ({cause}). Try again."
    folders = (str(Path(tempfile.gettempdir()).resolve() / "diet-"), f"{cache_folder()}{os.sep}")
    return re.sub(rf"({'|'.join(map(re.escape, folders))})[^\s:,)]*", "a file", message)


def in_background(events: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Run a blocking generator in a thread. Yield its events, and PAUSE while there is none."""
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
