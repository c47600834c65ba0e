"""Run a bench's cells. Each is saved as soon as it ends, so an interruption loses at most one."""

import json
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from diet_core.atomic_files import write_files
from diet_core.audit.checks.linear_probe import BY_EXAMPLE
from diet_core.audit.checks.naming import WRONG_TAGS
from diet_core.audit.finding import CHANCE, Finding
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import audit
from diet_core.bench.folder import open_cells, write_tables
from diet_core.bench.general_utility import general_utility
from diet_core.bench.grid import Bench, Cell
from diet_core.bench.identity import CellHasher, code_digest
from diet_core.config.paths import PACKAGE
from diet_core.errors import DietError, first_line
from diet_core.progress import Progress, Work, map_progress
from diet_core.records.epoch_log import Accuracy
from diet_core.records.run import Run
from diet_core.reporting.bench_tables import FIGURE_COLUMNS, Row
from diet_core.training.pipeline import train


def run_and_report(
    bench: Bench, folder: Path, on_row: Callable[[Row], None] = lambda _: None
) -> Work[list[Row]]:
    """Run the cells, and write the tables and charts of those that ended, even if interrupted."""
    rows: list[Row] = []

    def add(row: Row) -> None:
        rows.append(row)
        on_row(row)

    try:
        yield from run_cells(bench, folder, add)
    finally:
        write_tables(folder, rows, is_complete=len(rows) == len(bench.cells))
    if all("error" in row for row in rows):
        raise DietError(f"Every cell failed. {rows[0]['error']}")
    return rows


def run_cells(bench: Bench, folder: Path, on_row: Callable[[Row], None]) -> Work[None]:
    """Give `on_row` a row for each cell in order. A failed cell is tried again next time."""
    saved_cells = open_cells(folder)
    hasher = CellHasher(bench)
    for number, cell in enumerate(bench.cells, 1):
        heading = f"{number} of {len(bench.cells)}, {cell.concept} by {cell.settings.method}"
        work = _saved_or_measured(bench, cell, hasher, saved_cells)
        try:
            figures, settings = yield from map_progress(work, partial(_headed, heading))
        except Exception as error:  # whatever it is, the other cells still run
            figures = {"error": _describe(error)}
            settings = cell.settings.used()
        on_row(_row(cell, figures, settings))


def _saved_or_measured(
    bench: Bench, cell: Cell, hasher: CellHasher, saved_cells: Path
) -> Work[tuple[Row, Row]]:
    """Return a cell's figures, and the settings that made them."""
    path = saved_cells / f"{(yield from hasher.hash(cell))}.json"
    with suppress(KeyError, OSError, TypeError, ValueError):
        saved = json.loads(path.read_bytes())
        return saved["figures"], saved["settings"]
    figures, settings = yield from _measure(bench, cell)
    write_files({path: json.dumps({"figures": figures, "settings": settings})}, force=True)
    return figures, settings


def _measure(bench: Bench, cell: Cell) -> Work[tuple[Row, Row]]:
    run = yield from train(cell.task, cell.settings, measure_epochs=False)
    figures: Row = asdict(run.after)
    figures |= {f"{name}_before": value for name, value in asdict(run.before).items()}
    figures |= {
        "forget_all": named_with_shots(run, run.after),
        "forget_all_before": named_with_shots(run, run.before),
    }
    figures |= yield from general_utility(run, bench.unrelated)
    figures |= {"steps": run.result.optimizer_steps, "train_seconds": run.result.train_seconds}
    if bench.audited:
        audited = yield from audit(run, AuditPictures.of_task(cell.task, bench.outside))
        figures |= _audit_columns(audited.findings)
    figures |= {
        "heldout_test_images": run.metadata.count("heldout"),
        "retain_test_images": run.metadata.count("retained"),
        "model_fingerprint": run.metadata.model_fingerprint,
        "code_digest": code_digest(cell.settings.method_spec),
    }
    return figures, run.settings.used()


def named_with_shots(run: Run, accuracy: Accuracy) -> float | None:
    """Return the forget accuracy as the paper counts it, on the shots and held-out images alike."""
    shots, heldout = run.metadata.count("shot"), run.metadata.count("heldout")
    named = shots * (accuracy.forget_shots or 0) + heldout * (accuracy.forget_heldout or 0)
    return named / (shots + heldout) if shots + heldout else None


def _audit_columns(findings: Sequence[Finding]) -> Row:
    columns: Row = {}
    for finding in findings:
        if finding.key != "naming":
            columns |= {finding.key: finding.after, f"{finding.key}_before": finding.before}
        if finding.key == "search":
            columns["search_chance"], _ = finding.parts.get(CHANCE, (None, None))
        if finding.key == "tagging" and WRONG_TAGS in finding.parts:
            columns["wrong_tags_before"], columns["wrong_tags"] = finding.parts[WRONG_TAGS]
        if finding.key == "probe" and BY_EXAMPLE in finding.parts:
            columns["by_example_before"], columns["by_example"] = finding.parts[BY_EXAMPLE]
    return columns


def _row(cell: Cell, figures: Row, settings: Mapping[str, Any]) -> Row:
    row: Row = {
        "concept": cell.concept,
        "method": cell.settings.method,
        "variant": cell.variant,
        "seed": cell.settings.seed,
        **figures,
    }
    for name, value in settings.items():
        # A plug-in may have a hyperparameter called "steps".
        is_taken = name in FIGURE_COLUMNS or name == "variant"
        row[f"setting_{name}" if is_taken else name] = value
    return row


def _headed(heading: str, progress: Progress) -> Progress:
    return replace(progress, phase=f"{heading}. {progress.phase}")


def _describe(error: Exception) -> str:
    """Return the error for the table. A bug, as in a plug-in, comes with its file and line."""
    if isinstance(error, DietError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(PACKAGE)]
    frame = outside[0] if outside else frames[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__}: {first_line(error)} ({place})"
