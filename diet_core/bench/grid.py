"""The grid of a bench: concepts × methods × variants × seeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from diet_core.bench.sweeps import Sweep
from diet_core.data.class_names import distinct_class_names
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.task import ClassNames, Task, build_task
from diet_core.methods import METHODS
from diet_core.records.settings import Settings, require_read
from diet_core.utils.errors import DietError

DEFAULT_VARIANT = "default"
_DEFAULT_CONCEPTS = 5


@dataclass(frozen=True)
class Cell:
    """One run of the grid."""

    task: Task
    variant: str
    settings: Settings

    @property
    def concept(self) -> str:
        return self.task.class_names[0]


@dataclass(frozen=True)
class Bench:
    """The cells to run, and how to measure them."""

    cells: list[Cell]
    audited: bool = False
    outside: Dataset | None = None  # unrelated pictures, on which general accuracy is measured
    sweep: Sweep | None = None
    keeps_runs: bool = False

    @property
    def unrelated(self) -> Dataset:
        return self.outside or outside_dataset()


def plan_cells(
    dataset: Dataset,
    shared: Mapping[str, Any],
    *,
    concepts: Iterable[str] = (),
    methods: Iterable[str] = (),
    variants: Iterable[str] = (),
    seeds: Iterable[int | str] = (),
    retain: ClassNames | None = None,
    sweep: Sweep | None = None,
) -> list[Cell]:
    """Return the grid's cells, with the `shared` settings unless a cell's variant overrides them.

    A variant is "default", or settings such as "shots=4,brake=false". By default the grid has the
    first five classes, and the method and seed in `shared`, or else all methods and seed 0.
    """
    concepts = distinct_class_names(concepts) or list(dataset.classes)[:_DEFAULT_CONCEPTS]
    methods = list(methods) or ([shared["method"]] if "method" in shared else METHODS)
    variants = list(variants) or [DEFAULT_VARIANT]
    if sweep:
        variants = [swept for variant in variants for swept in sweep.variants(variant)]
    seeds = list(seeds) or [shared.get("seed", 0)]
    grid = product(dict.fromkeys(methods), dict.fromkeys(variants), dict.fromkeys(seeds))
    runs = [
        (variant, Settings(**{**shared, "method": method, "seed": seed, **_parse(variant)}))
        for method, variant, seed in grid
    ]
    require_read(shared, (settings.method for _, settings in runs))
    for variant in variants:
        readers = (settings.method for name, settings in runs if name == variant)
        require_read(_parse(variant), readers)
    runs = [(variant, settings.without_unread()) for variant, settings in runs]
    if retain is not None and not isinstance(retain, str):
        retain = list(retain)
    compared_shots = tuple(sorted({settings.shots for _, settings in runs}))
    tasks = [
        replace(build_task(dataset, concept, retain), compared_shots=compared_shots)
        for concept in concepts
    ]
    return [Cell(task, variant, settings) for task in tasks for variant, settings in runs]


def _parse(variant: str) -> dict[str, str]:
    if variant == DEFAULT_VARIANT:
        return {}
    pairs = [pair.partition("=") for pair in variant.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise DietError(f"A variant is “default”, or settings as in shots=4, but not “{variant}”.")
    return {name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}
