"""The server's shared state, and the jobs that visitors can start."""

import math
import shutil
from functools import cached_property
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from diet_core.audit.gathering import AuditPictures
from diet_core.config.settings import Settings
from diet_core.data.reader import forget_pictures
from diet_core.data.task import Task, breeds_task
from diet_core.errors import DietError
from diet_core.lessons.recordings import FIRST_RUN, recorded_run
from diet_core.models.loading import loaded_backbone, preload_libraries
from diet_core.progress import Work
from diet_core.records.run import Run
from diet_core.training.estimate import DeviceSpeed
from diet_core.training.preparation import prepare

from .engine import Engine
from .hosting import Hosting
from .jobs import Job
from .scheduler import TURN_SECONDS, Scheduler
from .sessions import Session, SessionStore, StoredRun
from .ttl_cache import KEPT_SECONDS

GONE = (
    f"The server no longer has this. It keeps a visitor's work for {KEPT_SECONDS // 60} idle "
    "minutes, and until it restarts. Run it again."
)
VISITOR_HEADER = "x-diet-visitor"


class Lab:
    """All that the server's requests share: its hosting, engine, sessions and queue."""

    def __init__(self, hosting: Hosting | None = None) -> None:
        self._hosting = hosting or Hosting.from_environment()
        self.engine = Engine(self.hosting.is_zero_gpu)
        self.sessions = SessionStore()
        self.scheduler = Scheduler()
        self.start_up = Job(self._start_up, lease_ends=math.inf)
        self.warm_up = Job(lambda _: _warm_up(self.hosting.settings({})), 60, lease_ends=math.inf)

    @property
    def hosting(self) -> Hosting:
        """The limits for whoever sent the request that is being answered."""
        request: Any = LocalContext.request.get(None)
        is_wrapped = isinstance(request, gr.Request)  # for an event, and not for a script's call
        return self._hosting.for_request(request.request if is_wrapped else request)

    def get_ready(self) -> None:
        """Start loading the libraries and the model, in the background."""
        self.scheduler.submit(self.start_up)
        self.scheduler.submit(self.warm_up)

    @property
    def missing_model(self) -> str:
        """Why the page's model is not there, once loading it has failed."""
        return "" if loaded_backbone(self.hosting.models[0]) else self.warm_up.error

    @cached_property
    def recording(self) -> StoredRun:
        """The recorded run that the page opens on."""
        return StoredRun(recorded_run(FIRST_RUN), AuditPictures.of_task(breeds_task()), "recording")

    def session(self, request: gr.Request) -> Session:
        """Return the session of the visitor who sent an event."""
        return self.sessions.of_page(request.session_hash, request.headers.get(VISITOR_HEADER))

    def delete(self, session: Session) -> None:
        """Delete all of a visitor's work, and return only when it is gone."""
        self.sessions.close(session.id)
        self.scheduler.wait_for_step(session.id)  # which may still write features
        shutil.rmtree(session.folder, ignore_errors=True)
        forget_pictures()

    def stored_run(self, run_id: object) -> StoredRun:
        """Return the recording or a visitor's run, by its id."""
        stored = self.recording if run_id == self.recording.id else self.sessions.run(run_id)
        if stored is None:
            raise DietError(GONE)
        return stored

    def usable_run(self, run_id: object) -> StoredRun:
        """Return a run whose model may be loaded. A server need not offer the recording's."""
        stored = self.stored_run(run_id)
        self.hosting.settings({"model": stored.run.settings.model})
        return stored

    def submit(self, session: Session, job: Job) -> Job:
        """Queue a job, in place of the session's earlier one of its kind."""
        job.owner = session.id
        job.turn_seconds = TURN_SECONDS if self.hosting.is_public else math.inf
        if job.is_active:
            self.scheduler.submit(job)  # first, so that a full queue leaves the earlier job alone
            self.warm_up.cancel()  # what it has computed so far is in the cache
        session.cancel(job.kind)
        session.jobs[job.kind, job.about] = job
        return job

    def start_run(self, session: Session, task: Task, settings: Settings) -> Job:
        """Queue a run, or answer at once from the cache."""

        def keep(job: Job, run: Run) -> StoredRun:
            is_cached = job.run is None  # a cached run comes without events
            job.run = run
            stored = StoredRun(run, AuditPictures.of_task(task), is_cached=is_cached)
            return self.sessions.store(session, stored)

        def work(job: Job) -> Work[Any]:
            run = yield from self.engine.run(task, settings, lambda: job.stop_requested, job.show)
            return keep(job, run)

        job = Job(work, kind="run")
        if run := self.engine.cached(task, settings):
            job.result = keep(job, run)
            job.state = "done"
        else:
            job.expected_seconds = self.engine.expected_seconds(task, settings)
        return self.submit(session, job)

    def _start_up(self, _: Job) -> Work[Any]:
        """Two threads can fail if both import the heavy libraries, or both use Apple's GPU."""
        preload_libraries()
        self.engine.speed = DeviceSpeed.measure()
        yield from ()


def _warm_up(settings: Settings) -> Work[Any]:
    """Load the model and encode the task that the page opens with."""
    yield from prepare(breeds_task(), settings)
