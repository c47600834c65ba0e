import threading
import time

from app.jobs import Job, Scheduler
from diet_core import DietError
from diet_core.runs.record import Progress


def finished(job):
    deadline = time.monotonic() + 30
    while (job.is_active or job.is_stepping) and time.monotonic() < deadline:
        time.sleep(0.005)
    return job


def endless(closed):
    def work(_):
        try:
            while True:
                time.sleep(0.001)
                yield Progress("Working")
        finally:
            closed.set()

    return work


def answering(_):
    yield Progress("Thinking")
    return 42


def test_a_long_job_does_not_hold_up_a_short_one():
    scheduler, closed = Scheduler(), threading.Event()
    long, next_long, short = Job(endless(closed), True), Job(answering, True), Job(answering)
    for job in (long, next_long, short):
        scheduler.submit(job)
    assert finished(short).result == 42
    assert (long.state, scheduler.ahead_of(next_long)) == ("running", 1)
    long.stop()
    assert finished(next_long).result == 42
    assert closed.is_set()


def test_a_job_that_nobody_asks_after_is_cancelled():
    job = Job(endless(threading.Event()), lease_ends=time.monotonic() + 0.05)
    Scheduler().submit(job)
    assert finished(job).state == "cancelled"


def test_failures_end_in_a_message_and_the_next_job_runs():
    def failing(error):
        def work(_):
            yield Progress("Starting")
            raise error

        return Job(work)

    scheduler = Scheduler()
    jobs = [failing(DietError("Plain words.")), failing(KeyError("bug")), Job(answering)]
    for job in jobs:
        scheduler.submit(job)
    assert finished(jobs[2]).result == 42
    assert jobs[0].error == "Plain words."
    assert "unexpected" in jobs[1].error
