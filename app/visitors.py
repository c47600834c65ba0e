"""What the server holds for each open page: uploads, jobs and finished runs."""

import secrets
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from diet_core.data.collection import Collection
from diet_core.data.files import PictureFile
from diet_core.data.passing import KEPT_SECONDS, SWEEP_SECONDS, forget_expired
from diet_core.runs.record import Run

from .jobs import Job

if TYPE_CHECKING:
    from diet_core.words.exploring import Material

IDLE_SECONDS = KEPT_SECONDS - SWEEP_SECONDS
_RUNS_KEPT = 32
_BYTES_KEPT = 600_000_000  # for all visitors together


def bytes_of(run: Run) -> int:
    parts = (run.scene, run.result, *run.steps)
    arrays = [each for part in parts for each in vars(part).values()]
    arrays += run.result.edit.tensors.values()
    thumbnails = sum(len(picture.thumbnail) for picture in run.scene.pictures)
    return thumbnails + sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))


@dataclass(eq=False)
class KeptRun:
    """Knowing the id is the right to see a run."""

    run: Run
    files: Sequence[PictureFile]  # where the audit looks for its pictures
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0  # among the visitor's runs
    is_cached: bool = False  # it is an identical run that was made earlier
    mapping: "Future[np.ndarray] | None" = None

    @property
    def label(self) -> str:
        return f"{self.number or 'Recording'}: {self.run.settings.entry.title}"

    @cached_property
    def bytes(self) -> int:
        return bytes_of(self.run)


@dataclass(eq=False)
class Visitor:
    id: str = field(default_factory=lambda: secrets.token_hex(16))  # its page's session
    pictures: list[PictureFile] = field(default_factory=list)
    collection: Collection | None = None  # if the pictures came in class folders
    suggested_names: str | None = None  # what the page last wrote into the names box
    runs: deque[KeptRun] = field(default_factory=lambda: deque(maxlen=_RUNS_KEPT))
    shot_curve: dict[int, tuple[float, float]] = field(default_factory=dict)  # the latest one
    jobs: dict[str, Job] = field(default_factory=dict)  # the latest of each kind
    exploring: "tuple[tuple[object, ...], Material] | None" = None  # with what it was made from
    last_seen: float = field(default_factory=time.monotonic)

    @cached_property
    def _storage(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="diet-visitor-", ignore_cleanup_errors=True)

    @property
    def folder(self) -> Path:
        """Outside everything that Gradio serves, and gone with the visitor or the process."""
        return Path(self._storage.name)

    def cancel(self, kind: str) -> None:
        if job := self.jobs.get(kind):
            job.cancel()

    def drop(self, kept: KeptRun) -> None:
        self.runs.remove(kept)
        for job in list(self.jobs.values()):
            if job.result is kept:
                del self.jobs[job.kind]

    def leave(self) -> None:
        for job in list(self.jobs.values()):
            job.cancel()
        shutil.rmtree(self.folder, ignore_errors=True)


class Visitors:
    def __init__(self) -> None:
        self._by_session: dict[str, Visitor] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._sweep_forever, name="diet-sweeper", daemon=True).start()

    def of(self, session: str | None) -> Visitor:
        session = session or secrets.token_hex(16)
        with self._lock:
            visitor = self._by_session.setdefault(session, Visitor(session))
        visitor.last_seen = time.monotonic()
        return visitor

    @contextmanager
    def passing_by(self) -> Iterator[Visitor]:
        """A visitor for one call from a program."""
        visitor = self.of(None)
        try:
            yield visitor
        finally:
            self.see_off(visitor.id)

    def see_off(self, visitor_id: object) -> None:
        """Cancel the visitor's jobs, and delete all that is theirs."""
        self._remove(lambda visitor: visitor.id == visitor_id)

    def job(self, job_id: object) -> Job | None:
        """Asking after a job keeps it, and its visitor, alive."""
        for visitor in self._all():
            for job in list(visitor.jobs.values()):
                if job.id == job_id:
                    visitor.last_seen = time.monotonic()
                    job.renew()
                    return job
        return None

    def run(self, run_id: object) -> KeptRun | None:
        for visitor in self._all():
            for kept in list(visitor.runs):
                if kept.id == run_id:
                    visitor.last_seen = time.monotonic()
                    return kept
        return None

    def keep(self, visitor: Visitor, kept: KeptRun) -> KeptRun:
        """Past the budget, whoever holds most loses their largest run, apart from this one."""
        kept.number = visitor.runs[-1].number + 1 if visitor.runs else 1
        visitor.runs.append(kept)
        while True:
            others = {v: [run for run in list(v.runs) if run is not kept] for v in self._all()}
            held = {each: sum(run.bytes for run in runs) for each, runs in others.items() if runs}
            # Visitors who got a run from the cache share it.
            distinct = {id(e.run): e.bytes for runs in [[kept], *others.values()] for e in runs}
            if not held or sum(distinct.values()) <= _BYTES_KEPT:
                return kept
            holder = max(held, key=held.__getitem__)
            holder.drop(max(others[holder], key=lambda run: run.bytes))

    def sweep(self, now: float) -> None:
        self._remove(lambda visitor: now - visitor.last_seen > IDLE_SECONDS)
        forget_expired(now)

    def _remove(self, is_gone: Callable[[Visitor], bool]) -> None:
        with self._lock:
            keys = [key for key, visitor in self._by_session.items() if is_gone(visitor)]
            gone = [self._by_session.pop(key) for key in keys]
        for visitor in gone:
            visitor.leave()

    def _all(self) -> list[Visitor]:
        with self._lock:
            return list(self._by_session.values())

    def _sweep_forever(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            self.sweep(time.monotonic())
