"""The grid of a bench: concepts × methods × variants × seeds, and what identifies each cell."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from itertools import chain, product
from typing import Any

from diet_core.data.class_names import distinct_class_names
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.task import ClassNames, Task, build_task
from diet_core.methods import METHODS
from diet_core.methods.registration import package_digest
from diet_core.models.encoder import load_encoder
from diet_core.records.method_registry import MethodSpec
from diet_core.records.settings import Settings, require_read
from diet_core.training.preparation import choose_images
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work

DEFAULT_VARIANT = "default"
_DEFAULT_CONCEPTS = 5
_LIBRARIES = ("torch", "transformers", "open_clip_torch", "peft", "POT", "pillow", "scikit-learn")


@dataclass(frozen=True)
class Sweep:
    """One setting at several values."""

    setting: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        name, _, listed = text.partition("=")
        values = tuple(dict.fromkeys(listed.replace(",", " ").split()))
        setting = name.strip().replace("-", "_")
        if len(values) < 2 or "=" in listed or setting in ("method", "seed"):
            raise DietError(
                f"A sweep is one setting, other than the method or the seed, with two or more "
                f"values, as in lambda_hyp=10,20,30. “{text}” is not."
            )
        return cls(setting, values)

    def variants(self, variant: str) -> list[str]:
        """Return a variant with each of the values added to it."""
        start = f"{variant}," if "=" in variant else ""
        return [f"{start}{self.setting}={value}" for value in self.values]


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
    # By model, precision and depth, so that `cell_digest` loads each model only once.
    _encoder_keys: dict[tuple[object, ...], str] = field(default_factory=dict, init=False)

    @property
    def unrelated(self) -> Dataset:
        return self.outside or outside_dataset()

    def cell_digest(self, cell: Cell) -> Work[str]:
        """Hash all that decides a cell's results, so that a resumed bench reuses only a match."""
        task, settings = cell.task, cell.settings
        split, training = choose_images(task, settings)
        groups = (split.shots, split.heldout, split.retained, split.damage_check, training)
        model = (settings.model, settings.precision, settings.depth)
        if model not in self._encoder_keys:
            encoder = yield from load_encoder(*model[:2], depth=settings.depth)
            self._encoder_keys[model] = encoder.cache_key
        # An audit also uses the pictures of the classes that the task does not name.
        unlisted = (
            files for name, files in task.retained_images.items() if name not in task.class_names
        )
        return _digest(
            {
                "code": code_digest(settings.method_spec),
                "model": self._encoder_keys[model],
                "settings": settings.used(),
                "classes": [task.class_names, task.template],
                "images": [[(label, image.digest) for label, image in group] for group in groups],
                "outside": self._unrelated_digest,
                "audit": _files_digest(unlisted) if self.audited else None,
            }
        )

    @cached_property
    def _unrelated_digest(self) -> str:
        dataset = self.unrelated
        files = _files_digest(dataset.classes.values())
        return _digest([list(dataset.classes), dataset.template, files])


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


def code_digest(spec: MethodSpec) -> str:
    """Return a short hash of our source, the method's source and the libraries' versions.

    Code that cannot be identified gets a new hash each time, so that nothing is reused for it.
    """
    plugin = uuid.uuid4().hex if spec.plugin_digest == "" else spec.plugin_digest
    return _digest([package_digest(), plugin, _library_versions()])[:16]


def _parse(variant: str) -> dict[str, str]:
    if variant == DEFAULT_VARIANT:
        return {}
    pairs = [pair.partition("=") for pair in variant.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise DietError(f"A variant is “default”, or settings as in shots=4, but not “{variant}”.")
    return {name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}


def _files_digest(classes: Iterable[Sequence[ImageFile]]) -> str:
    digest = hashlib.sha256()
    for file in chain.from_iterable(classes):
        with suppress(DietError):
            digest.update(file.name.encode(errors="replace") + file.read())
    return digest.hexdigest()


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in _LIBRARIES]


def _digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
