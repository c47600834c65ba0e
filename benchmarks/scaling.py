"""Ten times the images and the names: the time from files to a saved run with its report."""

import os
import sys
import tempfile
import time
from pathlib import Path

from diet_core import Settings, Task, save_run, unlearn
from diet_core.subspaces.word_lists import shuffled_words

USUAL = (16, 100)
SIZES = (USUAL, (160, 100), (16, 1000), (160, 1000))


def seconds_for(images: int, names: int, out: Path) -> float:
    """Time a run in which every image is a shot, and all epochs run."""
    paths = [file.path for file in Task.built_in().files[:images]]
    started = time.perf_counter()
    task = Task.from_pictures(paths, "bird", shuffled_words("noun")[:names])
    save_run(unlearn(task, Settings(shots=images, brake=False)), out)
    return time.perf_counter() - started


def main() -> int:
    unlearn(Task.built_in(), Settings(epochs=1))  # loading the model is not counted
    times = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["DIET_CACHE"] = scratch
            times[size] = [seconds_for(*size, Path(scratch, out)) for out in ("cold", "cached")]
        cold, cached = (
            f"{ours:.1f} s ({ours / usual:.1f}×)"
            for ours, usual in zip(times[size], times[USUAL], strict=True)
        )
        print(f"{size[0]} pictures, {size[1]} names: {cold}, and cached {cached}", flush=True)
    ratios = (a / b for each in times.values() for a, b in zip(each, times[USUAL], strict=True))
    return 0 if max(ratios) <= 10 else 1


if __name__ == "__main__":
    sys.exit(main())
