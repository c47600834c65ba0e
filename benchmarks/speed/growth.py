"""Ten times the job, on CLIP B/32."""

import random
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from benchmarks.registry import Table, Workplace, benchmark
from diet_core.api import Settings, Task, unlearn
from diet_core.data.dataset import breeds_dataset
from diet_core.data.labelling import load_dataset
from diet_core.data.reader import forget_pictures, load_image
from diet_core.words.entries import entries
from diet_core.words.word_lists import shuffled_words

_MODEL = "ViT-B-32-quickgelu/openai"
_SIDE = 64  # small, so that decoding does not hide the archive's cost


def write_pictures(folder: Path, count: int) -> None:
    chance = random.Random(0)
    photos = [Image.open(files[0].path) for files in breeds_dataset().classes.values()]
    for number in range(count):
        label = number % len(photos)
        left, top = (chance.randrange(side - _SIDE) for side in photos[label].size)
        path = folder / f"breed {chr(ord('a') + label)}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photos[label].crop((left, top, left + _SIDE, top + _SIDE)).save(path)


@benchmark
def growth(_: Workplace) -> Table:
    jobs: dict[str, tuple[int, Callable[[int], float]]] = {
        "pictures read from a zip": (2_000, _reading),
        "shots": (16, lambda shots: _training(shots, 100)),
        "names to keep": (100, lambda names: _training(16, names)),
        "concepts muted": (10, _muting),
    }
    table = [["Job", "Seconds", "Ten times the job"]]
    for name, (size, seconds_for) in jobs.items():
        table.append([f"{size:,} {name}", *(f"{seconds_for(n):.1f}" for n in (size, 10 * size))])
    return table


def _reading(count: int) -> float:
    """Time finding the classes, and decoding every picture."""
    with tempfile.TemporaryDirectory() as scratch:
        write_pictures(folder := Path(scratch, "pictures"), count)
        archive = shutil.make_archive(str(folder), "zip", folder)
        forget_pictures()
        started = time.perf_counter()
        for files in load_dataset(archive).classes.values():
            for file in files:
                load_image(file)
        return time.perf_counter() - started


def _training(shots: int, names: int) -> float:
    paths = [file.path for file in Task.built_in().files[:shots]]
    task = Task.from_pictures(paths, "bird", shuffled_words("noun")[:names])
    return _from_full_caches(task, Settings(model=_MODEL, shots=shots, brake=False))


def _muting(count: int) -> float:
    parents = {"dog", "flower"}
    kinds = sorted({each.name for each in entries() if each.parent in parents} - parents)
    task = Task.from_pictures([], random.Random(0).sample(kinds, count))
    return _from_full_caches(task, Settings(model=_MODEL, method="mute"))


def _from_full_caches(task: Task, settings: Settings) -> float:
    unlearn(task, settings)
    started = time.perf_counter()
    unlearn(task, settings)
    return time.perf_counter() - started
