"""The queue. One background thread does all work with a model, a small step at a time."""

import bisect
import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from diet_core.errors import DietError

from .jobs import PAUSE_SECONDS, Job

MOST_JOBS = 100
TURN_SECONDS = 600  # on a public server
_LANE_LIMITS = (10, 60)  # expected seconds


@dataclass(eq=False)
class _Lane:
    """Jobs that are served in order, and the time that they have had."""

    jobs: deque[Job] = field(default_factory=deque)
    seconds_served: float = 0

    def next_job(self) -> Job | None:
        return next((job for job in self.jobs if not job.is_paused), None)


class Scheduler:
    """A queue with lanes for quick, middling and long jobs, which share the time evenly.

    A job that has computed for `turn_seconds` is stopped once another visitor waits in its
    lane.
    """

    def __init__(self, turn_seconds: float = math.inf) -> None:
        self._turn_seconds = turn_seconds
        self._lanes = [_Lane() for _ in range(len(_LANE_LIMITS) + 1)]
        self._changed = threading.Condition()
        self._in_hand: Job | None = None
        threading.Thread(target=self._serve, name="diet-jobs", daemon=True).start()

    def submit(self, job: Job) -> None:
        with self._changed:
            if self.load >= MOST_JOBS:
                raise DietError(f"The queue is full, with {MOST_JOBS} jobs. Try again in a minute.")
            jobs = self._lane_of(job).jobs
            for each in list(jobs):
                if not (each.is_active or each is self._in_hand or each.is_stepping):
                    jobs.remove(each)
            jobs.append(job)
            self._changed.notify()

    @property
    def load(self) -> int:
        """The number of jobs that wait or run."""
        with self._changed:
            return sum(job.is_active for lane in self._lanes for job in lane.jobs)

    def ahead_of(self, job: Job) -> int:
        """Return how many jobs come before this one in its lane."""
        with self._changed:
            active = [each for each in self._lane_of(job).jobs if each.is_active]
        return active.index(job) if job in active else 0

    def _lane_of(self, job: Job) -> _Lane:
        return self._lanes[bisect.bisect_left(_LANE_LIMITS, job.expected_seconds)]

    def _serve(self) -> None:
        while True:
            self._serve_one_step()

    def _serve_one_step(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: any(lane.jobs for lane in self._lanes))
            ready = {lane: job for lane in self._lanes if (job := lane.next_job())}
            if not ready:
                self._changed.wait(PAUSE_SECONDS)
                return
            lane = min(ready, key=lambda each: each.seconds_served)
            for idle in (each for each in self._lanes if each not in ready):
                idle.seconds_served = lane.seconds_served  # idling earns no credit
            job = self._in_hand = ready[lane]
            is_awaited = any(each.is_active and each.owner != job.owner for each in lane.jobs)
        if is_awaited and job.seconds > self._turn_seconds and not job.stop_requested:
            job.remark = "Its turn was over, and others were waiting."
            job.stop()
        started = time.monotonic()
        job.step()
        lane.seconds_served += time.monotonic() - started
        if not job.is_active:
            job.step()  # cancelled from another thread a moment ago, it still has to close
            with self._changed:
                lane.jobs.remove(job)
                self._in_hand = None
