"""The job queue. All work with a model is done here, one small step at a time.

A job waits in one of three lanes, chosen by its expected duration. Each lane serves its jobs in
order, and the lanes share the computing time, so a quick run never waits for a long one to end.
"""

import bisect
import math
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from diet_core.utils.concurrency import preemptible, work_clock
from diet_core.utils.errors import DietError

from .jobs import LEASE_SECONDS, PAUSE_SECONDS, Job

MOST_JOBS = 100  # in a lane, so that long jobs never shut quick ones out
TURN_SECONDS = 600  # on a public server
_LANE_LIMITS = (10, 60)  # the expected seconds that separate quick, medium and long jobs
_LANE_SHARES = (32, 1, 1)  # of the computing time, while all lanes have work


@dataclass(eq=False)
class _Lane:
    """A queue of jobs of similar length, and the computing time that it has used."""

    share: float
    jobs: deque[Job] = field(default_factory=deque)
    used: float = 0  # seconds of computing, divided by the share
    current: Job | None = None  # the job whose step is running

    def in_order(self) -> list[Job]:
        """Return the jobs in turn. One that has not begun goes last if its page is away."""
        return sorted(self.jobs, key=lambda job: job.state == "waiting" and not job.is_attended)

    def next_job(self) -> Job | None:
        ready = (job for job in self.in_order() if not job.is_paused)
        return None if self.current else next(ready, None)


class Scheduler:
    """Runs jobs on a background thread, always from the lane that has used least of its share.

    A job that has computed for its `turn_seconds` is stopped once another visitor waits in its
    lane. If its own page is away, its turn lasts at most LEASE_SECONDS.
    """

    def __init__(self) -> None:
        self._lanes = [_Lane(share) for share in _LANE_SHARES]
        self._changed = threading.Condition()
        # A step that interrupts another needs its own thread, as torch keeps its modes by thread.
        self._interrupting = ThreadPoolExecutor(len(self._lanes) - 1, "diet-jobs")
        threading.Thread(target=self._serve, name="diet-jobs", daemon=True).start()

    def submit(self, job: Job) -> None:
        with self._changed:
            lane = self._lane_of(job)
            if sum(queued.is_active for queued in lane.jobs) >= MOST_JOBS:
                raise DietError(f"The queue is full, with {MOST_JOBS} jobs. Try again in a minute.")
            for queued in list(lane.jobs):
                if not (queued.is_active or queued is lane.current or queued.is_stepping):
                    lane.jobs.remove(queued)
            if not lane.jobs:  # an idle lane does not save up time
                lane.used = min((busy.used for busy in self._lanes if busy.jobs), default=0)
            lane.jobs.append(job)
            self._changed.notify_all()

    @property
    def load(self) -> int:
        """The number of jobs that wait or run."""
        with self._changed:
            return sum(job.is_active for lane in self._lanes for job in lane.jobs)

    def ahead_of(self, job: Job) -> int:
        """Return how many jobs come before this one in its lane."""
        with self._changed:
            active = [other for other in self._lane_of(job).in_order() if other.is_active]
        return active.index(job) if job in active else 0

    def wait_for_step(self, owner: str) -> None:
        """Return once no step of this visitor's is under way."""

        def is_free() -> bool:
            return not any(lane.current and lane.current.owner == owner for lane in self._lanes)

        with self._changed:
            self._changed.wait_for(is_free)

    def _lane_of(self, job: Job) -> _Lane:
        return self._lanes[bisect.bisect_left(_LANE_LIMITS, job.expected_seconds)]

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: any(lane.jobs for lane in self._lanes))
                if not (lane := self._take_turn(self._lanes)):
                    self._changed.wait(PAUSE_SECONDS)
                    continue
            self._step(lane)

    def _take_turn(self, lanes: Sequence[_Lane], used_below: float = math.inf) -> _Lane | None:
        """Return the lane that has used least time, after making its next job the current one."""
        with self._changed:
            ready = {lane: job for lane in lanes if (job := lane.next_job())}
            lane = min(ready, key=lambda candidate: candidate.used, default=None)
            if lane is None or lane.used >= used_below:
                return None
            for other in self._lanes:
                if not (other.current or other.next_job()):  # a paused lane saves up no time
                    other.used = max(other.used, lane.used)
            lane.current = ready[lane]
            self._end_turn_if_over(ready[lane], lane)
            return lane

    def _end_turn_if_over(self, job: Job, lane: _Lane) -> None:
        others = (other for other in lane.jobs if other.is_active and other.owner != job.owner)
        is_someone_waiting = any(other.is_attended for other in others)
        turn = job.turn_seconds if job.is_attended else min(job.turn_seconds, LEASE_SECONDS)
        if job.seconds > turn and not job.stop_requested and is_someone_waiting:
            job.remark = "Its turn was over, and others were waiting."
            job.stop()

    def _step(self, lane: _Lane) -> None:
        job = lane.current
        assert job is not None
        quicker = self._lanes[: self._lanes.index(lane)]
        used_before = lane.used
        started = work_clock()

        def charge() -> None:
            lane.used = used_before + (work_clock() - started) / lane.share

        def serve_quicker_lanes() -> None:
            charge()
            while due := self._take_turn(quicker, used_below=lane.used):
                self._interrupting.submit(self._step, due).result()

        with preemptible(serve_quicker_lanes):
            job.step()
        charge()
        has_ended = not job.is_active
        if has_ended:
            job.step()  # closes a job that another thread has only just cancelled
        with self._changed:
            lane.current = None
            if has_ended:
                lane.jobs.remove(job)
            self._changed.notify_all()
