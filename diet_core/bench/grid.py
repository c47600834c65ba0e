"""Run the cells. Each is saved as soon as it ends, so an interruption loses at most one."""

import hashlib
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from diet_core.data.collection import Collection
from diet_core.data.sampling import setting_aside_training
from diet_core.data.task import Task, task_in_collection
from diet_core.errors import DietError, first_line
from diet_core.paths import replace_text
from diet_core.runs.record import Progress, Run, follow
from diet_core.runs.settings import Settings

Row = dict[str, Any]

DEFAULT_VARIANT = "default"
CELLS = "cells"

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Cell:
    concept: str
    variant: str
    settings: Settings


@dataclass(frozen=True)
class Bench:
    collection: Collection
    cells: list[Cell]
    retain: list[str] | None = None
    audited: bool = False
    outside: Collection | None = None

    def task(self, concept: str) -> Task:
        """Pictures are set aside whatever the method, so that all are measured on the same."""
        return setting_aside_training(task_in_collection(self.collection, concept, self.retain))


def plan_cells(
    concepts: Sequence[str],
    methods: Sequence[str],
    variants: Sequence[str],
    seeds: Sequence[Any],
    shared: Settings,
) -> list[Cell]:
    """A variant is "default", or settings such as "shots=4,brake=false"."""
    combinations = product(concepts, methods, dict.fromkeys(variants), seeds)
    return [
        Cell(concept, variant, shared.changed(**{"method": method, "seed": seed} | _read(variant)))
        for concept, method, variant, seed in combinations
    ]


def run_bench(bench: Bench, folder: Path) -> Generator[Progress | Row, None, None]:
    """Progress, and a row for each cell in order. A failed cell is tried again next time."""
    tasks = {concept: bench.task(concept) for concept in {cell.concept for cell in bench.cells}}
    if folder.exists() and not (folder / CELLS).is_dir() and any(folder.iterdir()):
        raise DietError(f"{folder} holds something other than a benchmark. Choose a new folder.")
    (folder / CELLS).mkdir(parents=True, exist_ok=True)
    pictures = _digest_of(bench.collection), bench.outside and _digest_of(bench.outside)
    for done, cell in enumerate(bench.cells):
        task, settings = tasks[cell.concept], cell.settings
        identity = [_FORMAT_VERSION, pictures, task.names, task.template, bench.audited]
        identity += [settings.model_dump(), settings.starting_rate]
        path = folder / CELLS / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()}.json"
        figures = None
        with suppress(OSError, ValueError):
            figures = json.loads(path.read_bytes())
        if figures is None:
            heading = f"{done + 1} of {len(bench.cells)}, {cell.concept} by {settings.method}"
            try:
                figures = yield from _headed(heading, _measure(bench, task, settings))
                replace_text(path, json.dumps(figures))
            except Exception as error:  # whatever it is, the other cells still run
                figures = {
                    "error": str(error) if isinstance(error, DietError) else first_line(error)
                }
        yield {
            "concept": task.names[0],
            "method": settings.method,
            "variant": cell.variant,
            "seed": settings.seed,
        } | figures


def _read(variant: str) -> dict[str, str]:
    pairs = [] if variant == DEFAULT_VARIANT else [p.partition("=") for p in variant.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise DietError(f"A variant is “default”, or settings as in shots=4, but not “{variant}”.")
    return {name.strip().replace("-", "_"): value.strip() for name, _, value in pairs}


def _measure(bench: Bench, task: Task, settings: Settings) -> Generator[Progress, None, Row]:
    from diet_core.runs.pipeline import run_events

    run: Run | None = None
    for event in run_events(task, settings, measure_epochs=False):
        run = follow(run, event)
        if isinstance(event, Progress):
            yield event
        elif run and run.steps:
            yield Progress("Training", run.steps[-1].epoch, settings.epochs)
    assert run is not None
    row: Row = asdict(run.after) | {f"{k}_before": v for k, v in asdict(run.before).items()}
    row |= {"steps": run.result.optimiser_steps, "train_seconds": run.result.train_seconds}
    if bench.audited:
        from diet_core.audit.auditing import audit

        audited = yield from audit(run, task.files, outside=bench.outside)
        row |= dict(_audit_columns(audited.findings))
    return row


def _audit_columns(findings: Sequence[Any]) -> Iterator[tuple[str, float | None]]:
    from diet_core.audit.evidence import CHANCE
    from diet_core.audit.finding_again import BY_EXAMPLE

    for each in findings:
        if each.key != "heldout":
            yield from ((each.key, each.after), (f"{each.key}_before", each.before))
        if each.key == "search":
            yield "search_chance", each.parts[CHANCE][0]
        if each.key == "probe" and BY_EXAMPLE in each.parts:
            yield from zip(("by_example_before", "by_example"), each.parts[BY_EXAMPLE], strict=True)


def _headed(heading: str, work: Generator[Progress, None, Row]) -> Generator[Progress, None, Row]:
    while True:
        try:
            progress = next(work)
        except StopIteration as end:
            return end.value
        yield replace(progress, phase=f"{heading}. {progress.phase}")


def _digest_of(collection: Collection) -> str:
    """By content, so that a changed picture is never answered from an old cell."""
    digest = hashlib.sha256()
    for files in collection.classes.values():
        for file in files:
            with suppress(DietError):
                digest.update(file.name.encode(errors="replace") + file.read())
    return digest.hexdigest()
