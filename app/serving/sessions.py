"""What the server holds for each visitor: uploads, jobs and finished runs."""

import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from diet_core.audit.gathering import AuditPictures
from diet_core.data.dataset import Dataset
from diet_core.data.files import ImageFile
from diet_core.data.reader import forget_pictures
from diet_core.records.run import Run
from diet_core.reporting.viewer.comparison import ShotCurves, TaskIdentity
from diet_core.scratch import keep_scratch_fresh, scratch_folder
from diet_core.subspaces.exploration import EncodedDataset

from .jobs import Job
from .private_cache import SESSION_FOLDER_PREFIX
from .ttl_cache import IDLE_SECONDS, SWEEP_SECONDS, expire_all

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
    """A visitor's finished run. Knowing the id is the right to see it."""

    run: Run
    pictures: AuditPictures = field(default_factory=AuditPictures)
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0  # among the visitor's runs
    is_cached: bool = False  # it is an identical run that was made earlier
    is_loaded: bool = False  # from a visitor's file
    mapping: "Future[np.ndarray] | None" = None

    @property
    def label(self) -> str:
        origin = " (loaded)" if self.is_loaded else ""
        return f"{self.number or 'Recording'}: {self.run.metadata.method_title}{origin}"

    @cached_property
    def bytes(self) -> int:
        return run_bytes(self.run)


@dataclass(eq=False)
class Session:
    """All that the server holds for one visitor, or for one call of the endpoint.

    The browser makes the id, and keeps it through a reload. Knowing it is the right to the work.
    """

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    images: list[ImageFile] = field(default_factory=list)
    dataset: Dataset | None = None  # if the images came in class folders
    suggested_names: str | None = None  # what the page last wrote into the names box
    runs: list[StoredRun] = field(default_factory=list)
    runs_made: int = 0
    shot_curves: dict[TaskIdentity, ShotCurves] = field(default_factory=dict)
    jobs: dict[tuple[str, str], Job] = field(default_factory=dict)  # the latest, by kind and about
    # With what it was made from.
    exploration: tuple[tuple[object, ...], EncodedDataset] | None = None
    pages: set[str] = field(default_factory=set)  # Gradio's ids, a new one after each reload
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

    def cancel(self, kind: str) -> None:
        for job in list(self.jobs.values()):
            if job.kind == kind:
                job.cancel()

    def drop(self, stored: StoredRun) -> None:
        """Forget a run, with its audits and trials."""
        if stored in self.runs:
            self.runs.remove(stored)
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
        self._lock = threading.Lock()
        self._thumbnails_since = time.monotonic()
        threading.Thread(target=self._sweep_forever, name="diet-sweeper", daemon=True).start()

    def get(self, session_id: str | None) -> Session:
        """Return the session with this id, which is begun if it is new."""
        session_id = session_id or secrets.token_hex(16)
        with self._lock:
            session = self._by_id.setdefault(session_id, Session(session_id))
        session.last_seen = time.monotonic()
        return session

    def of_page(self, page: str | None, session_id: str | None) -> Session:
        """Return a page's session. Gradio's own requests lack its id, so the page is noted."""
        known = (session.id for session in self._all() if page in session.pages)
        session = self.get(session_id or next(known, page))
        session.pages.add(page or session.id)
        return session

    @contextmanager
    def temporary(self) -> Iterator[Session]:
        """Yield a session for one call from a program."""
        session = self.get(None)
        try:
            yield session
        finally:
            self.close(session.id)

    def close(self, session_id: object) -> None:
        """Close a session, and delete all that is its own."""
        self._remove(lambda session: session.id == session_id)

    def job(self, job_id: object) -> Job | None:
        """Return a job by its id. Asking keeps the job and its session alive."""
        for session in self._all():
            for job in list(session.jobs.values()):
                if job.id == job_id:
                    session.last_seen = time.monotonic()
                    job.renew()
                    return job
        return None

    def run(self, run_id: object) -> StoredRun | None:
        """Return a stored run by its id."""
        for session in self._all():
            for stored in list(session.runs):
                if stored.id == run_id:
                    session.last_seen = time.monotonic()
                    return stored
        return None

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
