"""Write the site. It needs no server: static/load.js says how it reads its data."""

import base64
import gzip
import json
import shutil
from pathlib import Path
from string import Template
from typing import Any

from diet_core.config.paths import ASSETS
from diet_core.lessons import explorer, plane
from diet_core.lessons.answers import lesson_words, opening_board, recorded_answer, reply_to
from diet_core.lessons.catalogue import BY_NUMBER
from diet_core.reporting.viewer.report import (
    PLOTLY_SCRIPT,
    VIEWER_FOLDER,
    import_map,
    inlined_style,
    script_json,
)

DATA_FOLDER = "data"

_STATIC = Path(__file__).parent / "static"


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
    for breed in explorer.BREEDS:
        recording = explorer.read_recording(breed)
        thumbnails = write_json(f"pictures-{breed}", recording["thumbnails"])
        for run in recording["runs"]:
            view = write_json(f"run-{len(contents['runs'])}", run["view"])
            contents["runs"].append(
                {"choice": run["choice"], "view": view, "thumbnails": thumbnails}
            )

    page = Template((_STATIC / "index.html").read_text("utf-8")).substitute(
        style=inlined_style(VIEWER_FOLDER, _STATIC),
        modules=import_map(VIEWER_FOLDER, _STATIC),
        data=script_json(contents),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    shutil.copyfile(ASSETS / "BREEDS-LICENSE", folder / "BREEDS-LICENSE.txt")


def _answer(number: str) -> dict[str, Any]:
    """Return a lesson's recording, with the reply to each prediction, and no link to the page."""
    lesson, answer = BY_NUMBER[number], recorded_answer(number)
    replies = {guess: reply_to(lesson, answer, guess) for guess in ("", *lesson.options)}
    return answer | {"explanation": answer["explanation"] | {"links": {}}, "replies": replies}
