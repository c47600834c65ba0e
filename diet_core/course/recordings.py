"""The runs that lessons show, and their recordings. All forget “pug” among the breeds.

The drawings that the page and a lesson show without a model, and their recordings.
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
SEEDS = range(5)  # the lessons hold for all, and the recordings have the typical one

_AUDIT_FILE = "audit.json"
_BRAKED_ASCENT = Settings(method="ga", brake=True)


DRAWINGS_FOLDER = FOLDER / "drawings"
EXAMPLE_MODEL = "ViT-B-32-quickgelu/openai"
# The recorded runs whose forgetting is drawn, by the names of their drawings.
DRAWN_RUNS = {"after-diet": FIRST_RUN, "after-mute": "mute"}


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
    # At the braked one's rate, so that only the brake differs.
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


@cache
def recorded_run(name: str) -> Run:
    """Return an experiment's recording."""
    return read_run(FOLDER / name)


def recorded_seed() -> int:
    """Return the seed that all recordings share. scripts/record_runs.py has the rule for it."""
    return recorded_run(FIRST_RUN).settings.seed


def live_settings(name: str) -> Settings:
    """Return the settings that make an experiment's recording again."""
    return EXPERIMENTS[name].settings.changed(seed=recorded_seed())


def recorded_findings(name: str) -> list[Finding]:
    """Return the audit of an experiment's recording."""
    return read_findings(FOLDER / name / _AUDIT_FILE, BREEDS_CONCEPT)


def write_findings(findings: Sequence[Finding], folder: Path) -> None:
    (folder / _AUDIT_FILE).write_text(findings_json(findings), encoding="utf-8")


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
