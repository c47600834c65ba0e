"""The lab, which all requests share, and the visitor, through whom a request uses it."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fastapi.requests import HTTPConnection

from diet_core.course.recordings import FIRST_RUN, live_settings, recorded_run
from diet_core.data.dataset import BREEDS, BREEDS_CONCEPT
from diet_core.data.reader import clear_image_caches
from diet_core.data.task import Task, breeds_task
from diet_core.io.link import Link
from diet_core.models.encoder import load_encoder
from diet_core.models.loading import loaded_backbone, preload_libraries
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.estimate import DeviceSpeed
from diet_core.training.measuring import encode_test_images
from diet_core.training.preparation import prepare
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work

from .caches import KEPT_SECONDS
from .engine import Engine
from .hosting import Hosting
from .jobs import RUN, Job
from .memory import bytes_in, require_fit
from .scheduler import TURN_SECONDS, Scheduler
from .sessions import Session, SessionStore, StoredRun

WHY_GONE = f"It keeps your work for {KEPT_SECONDS // 60} idle minutes, and until it restarts."


class Lab:
    """The server's one shared object: its configuration, engine, sessions and job queue."""

    def __init__(self, hosting: Hosting | None = None) -> None:
        self.hosting = hosting or Hosting.from_environment()
        self.engine = Engine(self.hosting.is_zero_gpu)
        self.sessions = SessionStore()
        self.scheduler = Scheduler()
        self.start_up = Job(self._start_up, lease_ends=math.inf)
        self.warm_up = Job(
            lambda _: _warm_up(self.hosting.settings({}), self.hosting.is_zero_gpu),
            60,
            lease_ends=math.inf,
        )

    def visitor(self, visitor_id: object, request: HTTPConnection | None) -> "Visitor":
        """Return the sender of a request. A browser makes a random id for each of its tabs."""
        if not (isinstance(visitor_id, str) and re.fullmatch("[0-9a-f]{32}", visitor_id)):
            raise DietError("The request needs a visitor's id of 32 hexadecimal digits.")
        hosting, headers = self.hosting.for_request(request), request.headers if request else {}
        return Visitor(self, self.sessions.get(visitor_id), hosting, headers)

    def get_ready(self) -> None:
        """Start loading the libraries and the model, in the background."""
        self.scheduler.submit(self.start_up)
        self.scheduler.submit(self.warm_up)

    @property
    def is_getting_ready(self) -> bool:
        return self.warm_up.state == "running" or self.start_up.is_stepping

    @property
    def missing_model(self) -> str:
        """Why the page's default model could not be loaded. Empty unless loading has failed."""
        error = self.warm_up.error
        return "" if error and loaded_backbone(self.hosting.models[0]) else error

    @cached_property
    def recording(self) -> StoredRun:
        """The recorded run that the page opens on."""
        run = recorded_run(FIRST_RUN)
        settings = live_settings(FIRST_RUN).changed(precision=run.settings.precision)
        link = Link(source=BREEDS, concepts=(BREEDS_CONCEPT,))
        return StoredRun(run, settings, breeds_task(), link, id="recording")

    def _start_up(self, _: Job) -> Work[Any]:
        """A job, as two threads can fail if both import large libraries or use Apple's GPU."""
        preload_libraries()
        self.engine.speed = DeviceSpeed.measure()
        yield from ()


class Visitor:
    """The sender of one request: their session, and the limits that apply to this request."""

    def __init__(
        self, lab: Lab, session: Session, hosting: Hosting, headers: Mapping[str, str]
    ) -> None:
        self.lab = lab
        self.session = session
        self.hosting = hosting
        self.headers = headers

    @property
    def runs(self) -> list[StoredRun]:
        """The visitor's runs, the newest first, and then the recording."""
        return [*reversed(self.session.runs), self.lab.recording]

    @property
    def on_show(self) -> StoredRun:
        """The run that all tabs display and work on: the one that was made or chosen last."""
        runs = self.runs
        return next((run for run in runs if run.id == self.session.choices.get(RUN)), runs[0])

    def stored_run(self, run_id: str) -> StoredRun:
        for stored in self.runs:
            if stored.id == run_id:
                return stored
        raise DietError(f"The server no longer has that run. {WHY_GONE}")

    def usable(self, stored: StoredRun) -> StoredRun:
        """Return the run if this server offers its model, which it may not for the recording."""
        self.hosting.settings({"model": stored.run.settings.model})
        return stored

    def submit(self, job: Job) -> Job:
        """Queue a job, in place of the session's earlier one of its kind."""
        job.owner = self.session.id
        job.turn_seconds = TURN_SECONDS if self.hosting.is_public else math.inf
        # The earlier result stays on show until there is a new one, in case this job fails.
        earlier = self.session.latest(job.kind, job.about)
        if earlier and job.result is None and job.kind != RUN:
            job.result = earlier.result
        if job.is_active:
            self.lab.scheduler.submit(job)  # first, so that a full queue cancels nothing
            self.lab.warm_up.cancel()  # what it has computed so far is in the cache
        self.session.add(job)
        return job

    def answer(self, kind: str, board: dict[str, Any], about: str = "") -> None:
        """Show a board that is already computed, without going through the queue."""
        self.submit(Job(None, kind=kind, about=about, state="done", result=board, edition=1))

    def start_run(self, task: Task, settings: Settings, link: Link | None = None) -> Job:
        """Queue a run, or answer at once from the cache. `link` names the task."""
        engine = self.lab.engine

        def keep(job: Job, run: Run) -> StoredRun:
            is_cached = job.run is None  # a cached run comes without events
            job.commit()
            return self.keep(StoredRun(run, settings, task, link, job.id, is_cached=is_cached))

        def work(job: Job) -> Work[StoredRun]:
            allowed = self.lab.sessions.allowance(self.session, self.hosting.is_public)

            def show(run: Run) -> None:
                if self.hosting.is_public:  # refused as it grows, before it has taken the memory
                    require_fit(bytes_in(run.epoch_logs), allowed)
                job.show_run(run)

            run = yield from engine.run(task, settings, lambda: job.stop_requested, show)
            return keep(job, run)

        job = Job(work, kind=RUN, files=task.files)
        if run := engine.cached(task, settings):
            job.result = keep(job, run)
            job.state = "done"
        else:
            job.expected_seconds = engine.expected_seconds(task, settings)
        return self.submit(job)

    def keep(self, stored: StoredRun) -> StoredRun:
        """Store a run, and put it on show."""
        self.lab.sessions.store(self.session, stored, self.hosting.is_public)
        self.put_on_show(stored)
        return stored

    def reserve(self, name: str, result: object, run_id: str = "") -> None:
        """Make room for an audit or a drawing. One that is about a run is deleted with it."""
        size = bytes_in(result)
        self.lab.sessions.reserve(self.session, run_id, name, size, self.hosting.is_public)

    def put_on_show(self, stored: StoredRun) -> None:
        """Show this run in every tab, and reset the choices that applied to the earlier one."""
        self.session.choices = {RUN: stored.id}

    def delete_work(self, /) -> None:
        """Delete all of the visitor's work, and return only when it is gone."""
        self.lab.sessions.close(self.session.id)
        self.lab.scheduler.wait_for_step(self.session.id)  # which may still write features
        self.session.close()
        clear_image_caches()


def _warm_up(settings: Settings, is_zero_gpu: bool) -> Work[Any]:
    """Load the model and encode the task that the page opens with."""
    if is_zero_gpu:  # whose workers compute features of their own, on the GPU
        yield from load_encoder(settings.model)
    else:
        yield from encode_test_images((yield from prepare(breeds_task(), settings)))
