"""`diet prepare`: check the machine, and do in advance all that is slow or needs a network."""

import platform
import shutil
import tempfile
from collections.abc import Callable

import loky
import psutil
import torch

from diet_core.audit.verdict import judge
from diet_core.course.recordings import FIRST_RUN, recorded_run, recorded_seed
from diet_core.data.task import breeds_task
from diet_core.figures.latent_map import finish_map, start_map
from diet_core.methods import METHODS
from diet_core.models.encoder import load_encoder
from diet_core.models.hardware import best_device, choose_precision, unused_gpu_hint
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils.errors import DietError
from diet_core.utils.paths import cache_folder
from diet_core.utils.progress import Progress, Work
from diet_core.words.parts_of_speech import get_parts_of_speech

_GIGABYTE = 1e9
_ENOUGH_MEMORY = 4  # gigabytes
_ENOUGH_DISK = 2


def check_machine() -> tuple[list[str], list[str]]:
    """Return what the machine has, and what it is short of."""
    cache = cache_folder()
    device = best_device()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        raise DietError(
            f"The cache {cache} cannot be written: {error.strerror}. Set DIET_CACHE to a folder."
        ) from error
    memory = psutil.virtual_memory().total / _GIGABYTE
    disk = shutil.disk_usage(cache).free / _GIGABYTE
    precision = choose_precision("auto", device, DEFAULT_MODEL)
    facts = [
        f"Python {platform.python_version()}, torch {torch.__version__}, {precision} on {device}",
        f"{loky.cpu_count()} cores, {memory:.1f} GB of memory, {disk:.1f} GB free in {cache}",
    ]
    shortages = [hint] if (hint := unused_gpu_hint()) else []
    if memory < _ENOUGH_MEMORY:
        shortages.append(f"The page needs about {_ENOUGH_MEMORY} GB of memory.")
    if disk < _ENOUGH_DISK:
        shortages.append(f"The model and its caches need about {_ENOUGH_DISK} GB of disk.")
    return facts, shortages


def warm_caches(settings: Settings, on_stage: Callable[[str], None]) -> Work[None]:
    """Fetch, encode and compile. `on_stage` is given a sentence for each stage that is done.

    Other pictures and words need no network, and are encoded when a visitor first asks for them.
    """
    recording = recorded_run(FIRST_RUN)
    compiling = start_map(recording)  # in a process of its own, beside the encoding
    encoder = yield from load_encoder(settings.model, settings.precision)
    on_stage(f"The model {settings.model} is on disk, and loads.")

    run = yield from train(breeds_task(), settings.changed(seed=recorded_seed()))
    seconds = run.result.train_seconds + run.result.evaluate_seconds
    on_stage(f"The page's first run is encoded, and took {seconds:.1f} s. {judge(run).headline}.")

    # The default model's word features ship with the package. Another model's take minutes.
    for spec in METHODS.values():
        for prompts in spec.method_class.shared_prompts:
            yield from prompts.features(encoder)
    yield from get_parts_of_speech(encoder, settings.model)
    on_stage("The word lists of the methods, the audit and the Subspaces tab are encoded.")

    yield Progress("Compiling UMAP, which takes a minute or two")
    finish_map(recording, compiling)
    on_stage("UMAP is compiled.")
