"""The recorded runs that the site lets a reader choose among.

Only what the viewer shows is kept, as whole run folders would take 100 MB.

Write the site. It needs no server: static/load.js says how it reads its data.
"""

import base64
import gzip
import json
import lzma
import shutil
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from diet_core.course import plane
from diet_core.course.answers import (
    PLAYER_FOLDER,
    lesson_words,
    opening_board,
    recorded_answer,
    reply_to,
)
from diet_core.course.lessons import BY_NUMBER
from diet_core.course.recordings import FOLDER
from diet_core.figures.report import (
    PLOTLY_SCRIPT,
    VIEWER_FOLDER,
    import_map,
    inlined_style,
    script_json,
)
from diet_core.figures.run_view import run_view, thumbnails
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.atomic_files import write_files
from diet_core.utils.paths import ASSETS

Choice = tuple[tuple[str, str], ...]  # each of the explorer's questions, with its answer

BREEDS = ("pug", "samoyed", "bengal", "siamese")

_GEOMETRIES = {"DIET": "hyperbolic", "DIET, Euclidean": "euclidean"}
_OTHER_METHODS = ("ga", "guarded", "mute", "subspace")
# The explorer opens on the first run, which has the defaults.
_PULLS = (30, 1, 100)
_PUSHES = (20, 0, 100)


DATA_FOLDER = "data"

_STATIC = PLAYER_FOLDER / "site"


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


def write_site(folder: Path) -> None:
    """Fill an empty folder."""
    (folder / DATA_FOLDER).mkdir()
    contents: dict[str, Any] = {"plane": plane.START, "lessons": {}, "runs": []}

    def write(name: str, content: bytes) -> str:
        packed = base64.b64encode(gzip.compress(content, mtime=0)).decode()
        script = f'document.currentScript.packed = "{packed}";\n'
        (folder / DATA_FOLDER / f"{name}.js").write_text(script, encoding="utf-8")
        return name

    def write_json(name: str, value: Any) -> str:
        return write(name, json.dumps(value, allow_nan=False, separators=(",", ":")).encode())

    write("plotly", PLOTLY_SCRIPT.read_bytes())
    for number, lesson in BY_NUMBER.items():
        write_json(f"opening-{number}", opening_board(lesson))
        write_json(f"answer-{number}", _answer(number))
        contents["lessons"][number] = lesson_words(number)
    for breed in BREEDS:
        recording = read_recording(breed)
        thumbnails = write_json(f"pictures-{breed}", recording["thumbnails"])
        for run in recording["runs"]:
            view = write_json(f"run-{len(contents['runs'])}", run["view"])
            contents["runs"].append(
                {"choice": run["choice"], "view": view, "thumbnails": thumbnails}
            )

    page = Template((_STATIC / "index.html").read_text("utf-8")).substitute(
        style=inlined_style(VIEWER_FOLDER, PLAYER_FOLDER, _STATIC),
        modules=import_map(VIEWER_FOLDER, PLAYER_FOLDER, _STATIC),
        data=script_json(contents),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    shutil.copyfile(ASSETS / "BREEDS-LICENSE", folder / "BREEDS-LICENSE.txt")


def _answer(number: str) -> dict[str, Any]:
    """Return a lesson's recording, with the reply to each prediction, and no link to the page."""
    lesson, answer = BY_NUMBER[number], recorded_answer(number)
    replies = {guess: reply_to(lesson, answer, guess) for guess in ("", *lesson.options)}
    return answer | {"explanation": answer["explanation"] | {"links": {}}, "replies": replies}
