"""Several runs as one piece of work, which on ZeroGPU is one call on a quota."""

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
    """An order's run and findings, or why it could not be made."""

    run: Run | None = None
    findings: tuple[Finding, ...] = ()
    error: str = ""


def series_events(
    task: Task, orders: Sequence[RunRequest], cache: FeatureCache
) -> Generator[Progress | RunOutcome, None, None]:
    """Yield progress, and an Outcome for each order in turn. After a refusal the others go on."""
    for done, order in enumerate(orders):
        as_part = partial(_as_part, order.label, done, len(orders))
        try:
            outcome = yield from map_progress(_fulfil(task, order, cache), as_part)
        except DietError as error:
            outcome = RunOutcome(error=str(error))
        yield outcome


def _fulfil(task: Task, order: RunRequest, cache: FeatureCache) -> Work[RunOutcome]:
    run = order.cached_run or (yield from train(task, order.settings, cache=cache))
    if not order.is_audited:
        return RunOutcome(run)
    audited = yield from audit(run, AuditPictures.of_task(task), cache=cache)
    return RunOutcome(run, audited.findings)


def _as_part(label: str, done: int, total: int, own: Progress) -> Progress:
    return Progress(f"{label} ({own}). Runs done", done, total)
