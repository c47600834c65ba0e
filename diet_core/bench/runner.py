"""Run a bench's cells, and write the results into its folder.

Each cell is saved as soon as it ends, so an interruption loses at most one. The tables are
overwritten, so a bench refuses a folder that holds anything else.
"""

import csv
import json
import re
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from diet_core.api import save_run
from diet_core.audit.checks.linear_probe import BY_EXAMPLE
from diet_core.audit.checks.naming import WRONG_TAGS
from diet_core.audit.evidence import OUTSIDE, Outside, sample_unnamed
from diet_core.audit.pictures import AuditPictures, Gallery, ModelPair
from diet_core.audit.registry import CHANCE, Finding
from diet_core.audit.runner import audit
from diet_core.bench.charts import bench_files
from diet_core.bench.grid import Bench, Cell, Sweep, code_digest, plan_cells
from diet_core.bench.tables import FIGURE_COLUMNS, ResultRow
from diet_core.data import hub
from diet_core.data.dataset import Dataset, built_in_dataset
from diet_core.data.files import StrPath
from diet_core.data.labelling import load_dataset
from diet_core.data.task import ClassNames, retain_names
from diet_core.models.encoder import load_encoder
from diet_core.models.zero_shot import accuracy
from diet_core.records.epoch_log import Accuracy
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils.atomic_files import write_files
from diet_core.utils.errors import DietError, as_text_list, first_line, require_type
from diet_core.utils.paths import PACKAGE
from diet_core.utils.progress import Progress, Work, drain, map_progress

_FEWEST_CLASSES = 2  # with one name to choose from, every answer is right
_CELL_NAME = re.compile(r"[0-9a-f]{64}\.json")


def run_bench(
    out: StrPath,
    *,
    images: StrPath | None = None,
    concepts: str | Iterable[str] = (),
    methods: str | Iterable[str] = (),
    variants: str | Iterable[str] = (),
    seeds: Iterable[int] = (),
    retain: ClassNames | None = None,
    settings: Settings | None = None,
    audit: bool = False,
    outside: StrPath | None = None,
    class_names: StrPath | None = None,
    collection: str | None = None,
    sweep: str | None = None,
    keep_runs: bool = False,
) -> list[dict[str, Any]]:
    """Run concepts × methods × variants × seeds as `diet bench` does, and return the CSV's rows."""
    settings = settings or Settings()
    require_type(settings, Settings, "Settings(seed=1)")
    if images is not None and collection is not None:
        raise DietError("Give either images or a collection.")
    dataset = built_in_dataset() if collection is None else drain(hub.collection(collection)[1])
    swept = None if sweep is None else Sweep.parse(sweep)
    cells = plan_cells(
        dataset if images is None else load_dataset(images, class_names),
        settings.given(),
        concepts=as_text_list(concepts),
        methods=as_text_list(methods),
        variants=as_text_list(variants),
        seeds=seeds,
        retain=retain,
        sweep=swept,
    )
    bench = Bench(
        cells, audit, None if outside is None else load_dataset(outside), swept, keep_runs
    )
    return drain(run_and_report(bench, Path(out)))


def run_and_report(
    bench: Bench, folder: Path, on_row: Callable[[ResultRow], None] = lambda _: None
) -> Work[list[ResultRow]]:
    """Run the cells, and write the tables and charts of those that ended, even if interrupted."""
    rows: list[ResultRow] = []

    def add(row: ResultRow) -> None:
        rows.append(row)
        on_row(row)

    try:
        yield from run_cells(bench, folder, add)
    finally:
        _write_tables(bench, folder, rows)
    if all("error" in row for row in rows):
        raise DietError(f"Every cell failed. {rows[0]['error']}")
    return rows


def run_cells(bench: Bench, folder: Path, on_row: Callable[[ResultRow], None]) -> Work[None]:
    """Give `on_row` a row for each cell in order. A failed cell is tried again next time."""
    saved_cells = _cells_folder(folder)
    for number, cell in enumerate(bench.cells, 1):
        heading = f"{number} of {len(bench.cells)}, {cell.concept} by {cell.settings.method}"
        work = _saved_or_measured(bench, cell, saved_cells)
        try:
            figures, settings = yield from map_progress(work, partial(_with_heading, heading))
        except Exception as error:  # whatever it is, the other cells still run
            figures = {"error": _describe_error(error)}
            settings = cell.settings.used()
        on_row(_row(cell, figures, settings))


def forget_accuracy_with_shots(run: Run, accuracy: Accuracy) -> float | None:
    """Return the forget accuracy as DIET's paper counts it, on shots and held-out images alike."""
    shots, heldout = run.metadata.count("shot"), run.metadata.count("heldout")
    named = shots * (accuracy.forget_shots or 0) + heldout * (accuracy.forget_heldout or 0)
    return named / (shots + heldout) if shots + heldout else None


def general_utility(run: Run, dataset: Dataset) -> Work[dict[str, float | None]]:
    """Return zero-shot accuracy before and after, among the classes that the run does not name."""
    names, _ = retain_names(run.metadata.class_names, dataset.classes)
    if len(names) < _FEWEST_CLASSES:
        return {"general": None, "general_before": None, "general_test_images": 0}
    models = ModelPair(run, (yield from load_encoder(run.settings.model, run.settings.precision)))
    group = yield from sample_unnamed(Outside, OUTSIDE, dataset, run, Gallery(run, models, ()))
    pictures = group.pictures
    before, after = (accuracy(side, pictures.labels) for side in pictures.cosines(group.texts))
    return {"general": after, "general_before": before, "general_test_images": len(pictures)}


