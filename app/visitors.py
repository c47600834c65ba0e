"""What the server holds for each open page: uploads, jobs and finished runs."""

import secrets
import shutil
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from diet_core.data.collection import Collection
from diet_core.data.files import PictureFile
from diet_core.runs.record import Run

from .jobs import Job

IDLE_SECONDS = 3600
_RUNS_KEPT = 24
_JOBS_KEPT = 6


@dataclass(eq=False)
class KeptRun:
    """Knowing the id is the right to see a run."""

    run: Run
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    mapping: "Future[np.ndarray] | None" = None


@dataclass(eq=False)
class Visitor:
    pictures: list[PictureFile] = field(default_factory=list)
    collection: Collection | None = None  # if the pictures came in class folders
    suggested_names: str | None = None  # what the page last wrote into the names box
    runs: deque[KeptRun] = field(default_factory=lambda: deque(maxlen=_RUNS_KEPT))
    jobs: deque[Job] = field(default_factory=lambda: deque(maxlen=_JOBS_KEPT))
    last_seen: float = field(default_factory=time.monotonic)

    @cached_property
    def _storage(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="diet-visitor-", ignore_cleanup_errors=True)

    @property
    def folder(self) -> Path:
        """Outside everything that Gradio serves, and gone with the visitor or the process."""
        return Path(self._storage.name)

    def leave(self) -> None:
        for job in self.jobs:
            job.cancel()
        shutil.rmtree(self.folder, ignore_errors=True)


class Visitors:
    def __init__(self) -> None:
        self._by_session: dict[str, Visitor] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._sweep_forever, name="diet-sweeper", daemon=True).start()

    def of(self, session: str | None) -> Visitor:
        with self._lock:
            visitor = self._by_session.setdefault(session or secrets.token_hex(16), Visitor())
        visitor.last_seen = time.monotonic()
        return visitor

    def job(self, job_id: object) -> Job | None:
        for visitor in self._all():
            for job in list(visitor.jobs):
                if job.id == job_id:
                    visitor.last_seen = time.monotonic()
                    return job
        return None

    def run(self, run_id: object) -> KeptRun | None:
        kept = (each for visitor in self._all() for each in list(visitor.runs))
        return next((each for each in kept if each.id == run_id), None)

    def sweep(self, now: float) -> None:
        with self._lock:
            idle = [key for key, v in self._by_session.items() if now - v.last_seen > IDLE_SECONDS]
            gone = [self._by_session.pop(key) for key in idle]
        for visitor in gone:
            visitor.leave()

    def _all(self) -> list[Visitor]:
        with self._lock:
            return list(self._by_session.values())

    def _sweep_forever(self) -> None:
        while True:
            time.sleep(60)
            self.sweep(time.monotonic())
