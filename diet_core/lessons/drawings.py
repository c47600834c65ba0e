"""The drawings that the page and a lesson show without a model, and their recordings."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from diet_core.drawing.sheet import Panel, Sheet
from diet_core.lessons.recordings import FIRST_RUN, FOLDER

DRAWINGS_FOLDER = FOLDER / "drawings"
EXAMPLE_MODEL = "ViT-B-32-quickgelu/openai"
# The recorded runs whose forgetting is drawn, by the names of their drawings.
DRAWN_RUNS = {"after-diet": FIRST_RUN, "after-mute": "mute"}


@dataclass(frozen=True)
class Example:
    """One of the subspace paper's experiments."""

    title: str
    prompt: str
    removals: tuple[str, ...]
    remark: str  # how its recording compares with the paper, judged by eye


EXAMPLES = {
    "parts": Example(
        "Remove nouns or adjectives",
        "Van Gogh",
        ("noun", "adjective"),
        "In the paper, one removal leaves his style and the other the man. Here the man goes with "
        "the nouns, but so does most of the style, and without the adjectives both stay.",
    ),
    "style": Example(
        "Block an artist's style",
        "a lighthouse by Van Gogh",
        ("artists",),
        "As in the paper, his brushwork goes and the subject stays. "
        "Van Gogh is not among the artists that the subspace was fitted on.",
    ),
    "theme": Example(
        "Remove a theme",
        "a red teapot",
        ("colours",),
        "The paper removes gore in this way. Here the teapot stays, and is no longer red.",
    ),
}


@cache
def recorded_sheet(name: str) -> Sheet:
    """Return the recording of an example or of a run's drawings. It has no embeddings."""
    saved = json.loads((DRAWINGS_FOLDER / f"{name}.json").read_bytes())
    listed = saved.pop("panels")
    with Image.open(DRAWINGS_FOLDER / f"{name}.webp") as strip:
        images = np.hsplit(np.array(strip), len(listed))
    panels = tuple(
        Panel(embedding=np.empty(0), pixels=pixels, **words)
        for pixels, words in zip(images, listed, strict=True)
    )
    return Sheet(panels=panels, **saved)


def write_sheet(sheet: Sheet, name: str) -> None:
    words: list[dict[str, Any]] = [
        {"label": each.label, "reading": each.reading, "shows_text": each.shows_text}
        for each in sheet.panels
    ]
    text = json.dumps(vars(sheet) | {"panels": words}, ensure_ascii=False, indent=2)
    DRAWINGS_FOLDER.mkdir(exist_ok=True)
    (DRAWINGS_FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    strip = Image.fromarray(np.hstack([each.pixels for each in sheet.panels]))
    strip.save(DRAWINGS_FOLDER / f"{name}.webp", quality=92)
