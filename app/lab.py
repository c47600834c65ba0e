"""The server's shared state, and the jobs that visitors can start."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from diet_core.backbones.hardware import best_device, choose_dtype
from diet_core.backbones.loading import loaded_backbone
from diet_core.data.files import PictureFile
from diet_core.data.passing import KEPT_SECONDS
from diet_core.data.pictures import thumbnail_uri
from diet_core.data.sampling import Reader
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.predictions import ranked_guesses
from diet_core.lessons.recordings import FIRST_RUN, recorded_run
from diet_core.runs.estimate import product_speed
from diet_core.runs.record import Edit, Progress, Run
from diet_core.runs.settings import Settings
from diet_core.viewer.cards import picture_card, tile
from diet_core.viewer.view import guess_text

from .engine import Engine
from .hosting import Hosting
from .jobs import Job, Work
from .scheduler import TURN_SECONDS, Scheduler
from .visitors import KeptRun, Visitor, Visitors

GONE = (
    f"The server no longer has this. It keeps a visitor's files for {KEPT_SECONDS // 60} idle "
    "minutes, and until it restarts. Run it again."
)

_MOST_TRIED = 8


class Lab:
    def __init__(self, hosting: Hosting | None = None) -> None:
        self.hosting = hosting or Hosting.from_environment()
        self.engine = Engine(self.hosting.is_zero_gpu)
        self.visitors = Visitors()
        self.scheduler = Scheduler(TURN_SECONDS if self.hosting.is_public else math.inf)
        self.start_up = Job(_import_libraries, lease_ends=math.inf)
        self.warm_up = Job(lambda _: _warm_up(self.hosting.settings({})), 60, lease_ends=math.inf)

    def get_ready(self) -> None:
        self.scheduler.submit(self.start_up)
        self.scheduler.submit(self.warm_up)

    @property
    def missing_model(self) -> str:
        """Why the page's model is not there, once loading it has failed."""
        return "" if loaded_backbone(self.hosting.models[0]) else self.warm_up.error

    @cached_property
    def recording(self) -> KeptRun:
        return KeptRun(recorded_run(FIRST_RUN), Task.built_in().files, "recording")

    def kept(self, run_id: object) -> KeptRun:
        kept = self.recording if run_id == self.recording.id else self.visitors.run(run_id)
        if kept is None:
            raise DietError(GONE)
        return kept

    def submit(self, visitor: Visitor, job: Job) -> Job:
        job.owner = visitor.id
        if job.is_active:
            self.scheduler.submit(job)  # first, so that a full queue leaves the earlier job alone
            self.warm_up.cancel()  # what it has computed so far is in the cache
        visitor.cancel(job.kind)
        visitor.jobs[job.kind] = job
        return job

    def start_run(self, visitor: Visitor, task: Task, settings: Settings) -> Job:
        def keep(job: Job, run: Run) -> KeptRun:
            is_cached, job.run = job.run is None, run  # a cached run comes without events
            return self.visitors.keep(visitor, KeptRun(run, task.files, is_cached=is_cached))

        def work(job: Job) -> Work:
            run = yield from self.engine.run(task, settings, lambda: job.stop_requested)
            return keep(job, run)

        job = Job(work, kind="run")
        if run := self.engine.cached(task, settings):
            job.result, job.state = keep(job, run), "done"
        else:
            job.expected_seconds = self.engine.expected_seconds(task, settings)
        return self.submit(visitor, job)

    def start_trial(self, visitor: Visitor, run: Run, files: Sequence[PictureFile]) -> Job:
        return self.submit(visitor, Job(lambda _: _try_pictures(run, files), kind="trial"))


def _import_libraries(_: Job) -> Work:
    """In the worker, since two threads that import transformers at once can fail."""
    Settings().entry.load()
    yield from ()


def _warm_up(settings: Settings) -> Work:
    """Load the model and encode the task that the page opens with."""
    device = best_device()
    product_speed(device, choose_dtype(settings.precision, device))
    yield Progress("Starting the engine")
    from diet_core.runs.preparation import prepare

    yield from prepare(Task.built_in(), settings)


def _try_pictures(run: Run, files: Sequence[PictureFile]) -> Work:
    reader = Reader()
    pictures = list(reader.read(files[:_MOST_TRIED]))
    if not pictures:
        raise DietError(" ".join(reader.notices) or "There is no picture in that upload.")
    yield Progress("Asking both models")
    from diet_core.api import backbone_of, embed_files

    backbone, readable = backbone_of(run), [picture.file for picture in pictures]
    strips: dict[str, Any] = {}
    concepts = run.scene.names[: run.scene.concepts]
    for side, edit in (("The untouched model", Edit()), ("After unlearning", run.result.edit)):
        guesses = ranked_guesses(embed_files(backbone, edit, readable), run.scene, 3)
        strips[side] = [
            tile(index, *map(guess_text, top), tone="concept" * (top[0].name in concepts))
            for index, top in enumerate(guesses)
        ]
    left_out = [f"Only the first {_MOST_TRIED} were tried."] * (len(files) > _MOST_TRIED)
    caption = ["The three likeliest of the run's names, best first.", *left_out, *reader.notices]
    return {
        "cards": [picture_card("trial", "Both models' guesses", " ".join(caption), strips)],
        "pictures": [
            {"name": each.file.name, "source": thumbnail_uri(each.thumbnail)} for each in pictures
        ],
    }
