"""A piece of work with a model, which the scheduler advances a small step at a time."""

import contextvars
import logging
import secrets
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

from diet_core.backbones.cache import texts_are_private
from diet_core.errors import DietError, first_line
from diet_core.runs.record import Event, Progress, ResultT, Run, Step, follow

State = Literal["waiting", "running", "done", "failed", "cancelled"]
Work = Generator[Event, None, Any]

# Long enough for lost Wi-Fi, and for a hidden tab, whose timers fire once a minute.
LEASE_SECONDS = 120

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    """`work` yields events, and returns the result. Knowing the id is the right to see a job."""

    work: Callable[["Job"], Work]
    expected_seconds: float = 0  # it decides the lane
    kind: str = ""  # a visitor's new job replaces their earlier one of its kind
    owner: str = ""  # the visitor's id, or none for the server's own work
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    state: State = "waiting"
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    run: Run | None = None
    result: Any = None
    error: str = ""
    remark: str = ""  # why the server stopped it
    stop_requested: bool = False
    seconds: float = 0  # of computing
    seconds_training: float = 0
    lease_ends: float = field(default_factory=lambda: time.monotonic() + LEASE_SECONDS)
    _context: contextvars.Context = field(default_factory=contextvars.copy_context)
    _events: Work | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def is_stepping(self) -> bool:
        """Still true for a cancelled job, until the step that it is in has ended."""
        return self._events is not None

    def renew(self) -> None:
        self.lease_ends = time.monotonic() + LEASE_SECONDS

    def cancel(self) -> None:
        if self.is_active:
            self.state = "cancelled"

    def stop(self) -> None:
        """Once training has begun, stopping keeps the model as it stands."""
        self.stop_requested = True
        if self.run is None:
            self.cancel()

    def step(self) -> None:
        """Only the scheduler's thread calls this."""
        if self.is_active and time.monotonic() > self.lease_ends:
            self.remark = "The page was out of reach for too long."
            self.cancel()
        if self.is_active:
            started, is_training = time.monotonic(), self.run is not None
            self._context.run(self._advance)
            self.seconds += (seconds := time.monotonic() - started)
            self.seconds_training += seconds * is_training
        if not self.is_active and self._events is not None:
            try:
                self._events.close()
            except Exception:  # as below
                _log.exception("A job failed to close")
            self._events = None

    def _advance(self) -> None:
        try:
            if self._events is None:
                texts_are_private.set(bool(self.owner))
                self.state, self._events = "running", self.work(self)
            event = next(self._events)
        except StopIteration as end:
            self.result, self.state = end.value, "done"
        except DietError as error:
            self.error, self.state = str(error), "failed"
        except Exception as error:  # the thread has to live on for the next visitor
            _log.exception("A job failed")
            self.error = f"Something unexpected went wrong ({first_line(error)}). Try again."
            self.state = "failed"
        else:
            self.run = follow(self.run, event)
            if isinstance(event, Progress):
                self.progress = event
            elif isinstance(event, Step) and self.run:
                self.progress = Progress("Training", event.epoch, self.run.settings.epochs)


def as_part(
    work: Generator[Event, None, ResultT], label: str, done: int, total: int
) -> Generator[Progress, None, ResultT]:
    """One of a job's several runs. Only its progress is passed on."""
    with closing(work):
        while True:
            try:
                event = next(work)
            except StopIteration as end:
                return end.value
            if isinstance(event, Progress | Step):
                doing = f"epoch {event.epoch}" if isinstance(event, Step) else event
                yield Progress(f"{label} ({doing}). Runs done", done, total)
