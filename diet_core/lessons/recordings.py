"""The runs that lessons show, and their recordings. All forget “pug” among the breeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from diet_core.audit.audit_file import findings_json, read_findings
from diet_core.audit.finding import Finding
from diet_core.config.paths import ASSETS
from diet_core.config.settings import Settings
from diet_core.data.dataset import BREEDS_CONCEPT
from diet_core.io.read_run import read_run
from diet_core.records.run import Run

FOLDER = ASSETS / "recordings"
PLANE_FILE = FOLDER / "plane.json"
FIRST_RUN = "first-run"
SEEDS = range(5)  # the lessons hold for all, and the recordings have the typical one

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
