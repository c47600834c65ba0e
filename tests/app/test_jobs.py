import threading
import time

import pytest

from app.serving.jobs import PAUSE, RUN, Job, in_background
from app.serving.lab import _warm_up
from app.serving.scheduler import MOST_JOBS, Scheduler
from diet_core import DietError, Settings
from diet_core.data.task import breeds_task
from diet_core.training.pipeline import train
from diet_core.utils.concurrency import give_way
from diet_core.utils.progress import Progress, drain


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


def test_a_long_job_does_not_hold_up_shorter_ones():
    scheduler = Scheduler()
    closed = threading.Event()
    long = Job(endless(closed), 600)
    next_long = Job(answering, 600)
    middling = Job(answering, 20)
    short = Job(answering, 1)
    for job in (long, next_long, middling, short):
        scheduler.submit(job)
    assert finished(short).result == finished(middling).result == 42
    assert (long.state, scheduler.ahead_of(next_long)) == ("running", 1)
    long.stop()
    assert finished(next_long).result == 42
    assert closed.is_set()


def test_a_full_queue_refuses_and_a_withdrawn_job_makes_room():
    scheduler = Scheduler()
    jobs = [Job(endless(threading.Event())) for _ in range(MOST_JOBS)]
    for job in jobs:
        scheduler.submit(job)
    with pytest.raises(DietError, match="queue is full"):
        scheduler.submit(Job(answering))
    jobs[5].cancel()
    scheduler.submit(last := Job(answering))
    assert scheduler.ahead_of(last) == MOST_JOBS - 1
    for job in jobs:
        job.cancel()
    assert finished(last).result == 42


def test_waiting_drawings_leave_room_for_a_quick_run():
    scheduler = Scheduler()
    drawings = [Job(endless(threading.Event()), 300) for _ in range(MOST_JOBS)]
    for job in drawings:
        scheduler.submit(job)
    scheduler.submit(quick := Job(answering, 1))
    assert finished(quick).result == 42
    for job in drawings:
        job.cancel()


def test_a_turn_ends_only_when_someone_else_waits():
    scheduler = Scheduler()
    long = Job(endless(threading.Event()), owner="a", turn_seconds=0)
    own = Job(answering, owner="a")
    scheduler.submit(long)
    scheduler.submit(own)
    while long.seconds < 0.05:
        assert long.is_active
        time.sleep(0.005)
    scheduler.submit(other := Job(answering, owner="b"))
    assert finished(other).result == 42
    assert "others were waiting" in long.remark


def test_a_job_whose_page_is_away_lets_others_by_and_is_still_done():
    scheduler = Scheduler()
    scheduler.submit(first := Job(endless(threading.Event())))
    scheduler.submit(away := Job(answering, lease_ends=0))
    scheduler.submit(present := Job(answering))
    assert (scheduler.ahead_of(present), scheduler.ahead_of(away)) == (1, 2)
    first.cancel()
    assert finished(away).result == finished(present).result == 42


def test_a_quick_job_is_served_in_the_middle_of_a_long_step():
    has_begun = threading.Event()
    quick = Job(answering, 1)

    def one_long_step(_):
        has_begun.set()
        deadline = time.monotonic() + 30
        while quick.is_active and time.monotonic() < deadline:
            time.sleep(0.001)
            give_way()
        return quick.result
        yield

    scheduler = Scheduler()
    scheduler.submit(long := Job(one_long_step, 600))
    has_begun.wait(30)
    scheduler.submit(quick)
    assert finished(long).result == 42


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


def test_a_job_that_blocks_in_the_background_lets_its_lane_go_on():
    arrived, closed = threading.Event(), threading.Event()

    def blocking():
        arrived.wait(30)
        yield from endless(closed)(None)

    scheduler = Scheduler()
    scheduler.submit(waiting := Job(lambda _: in_background(blocking())))
    scheduler.submit(other := Job(answering))
    assert (finished(other).result, waiting.state) == (42, "running")
    waiting.cancel()
    finished(waiting)
    arrived.set()
    assert closed.wait(30)


def test_warming_up_encodes_the_first_runs_test_pictures_too(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    settings = Settings(model=tiny(), per_class=1)
    assert not any("Encoding" in step.phase for step in _warm_up(settings, is_zero_gpu=True))
    drain(_warm_up(settings, is_zero_gpu=False))
    assert not [event for event in train(breeds_task(), settings) if "Encoding" in event.phase]


def test_a_job_that_is_cancelled_in_its_last_step_does_not_finish():
    def work(job):
        yield from ()
        job.cancel()
        return 42

    job = Job(work)
    job.step()
    assert (job.state, job.result) == ("cancelled", None)


def test_a_job_that_is_cancelled_as_it_starts_does_not_run(monkeypatch):
    job = Job(answering)
    monkeypatch.setattr("app.serving.jobs.work_clock", lambda: job.cancel() or 0)
    job.step()
    assert (job.state, job.progress.phase, job.work) == ("cancelled", "Starting", None)


def test_a_job_that_has_begun_to_store_its_result_finishes():
    def work(job):
        yield from ()
        job.commit()
        job.cancel()
        return 42

    job = Job(work)
    job.step()
    assert (job.state, job.result) == ("done", 42)


def test_a_run_that_is_cancelled_in_its_last_step_is_not_stored(visit, lab, tiny_run, monkeypatch):
    page = visit(seed=999)
    session = lab.sessions.get(page.visitor)

    def cancelled_at_the_end(*_):
        while not session.latest(RUN):
            yield PAUSE
        session.latest(RUN).cancel()
        return tiny_run

    monkeypatch.setattr(lab.engine, "run", cancelled_at_the_end)
    assert page.unlearn()["status"]["state"] == "cancelled"
    lab.scheduler.wait_for_step(page.visitor)
    assert session.runs == []
