"""Sessions: the uploads, jobs and finished runs that the server holds for each visitor."""

import logging
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import Dataset
from diet_core.data.files import ImageFile
from diet_core.data.reader import clear_image_caches
from diet_core.data.task import Task
from diet_core.drawing.sheet import Sheet
from diet_core.figures.comparison import ShotCurves, TaskIdentity
from diet_core.figures.run_view import changed_settings
from diet_core.io.link import Link
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize
from diet_core.utils.scratch import keep_scratch_fresh, scratch_folder
from diet_core.words.exploration import EncodedDataset

from .caches import IDLE_SECONDS, SESSION_FOLDER_PREFIX, SWEEP_SECONDS, TtlCache, expire_all
from .jobs import RUN, Job
from .memory import Holdings, allowance, bytes_besides, bytes_in, require_fit

RUNS_KEPT = 32


@dataclass(eq=False)
class StoredRun:
    """A finished run in a session, with the task and settings that were asked for."""

    run: Run
    settings: Settings  # as requested, before the run filled in their defaults
    task: Task | None = None  # unknown for a run that was loaded from a file
    link: Link | None = None  # describes its task
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0  # counts the visitor's runs from 1. The recording has 0
    is_cached: bool = False  # whether it came from the cache of identical runs
    pending_map: "Future[np.ndarray] | None" = None  # its UMAP, while that is being computed
    map_error: str = ""

    @property
    def name(self) -> str:
        origin = "" if self.task else " (loaded)"
        return f"{self.number or 'Recording'}: {self.run.metadata.method_title}{origin}"

    @cached_property
    def label(self) -> str:
        """Its name, its concepts, and the settings that differ from those the page opens with."""
        metadata = self.run.metadata
        shots = metadata.settings.shots
        differences = [
            pluralize(shots, "shot") if 0 < shots != Settings().shots else "",
            changed_settings(metadata.settings, Settings(seed=recorded_seed())),
            "after an earlier run" if metadata.start else "",
        ]
        return ", ".join(filter(None, [self.name, metadata.subject, *differences]))

    @cached_property
    def bytes(self) -> int:
        return bytes_in(self.run)

    @property
    def holding(self) -> Holdings:
        return {id(self.run.result): self.bytes}


class WorkDeletedError(DietError):
    """The visitor's work was deleted, so their page has to continue under a new id."""


@dataclass(eq=False)
class UploadBatch:
    """Files that are uploaded together."""

    id: str
    folder: Path
    sizes: dict[int, int] = field(default_factory=dict)  # of the complete files, by their index
    arriving: int = 0  # bytes received so far of the incomplete files
    answer: dict[str, Any] | DietError | None = None  # the outcome of `uploads.claim`
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Upload:
    """A visitor's own pictures."""

    id: str = ""
    files: Sequence[ImageFile] = ()
    dataset: Dataset | None = None  # if they came in classes
    are_photos: bool = False  # from the visitor's camera
    remark: str = ""  # on what became of the earlier ones


