"""Whether this machine can serve the page."""

import platform
import shutil
import tempfile

import loky
import psutil
import torch

from diet_core.config.paths import cache_folder
from diet_core.errors import DietError
from diet_core.models.hardware import best_device, choose_dtype, unused_gpu_hint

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
    precision = str(choose_dtype("auto", device)).removeprefix("torch.")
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
