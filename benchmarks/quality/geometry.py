"""What the Poincaré ball adds: DIET against the same loss without it, each at its own best rate."""

from collections.abc import Sequence
from functools import partial
from statistics import mean
from typing import Any

from benchmarks.quality.concepts import tuning_tasks
from benchmarks.quality.forgetting import Row, on_both_sets
from benchmarks.quality.tuning import run_trial, search
from benchmarks.registry import Table, Workplace, benchmark
from diet_core.bench.tables import margin_of_error
from diet_core.cli.arguments import load_plugin
from diet_core.records.model_names import DEFAULT_MODEL, PAPER_MODEL
from diet_core.records.settings import Settings
from diet_core.utils.paths import ROOT

_MODELS = {"SigLIP": DEFAULT_MODEL, "CLIP B/16": PAPER_MODEL}
_GEOMETRIES: dict[str, dict[str, Any]] = {
    "Hyperbolic, radius 0.76": {},
    "Euclidean": {"geometry": "euclidean"},
    "Hyperbolic, radius 0.96": {"clip_radius": 2},
    "Hyperbolic, radius 0.999": {"clip_radius": 4},
    # Near the boundary no cost is under the margin, so this is the control for those two.
    "Euclidean, no repulsion": {"geometry": "euclidean", "lambda_rep": 0},
}
_FIGURES = ("named", "kept")


@benchmark
def geometry(place: Workplace) -> Table:
    return _table(place, _MODELS, _GEOMETRIES)


@benchmark
def radius(place: Workplace) -> Table:
    """The example plug-in, which learns the radius, by the same protocol."""
    load_plugin(ROOT / "examples" / "custom_method.py")
    losses = {"Radius 0.76": {"method": "diet"}, "Radius learnt": {"method": "learnt-radius"}}
    return _table(place, {"SigLIP": DEFAULT_MODEL}, losses)


def _table(place: Workplace, models: dict[str, str], losses: dict[str, dict[str, Any]]) -> Table:
    table = [["Model", "Loss", "Rate", "Named", "Difference", "Kept", "Difference"]]
    for title, model in models.items():
        reference = None
        for label, values in losses.items():
            settings = Settings(model=model, precision="float32", **values)
            rate = place.once(f"rate of {label}, {title}", partial(_best_rate, place, settings))
            runs = on_both_sets(place, model=model, learning_rate=rate, **values)
            figures = {key: _by_concept([*runs["pets"], *runs["flowers"]], key) for key in _FIGURES}
            reference = reference or figures
            row = [title, label, f"{rate:g}"]
            for key, means in figures.items():
                gaps = [ours - usual for ours, usual in zip(means, reference[key], strict=True)]
                row.append(_with_margin(means, ""))
                row.append("–" if figures is reference else _with_margin(gaps, "+"))
            table.append(row)
    return table


def _best_rate(place: Workplace, settings: Settings) -> float:
    assert settings.default_rate
    try_rate = partial(run_trial, tuning_tasks(place.photos), settings, place.folder / "tuning")
    best, trials = search(settings.default_rate, try_rate)
    print({rate: round(trial.score, 3) for rate, trial in trials.items()}, flush=True)
    return best


def _by_concept(runs: Sequence[Row], key: str) -> list[float]:
    """Return each concept's mean in %. Its seeds share its pictures, so are not independent."""
    concepts = dict.fromkeys(run["concept"] for run in runs)
    return [
        100 * mean(run[key] for run in runs if run["concept"] == concept) for concept in concepts
    ]


def _with_margin(values: Sequence[float], sign: str) -> str:
    return f"{mean(values):{sign}.1f} ± {margin_of_error(values):.1f}".replace("-", "−")
