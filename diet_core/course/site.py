"""Write the course as a static site: the lessons, and an explorer of recorded runs.

The site needs no server, and static/site/load.js says how it reads its data. The explorer's
recordings hold only what the viewer shows, as whole run folders would take 100 MB.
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

from diet_core.course import answers, plane
from diet_core.course.lessons import LESSONS, Lesson
from diet_core.course.recordings import FOLDER
from diet_core.figures import report
from diet_core.figures.run_view import run_view, thumbnails
from diet_core.io.migration import LESSONS_BY_OLD_NUMBER
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.atomic_files import write_files
from diet_core.utils.paths import ASSETS

Choice = tuple[tuple[str, str], ...]  # the explorer's controls, each with its chosen value

EXPLORER_BREEDS = ("pug", "samoyed", "bengal", "siamese")
DATA_FOLDER = "data"

_STATIC = answers.PLAYER_FOLDER / "site"
_GEOMETRIES = {"DIET": "hyperbolic", "DIET, Euclidean": "euclidean"}
_OTHER_METHODS = ("ga", "guarded", "mute", "subspace")
# The defaults come first, because the explorer opens on the first run.
_LAMBDA_HYP = (30, 1, 100)
_LAMBDA_REP = (20, 0, 100)


def write_site(folder: Path) -> None:
    """Write the whole site into an empty folder."""
    (folder / DATA_FOLDER).mkdir()
    contents: dict[str, Any] = {"plane": plane.START, "lessons": {}, "runs": []}
    contents["oldNumbers"] = LESSONS_BY_OLD_NUMBER

    def write(name: str, content: bytes) -> str:
        packed = base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
        script = f'document.currentScript.packed = "{packed}";\n'
        (folder / DATA_FOLDER / f"{name}.js").write_text(script, encoding="utf-8")
        return name

    def write_json(name: str, value: Any) -> str:
        return write(name, json.dumps(value, allow_nan=False, separators=(",", ":")).encode())

    write("plotly", report.PLOTLY_SCRIPT.read_bytes())
    for name, lesson in LESSONS.items():
        write_json(f"opening-{name}", answers.opening_board(lesson))
        write_json(f"answer-{name}", _answer(lesson))
        contents["lessons"][name] = answers.lesson_texts(lesson)
    for turn, descent in enumerate(plane.descents_from_a_grid()):
        write_json(f"plane-{turn}", descent)
    for breed in EXPLORER_BREEDS:
        recording = read_recording(breed)
        pictures = write_json(f"pictures-{breed}", recording["thumbnails"])
        for run in recording["runs"]:
            view = write_json(f"run-{len(contents['runs'])}", run["view"])
            contents["runs"].append({"choice": run["choice"], "view": view, "thumbnails": pictures})

    sources = (report.VIEWER_FOLDER, answers.PLAYER_FOLDER, _STATIC)
    page = Template((_STATIC / "index.html").read_text("utf-8")).substitute(
        style=report.inlined_style(*sources),
        modules=report.import_map(*sources),
        data=report.script_json(contents),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    shutil.copyfile(ASSETS / "BREEDS-LICENSE", folder / "BREEDS-LICENSE.txt")


def choices(breed: str) -> Iterator[tuple[Choice, Settings]]:
    """Yield every run that the explorer offers for a breed, with its settings."""
    for (title, geometry), hyp, rep in product(_GEOMETRIES.items(), _LAMBDA_HYP, _LAMBDA_REP):
        choice = (("Breed", breed), ("Method", title), ("λ HYP", str(hyp)), ("λ REP", str(rep)))
        yield choice, Settings(geometry=geometry, lambda_hyp=hyp, lambda_rep=rep)
    for method in _OTHER_METHODS:
        settings = Settings(method=method)
        yield (("Breed", breed), ("Method", settings.method_spec.title)), settings


def write_recording(breed: str, runs: Mapping[Choice, Run]) -> None:
    """Save a breed's runs for the explorer. They share a seed, and so their pictures."""
    images, *others = (run.metadata.images for run in runs.values())
    assert all(other == images for other in others)
    views = [{"choice": dict(choice), "view": run_view(run)} for choice, run in runs.items()]
    text = json.dumps({"thumbnails": thumbnails(images), "runs": views}, allow_nan=False)
    write_files({_recording_file(breed): lzma.compress(text.encode())}, force=True)


def read_recording(breed: str) -> dict[str, Any]:
    return json.loads(lzma.decompress(_recording_file(breed).read_bytes()))


def _recording_file(breed: str) -> Path:
    return FOLDER / "explorer" / f"{breed}.json.xz"


def _answer(lesson: Lesson) -> dict[str, Any]:
    """Return a lesson's recorded answer with a reply to every guess, and no links to the app."""
    answer = answers.recorded_answer(lesson.name)
    replies = {guess: answers.reply_to(lesson, answer, guess) for guess in ("", *lesson.options)}
    return answer | {"explanation": answer["explanation"] | {"links": {}}, "replies": replies}
