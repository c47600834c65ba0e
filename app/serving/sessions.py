"""A finished run as a session holds it.

What the server holds for each visitor: uploads, jobs and finished runs.
"""

import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import Dataset
from diet_core.data.files import ImageFile
from diet_core.data.reader import forget_pictures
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
from .state import Json

RUNS_KEPT = 32
_BYTES_KEPT = 600_000_000  # for all visitors together


def run_bytes(run: Run) -> int:
    """Return roughly how much memory a finished run holds."""
    parts = (run.metadata, run.result, *run.epoch_logs)
    arrays = [each for part in parts for each in vars(part).values()]
    arrays += run.result.edit.arrays
    if start := run.metadata.start:
        arrays += start.edit.arrays
    thumbnails = sum(len(image.thumbnail) for image in run.metadata.images)
    return thumbnails + sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))


@dataclass(eq=False)
class StoredRun:
    """A finished run, and what was asked for to get it."""

    run: Run
    settings: Settings  # before the run filled its defaults in
    task: Task | None = None  # unknown for a run that was loaded from a file
    link: Link | None = None  # to its task
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0  # among the visitor's runs
    is_cached: bool = False  # it is an identical run that was made earlier
    mapping: "Future[np.ndarray] | None" = None
    map_error: str = ""

    @property
    def name(self) -> str:
        origin = "" if self.task else " (loaded)"
        return f"{self.number or 'Recording'}: {self.run.metadata.method_title}{origin}"

    @cached_property
    def label(self) -> str:
        """Its name and concepts, and all in which it differs from the page's first settings."""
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
        return run_bytes(self.run)


class WorkDeletedError(DietError):
    """An id whose work was deleted, and which a page has to replace."""


@dataclass(eq=False)
class UploadBatch:
    """Files that are uploaded together."""

    id: str
    folder: Path
    sizes: dict[int, int] = field(default_factory=dict)  # of those that are whole, by place
    arriving: int = 0  # the bytes so far of the others
    answer: Json | DietError | None = None  # once it is claimed
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Upload:
    """A visitor's own pictures."""

    id: str = ""
    files: Sequence[ImageFile] = ()
    dataset: Dataset | None = None  # if they came in classes
    are_photos: bool = False  # from the visitor's camera


@dataclass(eq=False)
class Session:
    """All that the server holds for one visitor, or for one call of the endpoint."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    # Another one tells a page that the session which it knew is gone.
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    batches: dict[str, UploadBatch] = field(default_factory=dict)  # the latest, by purpose
    upload: Upload = field(default_factory=Upload)
    picker: Json | None = None  # the pictures of the form's concept
    runs: list[StoredRun] = field(default_factory=list)
    runs_made: int = 0
    choices: dict[str, str] = field(default_factory=dict)  # the run on show, and the like
    shot_curves: dict[TaskIdentity, ShotCurves] = field(default_factory=dict)
    jobs: dict[tuple[str, str], Job] = field(default_factory=dict)  # the latest, by kind and about
    drawings: dict[tuple[str, int], Sheet] = field(default_factory=dict)  # by run and concept
    refusals: dict[str, Json] = field(default_factory=dict)  # of the last press, by its job's kind
    # With what it was made from.
    exploration: tuple[tuple[object, ...], EncodedDataset] | None = None
    last_seen: float = field(default_factory=time.monotonic)

    @cached_property
    def _storage(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(
            prefix=SESSION_FOLDER_PREFIX, dir=scratch_folder(), ignore_cleanup_errors=True
        )

    @property
    def folder(self) -> Path:
        """A folder outside all that Gradio serves, which goes with the session or the process."""
        return Path(self._storage.name)

    @property
    def active_jobs(self) -> list[Job]:
        return [job for job in list(self.jobs.values()) if job.is_active]

    @property
    def awaits_motion(self) -> bool:
        """Whether a run has begun, and has no second epoch to show yet."""
        job = self.latest(RUN)
        return bool(job and job.state == "running" and not job.has_moved)

    def keep_alive(self) -> None:
        self.last_seen = time.monotonic()

    def latest(self, kind: str, about: str | None = None) -> Job | None:
        """Return the latest job of this kind, and about this if that is given."""
        jobs = reversed(list(self.jobs.values()))
        return next((job for job in jobs if job.kind == kind and about in (None, job.about)), None)

    def refuse(self, kind: str, reason: str) -> None:
        """Note why a press started nothing. A job under way keeps the status line, to its end."""
        job = self.latest(kind)
        self.refusals[kind] = {"aside" if job and job.is_active else "refusal": reason}

    def refusal(self, kind: str) -> Json:
        return {"refusal": "", **self.refusals.get(kind, {})}

    def add(self, job: Job) -> None:
        """Make a job the latest of its kind, and cancel the others."""
        for earlier in self.active_jobs:
            if earlier.kind == job.kind:
                earlier.cancel()
        self.jobs.pop((job.kind, job.about), None)
        self.jobs[job.kind, job.about] = job
        self.refusals.pop(job.kind, None)

    def drop(self, stored: StoredRun) -> None:
        """Forget a run, with its audits and trials."""
        if stored in self.runs:
            self.runs.remove(stored)
        self.drawings = {key: each for key, each in self.drawings.items() if key[0] != stored.id}
        for key, job in list(self.jobs.items()):
            if job.result is stored or job.about.startswith(stored.id):
                job.cancel()
                self.jobs.pop(key, None)

    def close(self) -> None:
        """Cancel the session's jobs, and delete its files."""
        for job in list(self.jobs.values()):
            job.cancel()
        shutil.rmtree(self.folder, ignore_errors=True)


