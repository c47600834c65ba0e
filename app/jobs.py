"""All work with a model goes through one background thread, a small step at a time."""

import contextvars
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Literal

from diet_core.errors import DietError, first_line
from diet_core.runs.record import Event, Progress, Run, Step, follow

State = Literal["waiting", "running", "done", "failed", "cancelled"]
Work = Generator[Event, None, Any]

# Long enough for lost Wi-Fi, and for a hidden tab, whose timers fire once a minute.
LEASE_SECONDS = 120

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    """`work` yields events, and returns the result. Knowing the id is the right to see a job."""

    work: Callable[["Job"], Work]
    is_long: bool = False
    kind: str = ""  # a visitor's new job replaces their earlier one of its kind
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    state: State = "waiting"
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    run: Run | None = None
    result: Any = None
    error: str = ""
    stop_requested: bool = False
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
        if time.monotonic() > self.lease_ends:
            self.cancel()
        if self.is_active:
            started, is_training = time.monotonic(), self.run is not None
            self._context.run(self._advance)
            self.seconds_training += (time.monotonic() - started) * is_training
        if not self.is_active and self._events is not None:
            self._events.close()
            self._events = None

    def _advance(self) -> None:
        try:
            if self._events is None:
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


class Scheduler:
    """Short and long jobs wait in lanes of their own, and the lanes share the time evenly."""

    def __init__(self) -> None:
        self._lanes: dict[bool, deque[Job]] = {False: deque(), True: deque()}
        self._long_lead = 0.0  # seconds that the long lane has had more than the short one
        self._changed = threading.Condition()
        threading.Thread(target=self._serve, name="diet-jobs", daemon=True).start()

    def submit(self, job: Job) -> None:
        with self._changed:
            self._lanes[job.is_long].append(job)
            self._changed.notify()

    def ahead_of(self, job: Job) -> int:
        with self._changed:
            active = [each for each in self._lanes[job.is_long] if each.is_active]
        return active.index(job) if job in active else 0

    def _serve(self) -> None:
        while True:
            self._serve_one_step()

    def _serve_one_step(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: any(self._lanes.values()))
            if not all(self._lanes.values()):
                self._long_lead = 0.0
            is_long = bool(self._lanes[True]) and self._long_lead <= 0
            job = self._lanes[is_long][0]
        started = time.monotonic()
        job.step()
        self._long_lead += (time.monotonic() - started) * (1 if is_long else -1)
        if not job.is_active:
            job.step()  # cancelled from another thread a moment ago, it still has to close
            with self._changed:
                self._lanes[is_long].popleft()
