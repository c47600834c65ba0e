"""Training on Hugging Face's ZeroGPU, which lends a GPU to a forked worker for each call.

The server keeps the model on its CPU, and never trains: autograd would start CUDA, which a
fork cannot use afterwards. Arguments and events are pickled on their way across.
"""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from diet_core.data.task import Task
from diet_core.drawing.sheet import DrawingSettings, Sheet
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.models.hardware import best_device
from diet_core.models.loading import load_backbone
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.pipeline import Events, run_events
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work
from diet_core.utils.scratch import scratch_folder

from .jobs import in_background

# The GPU time to ask for. A call is refused if the visitor has less quota left than that.
_READOUT_SECONDS = 20
_FURTHER_READOUT_SECONDS = 3
_DEEP_SECONDS = 30
_DRAWING_STEP_SECONDS = 0.03
# Mute's solver and the audit's probes run on the worker's CPU, while it holds the GPU.
_SOLVER_SECONDS, _SOLVER_SECONDS_PER_CONCEPT = 8, 1
_PROBE_SECONDS_PER_CONCEPT = 4
# `spaces` asks for up to 1.5 times what we say. This is then half of a day's quota without a login.
_MOST_SECONDS = 40

_Steps = Generator[Any, None, Any]  # yields progress and other events, and returns a result


@dataclass(frozen=True)
class _End:
    """The worker's last message. An exception would come back as a class name only."""

    result: Any = None
    error: str = ""


class ZeroGpu:
    """Runs work in ZeroGPU's forked workers."""

    def __init__(self) -> None:
        import spaces  # installed by Hugging Face, and imported by Gradio before CUDA can start

        os.environ["DIET_DEVICE"] = "cpu"
        self._in_worker = spaces.GPU(duration=lambda _model, _work, seconds: seconds)(_in_worker)

    def run_events(
        self, task: Task, settings: Settings, should_stop: Callable[[], bool], cache: FeatureCache
    ) -> Events:
        """Yield the events of a run that is made in a worker."""
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            stop_file = Path(folder, "stop")  # a threading.Event would not cross the fork
            work = partial(run_events, task, settings, stop_file.exists, cache=cache)
            with closing(self.lend_for_runs(task, [settings], work)) as events:
                for event in events:
                    yield event
                    if should_stop():
                        stop_file.touch()

    def lend_for_runs(
        self, task: Task, runs: Sequence[Settings], work: Callable[[], _Steps]
    ) -> _Steps:
        """Do picklable work in a worker, with enough GPU time for runs with these settings."""
        solver = _SOLVER_SECONDS + _SOLVER_SECONDS_PER_CONCEPT * len(task.new_concepts)
        solving = sum(solver for settings in runs if not settings.method_spec.needs.vision_tower)
        return self._call(runs[0].model, work, _tower_seconds(runs) + solving)

    def lend_for_audit(self, run: Run, concepts: int, work: Callable[[], _Steps]) -> _Steps:
        seconds = _tower_seconds([run.settings]) + _PROBE_SECONDS_PER_CONCEPT * concepts
        return self._call(run.settings.model, work, seconds)

    def lend_for_drawing(
        self, settings: DrawingSettings, images: int, work: Callable[[], Work[Sheet]]
    ) -> Work[Sheet]:
        seconds = _READOUT_SECONDS + round(images * settings.steps * _DRAWING_STEP_SECONDS)
        return self._call(settings.model, work, seconds)

    def _call(self, model: str, work: Callable[[], _Steps], seconds: int) -> _Steps:
        yield from load_encoder(model)  # before the fork, so that it costs no quota
        yield Progress("Waiting for a GPU")
        end, seconds = _End(), min(seconds, _MOST_SECONDS)
        try:
            with closing(in_background(self._in_worker(model, work, seconds))) as events:
                for event in events:
                    if isinstance(event, _End):
                        end = event
                    else:
                        yield event
        except gr.Error as error:
            raise DietError(f"{error.title}: {error.message}") from error
        if end.error:
            raise DietError(end.error)
        return end.result


def _tower_seconds(runs: Sequence[Settings]) -> int:
    deep = sum(settings.depth != "readout" for settings in runs)
    shallow = _READOUT_SECONDS + _FURTHER_READOUT_SECONDS * (len(runs) - 1)
    return deep * _DEEP_SECONDS or shallow


def _in_worker(model: str, work: Callable[[], _Steps], _duration: int) -> Iterator[Any]:
    """Do the work. ZeroGPU reads the call's duration from these arguments."""
    os.environ.pop("DIET_DEVICE", None)
    try:
        load_backbone(model).move_to(best_device())
        yield _End((yield from work()))
    except DietError as error:
        yield _End(error=str(error))