class SessionStore:
    """The open sessions. A background thread closes the idle ones."""

    def __init__(self) -> None:
        self._by_id: dict[str, Session] = {}
        self._closed = TtlCache[bool](100_000)
        self._lock = threading.Lock()
        self._thumbnails_since = time.monotonic()
        threading.Thread(target=self._sweep_forever, name="diet-sweeper", daemon=True).start()

    def get(self, session_id: str) -> Session:
        """Return the session with this id, which is begun if it is new."""
        with self._lock:
            if self._closed.get(session_id):  # or a late upload would bring it back
                raise WorkDeletedError("This visitor's work was deleted.")
            if session_id not in self._by_id:
                self._by_id[session_id] = Session(session_id)
            return self._by_id[session_id]

    @contextmanager
    def temporary(self) -> Iterator[Session]:
        """Yield a session for one call from a program."""
        session = self.get(secrets.token_hex(16))
        try:
            yield session
        finally:
            self.close(session.id)

    def close(self, session_id: str) -> None:
        """Close a session for good, and delete all that is its own."""
        self._closed.put(session_id, True)
        self._remove(lambda session: session.id == session_id)

    def store(self, session: Session, stored: StoredRun) -> StoredRun:
        """Add a run. Past the budget, whoever holds most loses their largest other run."""
        stored.number = session.runs_made = session.runs_made + 1
        session.runs.append(stored)
        if len(session.runs) > RUNS_KEPT:
            session.drop(session.runs[0])
        while True:
            others = {
                each: [run for run in list(each.runs) if run is not stored] for each in self._all()
            }
            held = {each: sum(run.bytes for run in runs) for each, runs in others.items() if runs}
            # Visitors who got a run from the cache share it.
            distinct = {id(e.run): e.bytes for runs in [[stored], *others.values()] for e in runs}
            if not held or sum(distinct.values()) <= _BYTES_KEPT:
                return stored
            holder = max(held, key=held.__getitem__)
            holder.drop(max(others[holder], key=lambda run: run.bytes))

    def sweep(self, now: float) -> None:
        """Close idle sessions, and drop what has expired from the caches."""
        self._remove(lambda session: now - session.last_seen > IDLE_SECONDS)
        expire_all(now)
        keep_scratch_fresh()
        if now - self._thumbnails_since > IDLE_SECONDS:
            forget_pictures()
            self._thumbnails_since = now

    def _remove(self, is_gone: Callable[[Session], bool]) -> None:
        with self._lock:
            keys = [key for key, session in self._by_id.items() if is_gone(session)]
            gone = [self._by_id.pop(key) for key in keys]
        for session in gone:
            session.close()

    def _all(self) -> list[Session]:
        with self._lock:
            return list(self._by_id.values())

    def _sweep_forever(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            self.sweep(time.monotonic())
