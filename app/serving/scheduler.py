"""The queue. All work with a model is done here, one small step at a time."""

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
_LANE_LIMITS = (10, 60)  # expected seconds
_LANE_SHARES = (32, 1, 1)  # of the time, while all have work


@dataclass(eq=False)
class _Lane:
    """Jobs that are served in order, and the time that they have had."""

    share: float
    jobs: deque[Job] = field(default_factory=deque)
    served: float = 0  # seconds, divided by the share
    in_hand: Job | None = None

    def in_order(self) -> list[Job]:
        """Return the jobs. One that has not begun, and whose page is away, lets the others by."""
        return sorted(self.jobs, key=lambda job: job.state == "waiting" and not job.is_attended)

    def next_job(self) -> Job | None:
        ready = (job for job in self.in_order() if not job.is_paused)
        return None if self.in_hand else next(ready, None)


class Scheduler:
    """A queue with lanes for quick, middling and long jobs.

    A job that has computed for its `turn_seconds` is stopped once another visitor waits in its
    lane. If its own page is away, its turn is only as long as the lease.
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
            if sum(each.is_active for each in lane.jobs) >= MOST_JOBS:
                raise DietError(f"The queue is full, with {MOST_JOBS} jobs. Try again in a minute.")
            for each in list(lane.jobs):
                if not (each.is_active or each is lane.in_hand or each.is_stepping):
                    lane.jobs.remove(each)
            if not lane.jobs:  # idling earns no credit
                lane.served = min((each.served for each in self._lanes if each.jobs), default=0)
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
            active = [each for each in self._lane_of(job).in_order() if each.is_active]
        return active.index(job) if job in active else 0

    def wait_for_step(self, owner: str) -> None:
        """Return once no step of this visitor's is under way."""

        def is_free() -> bool:
            return not any(lane.in_hand and lane.in_hand.owner == owner for lane in self._lanes)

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

    def _take_turn(self, lanes: Sequence[_Lane], served_below: float = math.inf) -> _Lane | None:
        """Return the lane that has had least time, with its next job in hand."""
        with self._changed:
            ready = {lane: job for lane in lanes if (job := lane.next_job())}
            lane = min(ready, key=lambda each: each.served, default=None)
            if lane is None or lane.served >= served_below:
                return None
            for paused in (each for each in self._lanes if not (each.in_hand or each.next_job())):
                paused.served = max(paused.served, lane.served)
            lane.in_hand = ready[lane]
            self._end_turn_if_over(ready[lane], lane)
            return lane

    def _end_turn_if_over(self, job: Job, lane: _Lane) -> None:
        others = (each for each in lane.jobs if each.is_active and each.owner != job.owner)
        turn = job.turn_seconds if job.is_attended else min(job.turn_seconds, LEASE_SECONDS)
        if job.seconds > turn and not job.stop_requested and any(e.is_attended for e in others):
            job.remark = "Its turn was over, and others were waiting."
            job.stop()

    def _step(self, lane: _Lane) -> None:
        job = lane.in_hand
        assert job is not None
        quicker = self._lanes[: self._lanes.index(lane)]
        served_before = lane.served
        started = work_clock()

        def charge() -> None:
            lane.served = served_before + (work_clock() - started) / lane.share

        def serve_quicker_lanes() -> None:
            charge()
            while due := self._take_turn(quicker, served_below=lane.served):
                self._interrupting.submit(self._step, due).result()

        with preemptible(serve_quicker_lanes):
            job.step()
        charge()
        has_ended = not job.is_active
        if has_ended:
            job.step()  # cancelled from another thread a moment ago, it still has to close
        with self._changed:
            lane.in_hand = None
            if has_ended:
                lane.jobs.remove(job)
            self._changed.notify_all()
