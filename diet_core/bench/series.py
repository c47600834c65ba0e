"""Several runs as one job, so that on ZeroGPU they take a single GPU call from the quota."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial

from diet_core.audit.pictures import AuditPictures
from diet_core.audit.registry import Finding
from diet_core.audit.runner import audit
from diet_core.data.task import Task
from diet_core.models.cache import FeatureCache
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work, map_progress


@dataclass(frozen=True)
class RunRequest:
    """One run of a series."""

    label: str
    settings: Settings
    is_audited: bool = False
    cached_run: Run | None = None

    @property
    def needs_model(self) -> bool:
        return self.is_audited or self.cached_run is None


@dataclass(frozen=True)
class RunOutcome:
    """A request's run and its audit's findings, or the reason why the run could not be made."""

    run: Run | None = None
    findings: tuple[Finding, ...] = ()
    error: str = ""


def series_events(
    task: Task, requests: Sequence[RunRequest], cache: FeatureCache
) -> Generator[Progress | RunOutcome, None, None]:
    """Yield progress, and an outcome for each request in turn. One that fails stops no other."""
    for done, request in enumerate(requests):
        relabel = partial(_series_progress, request.label, done, len(requests))
        try:
            outcome = yield from map_progress(_train_and_audit(task, request, cache), relabel)
        except DietError as error:
            outcome = RunOutcome(error=str(error))
        yield outcome


def _train_and_audit(task: Task, request: RunRequest, cache: FeatureCache) -> Work[RunOutcome]:
    run = request.cached_run or (yield from train(task, request.settings, cache=cache))
    if not request.is_audited:
        return RunOutcome(run)
    audited = yield from audit(run, AuditPictures.of_task(task), cache=cache)
    return RunOutcome(run, audited.findings)


def _series_progress(label: str, done: int, total: int, progress: Progress) -> Progress:
    return Progress(f"{label} ({progress}). Runs done", done, total)