def _saved_or_measured(
    bench: Bench, cell: Cell, saved_cells: Path
) -> Work[tuple[ResultRow, ResultRow]]:
    """Return a cell's figures and the settings that made them, from disk if they were saved."""
    digest = yield from bench.cell_digest(cell)
    path, run_name = saved_cells / f"{digest}.json", f"runs/{cell.settings.method}-{digest[:12]}"
    kept = {"run": run_name} if bench.keeps_runs else {}
    run_is_missing = bench.keeps_runs and not (saved_cells.parent / run_name).exists()
    with suppress(KeyError, OSError, TypeError, ValueError):
        saved = json.loads(path.read_bytes())
        if not run_is_missing:
            return saved["figures"] | kept, saved["settings"]
    run = yield from train(cell.task, cell.settings, measure_epochs=bench.keeps_runs)
    figures, settings = (yield from _measure(bench, cell, run)), run.settings.used()
    write_files({path: json.dumps({"figures": figures, "settings": settings})}, force=True)
    if run_is_missing:
        save_run(run, saved_cells.parent / run_name)
    return figures | kept, settings


def _measure(bench: Bench, cell: Cell, run: Run) -> Work[ResultRow]:
    figures: ResultRow = asdict(run.after)
    figures |= {f"{name}_before": value for name, value in asdict(run.before).items()}
    figures |= {
        "forget_all": forget_accuracy_with_shots(run, run.after),
        "forget_all_before": forget_accuracy_with_shots(run, run.before),
    }
    figures |= yield from general_utility(run, bench.unrelated)
    figures |= {"steps": run.result.optimizer_steps, "train_seconds": run.result.train_seconds}
    edit = run.result.edit
    figures |= {"trained_parameters": run.result.trained_parameters}
    figures |= {"changes_images": edit.changes_images, "changes_texts": edit.changes_texts}
    if bench.audited:
        audited = yield from audit(run, AuditPictures.of_task(cell.task, bench.outside))
        figures |= _audit_columns(audited.findings)
    figures |= {
        "heldout_test_images": run.metadata.count("heldout"),
        "retain_test_images": run.metadata.count("retained"),
        "model_fingerprint": run.metadata.model_fingerprint,
        "code_digest": code_digest(cell.settings.method_spec),
    }
    return figures


def _audit_columns(findings: Sequence[Finding]) -> ResultRow:
    columns: ResultRow = {}
    for finding in findings:
        if finding.key in FIGURE_COLUMNS:
            columns |= {finding.key: finding.after, f"{finding.key}_before": finding.before}
        if finding.key == "search":
            columns["search_chance"], _ = finding.parts.get(CHANCE, (None, None))
        if WRONG_TAGS in finding.parts:
            columns["wrong_tags_before"], columns["wrong_tags"] = finding.parts[WRONG_TAGS]
        if finding.key == "probe" and BY_EXAMPLE in finding.parts:
            columns["by_example_before"], columns["by_example"] = finding.parts[BY_EXAMPLE]
    return columns


def _row(cell: Cell, figures: ResultRow, settings: Mapping[str, Any]) -> ResultRow:
    row: ResultRow = {
        "concept": cell.concept,
        "method": cell.settings.method,
        "variant": cell.variant,
        "seed": cell.settings.seed,
        **figures,
    }
    for name, value in settings.items():
        # A plug-in's hyperparameter may have the name of a result column, such as "steps".
        is_taken = name in FIGURE_COLUMNS or name == "variant"
        row[f"setting_{name}" if is_taken else name] = value
    return row


def _with_heading(heading: str, progress: Progress) -> Progress:
    return replace(progress, phase=f"{heading}. {progress.phase}")


def _describe_error(error: Exception) -> str:
    """Return the error for the table. A bug, as in a plug-in, comes with its file and line."""
    if isinstance(error, DietError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(PACKAGE)]
    frame = outside[0] if outside else frames[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__}: {first_line(error)} ({place})"


def _cells_folder(folder: Path) -> Path:
    """Create and return `folder`/cells. `folder` has to be new, empty or an earlier bench's."""
    cells = folder / "cells"
    saved = _visible_files(cells)
    is_bench = saved and all(_CELL_NAME.fullmatch(path.name) for path in saved)
    if not is_bench and (saved or _visible_files(folder) not in ([], [cells])):
        raise DietError(f"{folder} holds something other than a benchmark. Choose a new folder.")
    cells.mkdir(parents=True, exist_ok=True)
    return cells


def _write_tables(bench: Bench, folder: Path, rows: Sequence[ResultRow]) -> None:
    """Write the tables and charts, unless all cells failed or a longer table would be lost."""
    if all("error" in row for row in rows):
        return
    earlier = folder / "results.csv"
    if earlier.exists() and len(rows) < len(bench.cells):
        with earlier.open(encoding="utf-8", errors="replace", newline="") as table:
            if len(list(csv.DictReader(table))) > len(rows):
                return
    files = bench_files(rows, bench.sweep)
    write_files({folder / name: data for name, data in files.items()}, force=True)


def _visible_files(folder: Path) -> list[Path]:
    return list(folder.glob("[!.]*"))
