"""The runs and drawings that ship in assets/recordings, so that they show without a model.

Every run forgets “pug” among the breeds. scripts/record_runs.py and record_drawings.py make them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diet_core.audit.registry import Finding
from diet_core.audit.summary import findings_json, read_findings
from diet_core.data.dataset import BREEDS_CONCEPT
from diet_core.drawing.sheet import Panel, Sheet
from diet_core.io.run_folder import read_run
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.paths import ASSETS

FOLDER = ASSETS / "recordings"
PLANE_FILE = FOLDER / "plane.json"
FIRST_RUN = "first-run"
SEEDS = range(5)  # the lessons hold for all of these, and the recordings use the typical one
EXAMPLE_MODEL = "ViT-B-32-quickgelu/openai"
DRAWN_RUNS = {"after-diet": FIRST_RUN, "after-mute": "mute"}  # a drawing's name, and its run's

_DRAWINGS_FOLDER = FOLDER / "drawings"
_AUDIT_FILE = "audit.json"
_BRAKED_ASCENT = Settings(method="ga", brake=True)


@dataclass(frozen=True)
class Experiment:
    """A run that a lesson shows."""

    label: str
    settings: Settings  # without the seed


EXPERIMENTS = {
    FIRST_RUN: Experiment("DIET", Settings()),
    "sharp-plan": Experiment("ε = 0.001", Settings(epsilon=0.001)),
    "random-targets": Experiment("Random targets", Settings(targets="random")),
    "no-brake": Experiment("No brake", Settings(brake=False)),
    "braked-ascent": Experiment("Ascent, braked", _BRAKED_ASCENT),
    # This takes the braked run's learning rate, so that only the brake differs.
    "ascent": Experiment(
        "Ascent, no brake",
        Settings(method="ga", brake=False, learning_rate=_BRAKED_ASCENT.starting_rate),
    ),
    "random-prototypes": Experiment("Random prototypes", Settings(prototypes="random")),
    "one-shot": Experiment("One shot", Settings(shots=1)),
    "guarded": Experiment("Guarded", Settings(method="guarded")),
    "mute": Experiment("Mute", Settings(method="mute")),
    "subspace": Experiment("Subspace", Settings(method="subspace")),
    "euclidean": Experiment("Euclidean", Settings(geometry="euclidean")),
    "near-boundary": Experiment("DIET at radius 0.999", Settings(clip_radius=4)),
    "euclidean-no-push": Experiment(
        "Euclidean, no push", Settings(geometry="euclidean", lambda_rep=0)
    ),
}


@dataclass(frozen=True)
class DrawingExample:
    """One of the subspace paper's drawing experiments, as the Draw tab offers it."""

    title: str
    prompt: str
    removals: tuple[str, ...]
    remark: str  # how its recording compares with the paper, judged by eye


DRAWING_EXAMPLES = {
    "parts": DrawingExample(
        "Remove nouns or adjectives",
        "Van Gogh",
        ("noun", "adjective"),
        "In the paper, one removal leaves his style and the other the man. Here the man goes with "
        "the nouns, but so does most of the style, and without the adjectives both stay.",
    ),
    "style": DrawingExample(
        "Block an artist's style",
        "a lighthouse by Van Gogh",
        ("artists",),
        "As in the paper, the subject stays. Most of his brushwork goes. "
        "Van Gogh is not among the artists that the subspace was fitted on.",
    ),
    "theme": DrawingExample(
        "Remove a theme",
        "a red teapot",
        ("colours",),
        "The paper removes gore in this way. Here the teapot stays, and is no longer red.",
    ),
}


@cache
def recorded_run(name: str) -> Run:
    return read_run(FOLDER / name)


def recorded_seed() -> int:
    """Return the seed that all recordings share. scripts/record_runs.py has the rule for it."""
    return recorded_run(FIRST_RUN).settings.seed


def live_settings(name: str) -> Settings:
    """Return the settings that make an experiment's recording again."""
    return EXPERIMENTS[name].settings.changed(seed=recorded_seed())


def recorded_findings(name: str) -> list[Finding]:
    return read_findings(FOLDER / name / _AUDIT_FILE, BREEDS_CONCEPT)


def write_findings(findings: Sequence[Finding], folder: Path) -> None:
    (folder / _AUDIT_FILE).write_text(findings_json(findings), encoding="utf-8")


@cache
def recorded_sheet(name: str) -> Sheet:
    """Return the recording of an example or of a run's drawings. It has no embeddings."""
    saved = json.loads((_DRAWINGS_FOLDER / f"{name}.json").read_bytes())
    captions = saved.pop("panels")
    with Image.open(_DRAWINGS_FOLDER / f"{name}.webp") as strip:
        images = np.hsplit(np.array(strip), len(captions))
    panels = tuple(
        Panel(embedding=np.empty(0), pixels=pixels, **caption)
        for pixels, caption in zip(images, captions, strict=True)
    )
    return Sheet(panels=panels, **saved)


def write_sheet(sheet: Sheet, name: str) -> None:
    captions: list[dict[str, Any]] = [
        {"label": panel.label, "reading": panel.reading, "shows_text": panel.shows_text}
        for panel in sheet.panels
    ]
    text = json.dumps(vars(sheet) | {"panels": captions}, ensure_ascii=False, indent=2)
    _DRAWINGS_FOLDER.mkdir(exist_ok=True)
    (_DRAWINGS_FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    strip = Image.fromarray(np.hstack([panel.pixels for panel in sheet.panels]))
    strip.save(_DRAWINGS_FOLDER / f"{name}.webp", quality=92)
