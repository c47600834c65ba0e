"""Compute runs, audits and drawings: in this process, on ZeroGPU, or from a cache of runs."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import Audit, audit
from diet_core.bench.series import RunOutcome, RunRequest, series_events
from diet_core.course.facts import RunFacts
from diet_core.data.dataset import SHIPPED_FOLDERS
from diet_core.data.limits import MEGABYTE
from diet_core.data.split import reserved_for_shots
from diet_core.data.task import Task
from diet_core.drawing.experiments import drawing_seconds
from diet_core.drawing.sheet import DrawingSettings, Sheet
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.estimate import LAPTOP_SPEED, TimeEstimate, estimate
from diet_core.training.pipeline import collect_run, run_events
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work

from .caches import PrivateFeatureCache, TtlCache
from .memory import bytes_in
from .zero_gpu import ZeroGpu

_ZERO_GPU_SECONDS = 30  # a guess for longer work, since that GPU's speed is unknown
_SHIPPED = tuple(f"{folder}{os.sep}" for folder in SHIPPED_FOLDERS)


class Engine:
    """The server's interface to the library's training, audit and drawing."""

    def __init__(self, is_zero_gpu: bool) -> None:
        self._zero_gpu = ZeroGpu() if is_zero_gpu else None
        self.speed = LAPTOP_SPEED  # until the job thread has measured it
        # Room for a comparison of all methods, or for 60 small runs.
        self._runs = TtlCache[Run](240 * MEGABYTE, lambda run: max(bytes_in(run), 4 * MEGABYTE))

    def cached(self, task: Task, settings: Settings) -> Run | None:
        """Return an identical run that was made earlier, if there is one."""
        return self._runs.get(_cache_key(task, settings))

    def estimate(self, task: Task, settings: Settings) -> TimeEstimate:
        return estimate(task, settings, self.speed, PrivateFeatureCache())

    def expected_seconds(self, task: Task, settings: Settings) -> float:
        """Return a run's rough duration, which is enough to choose its lane in the queue."""
        if self._zero_gpu:
            return 5 if settings.depth == "readout" else _ZERO_GPU_SECONDS
        return self.estimate(task, settings).seconds

    def run(
        self,
        task: Task,
        settings: Settings,
        should_stop: Callable[[], bool] = lambda: False,
        on_update: Callable[[Run], None] = lambda _: None,
    ) -> Work[Run]:
        """Make a run, or take it from the cache, in which case `on_update` is never called."""
        if run := self.cached(task, settings):
            return run
        # A GPU encodes the test images too quickly for a preview to matter.
        source = self._zero_gpu.run_events if self._zero_gpu else partial(run_events, preview=True)
        events = source(task, settings, should_stop, cache=PrivateFeatureCache())
        run = yield from collect_run(events, on_update)
        self._remember(task, settings, run)
        return run

    def run_series(
        self,
        task: Task,
        requests: Sequence[RunRequest],
        on_outcome: Callable[[RunRequest, RunOutcome], None],
    ) -> Work[None]:
        """Make the runs, and pass each outcome to `on_outcome`. Cached ones come first."""
        pending = []
        for request in requests:
            request = replace(request, cached_run=self.cached(task, request.settings))
            if request.needs_model:
                pending.append(request)
            else:
                on_outcome(request, RunOutcome(request.cached_run))
        if not pending:
            return
        work = partial(series_events, task, tuple(pending), PrivateFeatureCache())
        gpu, runs = self._zero_gpu, [request.settings for request in pending]
        events = gpu.lend_for_runs(task, runs, work) if gpu else work()
        with closing(events):
            for event in events:
                if isinstance(event, Progress):
                    yield event
                    continue
                request = pending.pop(0)
                if event.run:
                    self._remember(task, request.settings, event.run)
                on_outcome(request, event)

    def run_all(self, task: Task, requests: Sequence[RunRequest]) -> Work[list[RunFacts]]:
        """Return each request's run and findings, or fail if one does. Labels have to differ."""
        by_label = {}

        def keep(request: RunRequest, outcome: RunOutcome) -> None:
            if outcome.run is None:
                raise DietError(outcome.error)
            by_label[request.label] = RunFacts(outcome.run, outcome.findings)

        yield from self.run_series(task, requests, keep)
        return [by_label[request.label] for request in requests]

    def audit(
        self,
        run: Run,
        pictures: AuditPictures,
        concept: int | None,
        wordings: str,
        checks: Sequence[str],
    ) -> Work[Audit]:
        work = partial(audit, run, pictures, concept, [wordings], checks, PrivateFeatureCache())
        concepts = run.metadata.num_concepts if concept is None else 1
        return self._zero_gpu.lend_for_audit(run, concepts, work) if self._zero_gpu else work()

    def draw(
        self, work: Callable[..., Work[Sheet]], settings: DrawingSettings, images: int
    ) -> tuple[Work[Sheet], float]:
        """Return the work that draws this many images, and its rough duration in seconds."""
        drawing = partial(work, settings, PrivateFeatureCache())
        if self._zero_gpu:
            return self._zero_gpu.lend_for_drawing(settings, images, drawing), _ZERO_GPU_SECONDS
        return drawing(), drawing_seconds(settings, images, self.speed)

    def _remember(self, task: Task, settings: Settings, run: Run) -> None:
        if run.result.ending != "stopped" and (key := _cache_key(task, settings)):
            self._runs.put(key, run)


def _cache_key(task: Task, settings: Settings) -> Hashable | None:
    """Return all that decides a run's result. Only first runs on built-in images are cached."""
    are_shipped = all(str(file.path).startswith(_SHIPPED) for file in task.files)
    if task.start or not (task.files and are_shipped):
        return None
    groups = (task.concepts, task.retained_images, task.training_images or {})
    files = tuple(tuple((name, tuple(group[name])) for name in group) for group in groups)
    counts = [len(images) for images in task.concepts.values()]
    reserved = tuple(
        reserved_for_shots(count, task.compared_shots, task.usual_shots) for count in counts
    )
    words = (task.retain, task.template, task.notices)
    return files, words, task.chosen_shots, reserved, str(settings.flat())
