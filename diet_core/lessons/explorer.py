"""The recorded runs that the site lets a reader choose among.

Only what the viewer shows is kept, as whole run folders would take 100 MB.
"""

import json
import lzma
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from diet_core.atomic_files import write_files
from diet_core.config.settings import Settings
from diet_core.lessons.recordings import FOLDER
from diet_core.records.run import Run
from diet_core.reporting.viewer.view import run_view, thumbnails

Choice = tuple[tuple[str, str], ...]  # each of the explorer's questions, with its answer

BREEDS = ("pug", "samoyed", "bengal", "siamese")

_GEOMETRIES = {"DIET": "hyperbolic", "DIET, Euclidean": "euclidean"}
_OTHER_METHODS = ("ga", "guarded", "mute", "subspace")
# The explorer opens on the first run, which has the defaults.
_PULLS = (30, 1, 100)
_PUSHES = (20, 0, 100)


def choices(breed: str) -> Iterator[tuple[Choice, Settings]]:
    for (title, geometry), pull, push in product(_GEOMETRIES.items(), _PULLS, _PUSHES):
        choice = (("Breed", breed), ("Method", title), ("λ HYP", str(pull)), ("λ REP", str(push)))
        yield choice, Settings(geometry=geometry, lambda_hyp=pull, lambda_rep=push)
    for method in _OTHER_METHODS:
        settings = Settings(method=method)
        yield (("Breed", breed), ("Method", settings.method_spec.title)), settings


def write_recording(breed: str, runs: Mapping[Choice, Run]) -> None:
    """Write a breed's runs. They have one seed, and so the same pictures."""
    images, *others = (run.metadata.images for run in runs.values())
    assert all(each == images for each in others)
    listed = [{"choice": dict(choice), "view": run_view(run)} for choice, run in runs.items()]
    text = json.dumps({"thumbnails": thumbnails(images), "runs": listed}, allow_nan=False)
    write_files({_file(breed): lzma.compress(text.encode())}, force=True)


def read_recording(breed: str) -> dict[str, Any]:
    return json.loads(lzma.decompress(_file(breed).read_bytes()))


def _file(breed: str) -> Path:
    return FOLDER / "explorer" / f"{breed}.json.xz"
