"""Ten times the job: pictures in a zip and in a folder, and concepts for Mute.

python -m benchmarks.growth [--model ID] [pictures] [concepts]
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from diet_core import Settings, Task, unlearn
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.dataset import breeds_dataset
from diet_core.data.labelling import load_dataset
from diet_core.data.reader import forget_pictures, load_image
from diet_core.words.entries import entries

MOST_GROWTH = 12
MOST_FOR_A_ZIP = 1.3  # times a folder's time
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


def reading_seconds(path: Path | str) -> float:
    """Time finding the classes, and decoding every picture."""
    forget_pictures()
    started = time.process_time()
    for files in load_dataset(path).classes.values():
        for file in files:
            load_image(file)
    return time.process_time() - started


def pictures_grow_evenly() -> bool:
    times = []
    for count in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as scratch:
            write_pictures(folder := Path(scratch, "pictures"), count)
            archive = shutil.make_archive(str(folder), "zip", folder)
            times.append((reading_seconds(folder), reading_seconds(archive)))
        print("{} pictures: {:.1f} s as a folder, {:.1f} s as a zip".format(count, *times[-1]))
    (_, few), (in_folder, many) = times
    return many <= MOST_GROWTH * few and many <= MOST_FOR_A_ZIP * in_folder


def concepts_grow_evenly(model: str) -> bool:
    """Mute random breeds and flowers, none of whose prompts are in the cache."""
    settings = Settings(method="mute", model=model)
    kinds = sorted(
        {each.name for each in entries() if each.parent in ("dog", "flower")} - {"dog", "flower"}
    )
    first, *names = random.Random(0).sample(kinds, 111)
    unlearn(Task.from_pictures([], first), settings)  # loading the model is not counted
    times = []
    for concepts in (names[:10], names[10:]):
        started = time.process_time()
        unlearn(Task.from_pictures([], concepts), settings)
        times.append(time.process_time() - started)
        print(f"{len(concepts)} concepts: {times[-1]:.1f} s", flush=True)
    return times[1] <= MOST_GROWTH * times[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pictures", "concepts"])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    parts = {
        "pictures": pictures_grow_evenly,
        "concepts": lambda: concepts_grow_evenly(arguments.model),
    }
    with tempfile.TemporaryDirectory() as os.environ["DIET_CACHE"]:
        results = [parts[name]() for name in arguments.parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
