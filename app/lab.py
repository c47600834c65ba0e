"""The server's shared state, and the jobs that visitors can start."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from diet_core.backbones.hardware import best_device, choose_dtype
from diet_core.data.files import PictureFile
from diet_core.data.pictures import thumbnail_uri
from diet_core.data.sampling import Reader
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.predictions import ranked_guesses
from diet_core.paths import ASSETS
from diet_core.runs.estimate import estimate, product_speed
from diet_core.runs.record import Edit, Progress, Run
from diet_core.runs.settings import Settings
from diet_core.runs.storage import load_run
from diet_core.viewer.cards import picture_card, tile
from diet_core.viewer.view import guess_text

from .jobs import Job, Scheduler, Work
from .visitors import IDLE_SECONDS, KeptRun, Visitor, Visitors

GONE = (
    f"The server no longer has this. It keeps a visitor's files for {IDLE_SECONDS // 60} idle "
    "minutes, and until it restarts. Run it again."
)

_SHORT_SECONDS = 10
_MOST_TRIED = 8


class Lab:
    def __init__(self) -> None:
        self.visitors = Visitors()
        self.scheduler = Scheduler()
        self.warm_up = Job(_warm_up, is_long=True, lease_ends=math.inf)

    @cached_property
    def recording(self) -> KeptRun:
        return KeptRun(
            load_run(ASSETS / "recordings" / "first-run"), Task.built_in().files, "recording"
        )

    def kept(self, run_id: object) -> KeptRun:
        kept = self.recording if run_id == self.recording.id else self.visitors.run(run_id)
        if kept is None:
            raise DietError(GONE)
        return kept

    def submit(self, visitor: Visitor, job: Job) -> Job:
        self.warm_up.cancel()  # what it has computed so far is in the cache
        visitor.cancel(job.kind)
        visitor.jobs.append(job)
        self.scheduler.submit(job)
        return job

    def start_run(self, visitor: Visitor, task: Task, settings: Settings) -> Job:
        def work(job: Job) -> Work:
            yield Progress("Starting the engine")
            # Imported in the worker, so that the page is up seconds sooner.
            from diet_core.runs.pipeline import run_events

            yield from run_events(task, settings, lambda: job.stop_requested)
            assert job.run is not None
            return self.visitors.keep(visitor, KeptRun(job.run, task.files))

        is_long = estimate(task, settings).seconds > _SHORT_SECONDS
        return self.submit(visitor, Job(work, is_long, kind="run"))

    def start_trial(self, visitor: Visitor, run: Run, files: Sequence[PictureFile]) -> Job:
        return self.submit(visitor, Job(lambda _: _try_pictures(run, files), kind="trial"))


def _warm_up(_: Job) -> Work:
    """Load the model and encode the task that the page opens with."""
    settings, device = Settings(), best_device()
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
