"""Write the course as a static site: the lessons, and an explorer of recorded runs.

The site needs no server, and static/site/load.js says how it reads its data. The explorer's
recordings hold only what the viewer shows, as whole run folders would take 100 MB.
"""

import base64
import gzip
import hashlib
import json
import lzma
import shutil
from collections.abc import Iterator, Mapping, Sequence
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
LIVE_FOLDER = "live"
LIVE_SCRIPTS = answers.PLAYER_FOLDER / "live"

_STATIC = answers.PLAYER_FOLDER / "site"
_ABOUT = "Every run here is a recording of a real one. Nothing is trained in your browser."
_ABOUT_LIVE = "Make a real model forget, in your browser. Your pictures never leave this device."
_LIVE_CREDITS = (
    " The model is Google's SigLIP (Apache 2.0), rounded to 8 bits. It is run by ONNX Runtime Web "
    "(MIT), with Hugging Face's tokenizers (Apache 2.0) and fflate (MIT)."
)
_GEOMETRIES = {"DIET": "hyperbolic", "DIET, Euclidean": "euclidean"}
_OTHER_METHODS = ("ga", "guarded", "mute", "subspace")
# The defaults come first, because the explorer opens on the first run.
_LAMBDA_HYP = (30, 1, 100)
_LAMBDA_REP = (20, 0, 100)


def write_site(folder: Path, live: Mapping[str, Any] | None = None) -> None:
    """Write the site into a folder. `live` is the manifest of the files that live.py put there."""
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

    sources = [report.VIEWER_FOLDER, answers.PLAYER_FOLDER, _STATIC]
    if live:
        sources.append(LIVE_SCRIPTS)
        write_json("live", live)
        contents["live"] = _files_to_keep(folder, sources) | {"lessons": list(live["lessons"])}
    page = Template((_STATIC / "index.html").read_text("utf-8")).substitute(
        style=report.inlined_style(*sources),
        modules=report.import_map(*sources),
        data=report.script_json(contents),
        about=_ABOUT_LIVE if live else _ABOUT,
        credits=_LIVE_CREDITS if live else "",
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


def _files_to_keep(folder: Path, sources: Sequence[Path]) -> dict[str, Any]:
    """List the files for a browser's cache. It stores the small ones at once, for use offline."""
    paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
    small = [path for path in paths if path.endswith(".js")]
    version = hashlib.sha256(
        (report.import_map(*sources) + report.inlined_style(*sources)).encode()
    )
    for path in small:
        version.update((folder / path).read_bytes())
    large = [path for path in paths if path.endswith(".bin")]
    return {"version": version.hexdigest()[:16], "small": ["index.html", *small], "large": large}


def _recording_file(breed: str) -> Path:
    return FOLDER / "explorer" / f"{breed}.json.xz"


def _answer(lesson: Lesson) -> dict[str, Any]:
    """Return a lesson's recorded answer with a reply to every guess, and no links to the app."""
    answer = answers.recorded_answer(lesson.name)
    replies = {guess: answers.reply_to(lesson, answer, guess) for guess in ("", *lesson.options)}
    replies["usual"] = answers.usual_answer(lesson)  # if runs in a browser come out differently
    return answer | {"explanation": answer["explanation"] | {"links": {}}, "replies": replies}