@dataclass(eq=False)
class Session:
    """All that the server holds for one browser tab, or for one call of the endpoint."""

    id: str
    # When a page sees this change, it knows that its earlier session has expired.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    batches: dict[str, UploadBatch] = field(default_factory=dict)  # the latest, by purpose
    # By id, the newest last. The form says which is in use, and earlier runs may need the others.
    uploads: dict[str, Upload] = field(default_factory=dict)
    picker: dict[str, Any] | None = None  # the thumbnails from which the visitor picks shots
    runs: list[StoredRun] = field(default_factory=list)
    runs_made: int = 0
    choices: dict[str, str] = field(default_factory=dict)  # in dropdowns, such as the run on show
    shot_curves: dict[TaskIdentity, ShotCurves] = field(default_factory=dict)
    jobs: dict[tuple[str, str], Job] = field(default_factory=dict)  # the latest, by kind and about
    drawings: dict[tuple[str, int], Sheet] = field(default_factory=dict)  # by run and concept
    result_bytes: dict[tuple[str, str], int] = field(default_factory=dict)  # by run and name
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)  # by kind. See `refuse`
    # The Subspaces tab's encoded dataset, after the inputs that it was computed from.
    exploration: tuple[tuple[object, ...], EncodedDataset] | None = None
    last_seen: float = field(default_factory=time.monotonic)
    is_closed: bool = False
    # The request of their latest Gradio event. Only those carry a visitor's token for ZeroGPU.
    event_request: Any = None

    @cached_property
    def _storage(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(
            prefix=SESSION_FOLDER_PREFIX, dir=scratch_folder(), ignore_cleanup_errors=True
        )

    @property
    def folder(self) -> Path:
        """A folder that Gradio does not serve. It is deleted with the session or the process."""
        folder = Path(self._storage.name)
        if not (self.is_closed or folder.exists()):  # a cleaner of temporary files has taken it
            (scratch_folder() / folder.name).mkdir(mode=0o700, exist_ok=True)
        return folder

    @property
    def newest_upload(self) -> Upload:
        return next(reversed(self.uploads.values()), Upload())

    @property
    def active_jobs(self) -> list[Job]:
        return [job for job in list(self.jobs.values()) if job.is_active]

    @property
    def awaits_second_epoch(self) -> bool:
        """Whether a run has started, but has no second epoch to animate yet."""
        job = self.latest(RUN)
        return bool(job and job.state == "running" and not job.has_two_epochs)

    def keep_alive(self) -> None:
        self.last_seen = time.monotonic()

    def latest(self, kind: str, about: str | None = None) -> Job | None:
        """Return the latest job of this kind. If `about` is given, the job's has to match it."""
        jobs = reversed(list(self.jobs.values()))
        return next((job for job in jobs if job.kind == kind and about in (None, job.about)), None)

    def refuse(self, kind: str, reason: str) -> None:
        """Record why a press started no job. It is only an aside if another job is under way."""
        job = self.latest(kind)
        self.refusals[kind] = {"aside" if job and job.is_active else "refusal": reason}

    def refusal(self, kind: str) -> dict[str, str]:
        return {"refusal": "", **self.refusals.get(kind, {})}

    def add(self, job: Job) -> None:
        """Make a job the latest of its kind, and cancel the others."""
        for earlier in self.active_jobs:
            if earlier.kind == job.kind:
                earlier.cancel()
        self.jobs.pop((job.kind, job.about), None)
        self.jobs[job.kind, job.about] = job
        self.refusals.pop(job.kind, None)

    def holdings(self, without: Collection[str] = ()) -> Holdings:
        """Return the size of each run, audit and drawing, except for the runs with these ids."""
        sizes = self.result_bytes.copy().items()
        held: Holdings = {(self.id, *key): size for key, size in sizes if key[0] not in without}
        for stored in list(self.runs):
            if stored.id not in without:
                held |= stored.holding
        return held

    def drop(self, stored: StoredRun) -> None:
        """Remove a run, with its drawings and the jobs that are about it."""
        if stored in self.runs:
            self.runs.remove(stored)
        self.drawings = {key: sheet for key, sheet in self.drawings.items() if key[0] != stored.id}
        sizes = self.result_bytes.copy().items()
        self.result_bytes = {key: size for key, size in sizes if key[0] != stored.id}
        for key, job in list(self.jobs.items()):
            if job.result is stored or job.about.startswith(stored.id):
                job.cancel()
                self.jobs.pop(key, None)

    def close(self) -> None:
        """Cancel the session's jobs, and delete its files."""
        self.is_closed = True
        for job in self.active_jobs:
            job.cancel()
        if "_storage" in vars(self):  # making a folder just to delete it fails on a full disk
            shutil.rmtree(self.folder, ignore_errors=True)


class SessionStore:
    """The open sessions. A background thread closes the idle ones."""

    def __init__(self) -> None:
        self._by_id: dict[str, Session] = {}
        self._closed = TtlCache[bool](100_000)
        self._lock = threading.Lock()
        self._storing = threading.Lock()  # so that two visitors are not given the same memory
        self._thumbnails_since = time.monotonic()
        threading.Thread(target=self._sweep_forever, name="diet-sweeper", daemon=True).start()

    def get(self, session_id: str) -> Session:
        """Return the session with this id, creating it if the id is new."""
        with self._lock:
            if self._closed.get(session_id):  # a late upload must not recreate it
                raise WorkDeletedError("This visitor's work was deleted.")
            if session_id not in self._by_id:
                self._by_id[session_id] = Session(session_id)
            return self._by_id[session_id]

    def close(self, session_id: str) -> None:
        """Close a session and delete its data. Its id cannot be used again."""
        self._closed.put(session_id, True)
        self._remove(lambda session: session.id == session_id)

    def store(self, session: Session, stored: StoredRun, is_public: bool) -> None:
        """Add a run, or refuse it if it cannot fit."""
        with self._storing:
            self._make_room(session, stored.holding, is_public)
            stored.number = session.runs_made = session.runs_made + 1
            session.runs.append(stored)
            if len(session.runs) > RUNS_KEPT:
                session.drop(session.runs[0])

    def reserve(self, session: Session, run_id: str, name: str, size: int, is_public: bool) -> None:
        """Count a run's audit or drawing, in place of an earlier one of that name, or refuse it."""
        with self._storing:
            self._make_room(session, {(session.id, run_id, name): size}, is_public, spared=run_id)
            session.result_bytes[run_id, name] = size

    def allowance(self, session: Session, is_public: bool) -> int:
        return allowance(session.holdings(), self._held_by_others(session), is_public)

    def sweep(self, now: float) -> None:
        """Close idle sessions, and drop what has expired from the caches."""
        self._remove(lambda session: now - session.last_seen > IDLE_SECONDS)
        expire_all(now)
        keep_scratch_fresh()
        if now - self._thumbnails_since > IDLE_SECONDS:
            clear_image_caches()
            self._thumbnails_since = now

    def _make_room(
        self, session: Session, new: Holdings, is_public: bool, spared: str = ""
    ) -> None:
        """Drop as few of the visitor's own oldest runs as will do. A refusal drops none."""
        others = self._held_by_others(session)
        allowed = allowance(session.holdings(), others, is_public)
        droppable = [stored for stored in list(session.runs) if stored.id != spared]
        if is_public:  # on their own machine, a visitor's latest work is kept whatever its size
            remaining = session.holdings(without=[stored.id for stored in droppable])
            require_fit(bytes_besides(remaining | new, others), allowed)
        for stored in droppable:
            if bytes_besides(session.holdings() | new, others) > allowed:
                session.drop(stored)

    def _held_by_others(self, session: Session) -> Holdings:
        with self._lock:
            others = [other for other in self._by_id.values() if other is not session]
        return {key: size for other in others for key, size in other.holdings().items()}

    def _remove(self, is_gone: Callable[[Session], bool]) -> None:
        with self._lock:
            keys = [key for key, session in self._by_id.items() if is_gone(session)]
            gone = [self._by_id.pop(key) for key in keys]
        for session in gone:
            session.close()

    def _sweep_forever(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            try:
                self.sweep(time.monotonic())
            except Exception:  # this thread has to survive, or uploads would stay for ever
                logging.getLogger(__name__).exception("Idle visitors' work was not deleted")
