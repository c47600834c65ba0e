"""Whether this machine can serve the page."""

import os
import platform
import shutil
import tempfile

import loky
import psutil
import torch

from diet_core.backbones.hardware import best_device, choose_dtype
from diet_core.errors import DietError
from diet_core.paths import cache_folder
from diet_core.runs.settings import Settings

_GIGABYTE = 1e9
_ENOUGH_MEMORY, _ENOUGH_DISK = 4, 2  # gigabytes


def named_models() -> tuple[str, ...]:
    """Those that DIET_MODELS tells the page to offer."""
    return tuple(filter(None, map(str.strip, os.environ.get("DIET_MODELS", "").split(","))))


def check(settings: Settings) -> tuple[list[str], list[str]]:
    """What the machine has, and what it is short of."""
    cache, device = cache_folder(), best_device()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        raise DietError(
            f"The cache {cache} cannot be written: {error.strerror}. Set DIET_CACHE to a folder."
        ) from error
    memory = psutil.virtual_memory().total / _GIGABYTE
    disk = shutil.disk_usage(cache).free / _GIGABYTE
    precision = str(choose_dtype(settings.precision, device)).removeprefix("torch.")
    lines = [
        f"Python {platform.python_version()}, torch {torch.__version__}, {precision} on {device}",
        f"{loky.cpu_count()} cores, {memory:.1f} GB of memory, {disk:.1f} GB free in {cache}",
    ]
    warnings = []
    if memory < _ENOUGH_MEMORY:
        warnings.append(f"The page needs about {_ENOUGH_MEMORY} GB of memory.")
    if disk < _ENOUGH_DISK:
        warnings.append(f"The model and its caches need about {_ENOUGH_DISK} GB of disk.")
    return lines, warnings
