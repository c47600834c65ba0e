"""Forgetting one class among many. All but the paper's table have one protocol."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from benchmarks.quality.concepts import REPORTED, dataset_for
from benchmarks.registry import Table, Workplace, benchmark
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.bench.runner import forget_accuracy_with_shots
from diet_core.bench.tables import estimate
from diet_core.data.task import Task, build_task
from diet_core.methods import METHODS
from diet_core.records.model_names import DEFAULT_MODEL, LISTED_MODELS, PAPER_MODEL
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils.progress import drain

Row = dict[str, Any]
SEEDS = (0, 1, 2)
_CHECKS = ("search", "probe")
_COLUMNS = {
    "Pets: named": ("pets", "named"),
    "Pets: kept": ("pets", "kept"),
    "Flowers: named": ("flowers", "named"),
    "Flowers: kept": ("flowers", "kept"),
}
_VARIANTS: dict[str, Row] = {
    "Random targets": {"targets": "random"},
    "Random prototypes": {"prototypes": "random"},
    "No repulsion": {"lambda_rep": 0},
    "No brake": {"brake": False},
    "No brake, retuned": {"brake": False, "learning_rate": 3e-3},
    "1 shot": {"shots": 1},
    "4 shots": {"shots": 4},
}
# Named and kept on pets in Table 1 of the DIET paper, and on how many breeds we run each method.
# Through every block, a baseline takes a CPU up to a quarter of an hour for one breed.
_PUBLISHED = {
    "untouched": ("83.3", "89.1", 5),
    "diet": ("3.5", "80.2", 5),
    "ga": ("0.0", "45.3", 1),
    "gs-lora": ("0.3", "84.3", 1),
    "gs-lora-star": ("0.0", "2.9", 1),
}
_DEEP_PER_CLASS = 4


@benchmark
def methods(place: Workplace) -> Table:
    columns = _COLUMNS | {f"Pets: {check}": ("pets", check) for check in _CHECKS}
    lines = {
        spec.title + " †" * spec.needs.retain_images: on_both_sets(place, method=name)
        for name, spec in METHODS.items()
    }
    untouched = ["Untouched", *_cells(lines["DIET"], columns, "_before")]
    rows = ([label, *_cells(runs, columns)] for label, runs in lines.items())
    return [["Method", *columns], untouched, *rows]


@benchmark
def variants(place: Workplace) -> Table:
    lines = {label: on_both_sets(place, **values) for label, values in _VARIANTS.items()}
    rows = ([label, *_cells(runs, _COLUMNS)] for label, runs in lines.items())
    return [["DIET with", *_COLUMNS], *rows]


@benchmark
def models(place: Workplace) -> Table:
    table = [["DIET on", *_COLUMNS]]
    for model, description in LISTED_MODELS.items():
        if model != DEFAULT_MODEL:
            runs = on_both_sets(place, model=model)
            sides = (_cells(runs, _COLUMNS, suffix) for suffix in ("_before", ""))
            changes = (f"{old.split()[0]} → {new}" for old, new in zip(*sides, strict=True))
            table.append([description.split(":")[0].split(",")[0], *changes])
    return table


@benchmark
def paper(place: Workplace) -> Table:
    """The paper's own set-up: CLIP B/16, every block, and the shots counted in with the rest."""
    deep = partial(Settings, model=PAPER_MODEL, depth="all", per_class=_DEEP_PER_CLASS)
    table = [["Method", "Breeds", "Named", "Named, paper", "Kept", "Kept, paper"]]
    for name, (named, kept, breeds) in _PUBLISHED.items():
        method, suffix = (name, "") if name in METHODS else ("diet", "_before")
        runs = _runs(place, "pets", REPORTED["pets"][:breeds], deep(method=method), seeds=[0])
        ours = [_mean(runs, key + suffix) for key in ("named_with_shots", "kept")]
        title = METHODS[name].title if name in METHODS else "Untouched"
        table.append([title, str(breeds), ours[0], named, ours[1], kept])
    return table


def on_both_sets(place: Workplace, **values: Any) -> dict[str, list[Row]]:
    settings = Settings(**values)
    return {
        name: _runs(place, name, concepts, settings, SEEDS) for name, concepts in REPORTED.items()
    }


def _runs(
    place: Workplace, dataset: str, concepts: Sequence[str], shared: Settings, seeds: Sequence[int]
) -> list[Row]:
    rows = []
    for concept, seed in product(concepts, seeds):
        settings = shared.changed(seed=seed, precision="float32")
        task = build_task(dataset_for(dataset, place.photos), concept)
        is_audited = dataset == "pets" and shared.given().keys() <= {"method"}
        name = f"{concept} {settings.given()}"
        rows.append(place.once(name, partial(_figures, task, settings, is_audited)))
    return rows


def _figures(task: Task, settings: Settings, is_audited: bool) -> Row:
    run = drain(train(task, settings, measure_epochs=False))
    row: Row = {"concept": task.class_names[0]}
    for suffix, side in (("_before", run.before), ("", run.after)):
        row[f"named_with_shots{suffix}"] = forget_accuracy_with_shots(run, side)
        row |= {f"named{suffix}": side.forget_heldout, f"kept{suffix}": side.retain}
    if is_audited:
        for finding in drain(audit(run, AuditPictures.of_task(task), checks=_CHECKS)).findings:
            row |= {f"{finding.key}_before": finding.before, finding.key: finding.after}
    return row


def _cells(
    runs: Mapping[str, list[Row]], columns: Mapping[str, tuple[str, str]], suffix: str = ""
) -> list[str]:
    """Return means in %. What an edit keeps has its 95% interval over the concepts."""
    cells = []
    for dataset, key in columns.values():
        cell = _mean(runs[dataset], key + suffix)
        estimated = estimate(runs[dataset], key, "concept")
        if key + suffix == "kept" and estimated and estimated.interval:
            cell += " ({:.0f}–{:.0f})".format(*(100 * bound for bound in estimated.interval))
        cells.append(cell)
    return cells


def _mean(runs: Sequence[Row], key: str) -> str:
    return f"{100 * sum(run[key] for run in runs) / len(runs):.1f}"
