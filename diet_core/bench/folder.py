"""A bench's folder. It rewrites its files there, so the folder has to be its own."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from diet_core.atomic_files import write_files
from diet_core.errors import DietError
from diet_core.reporting.bench_files import bench_files
from diet_core.reporting.bench_tables import Row

_CELL_NAME = re.compile(r"[0-9a-f]{64}\.json")


def open_cells(folder: Path) -> Path:
    """Return the place of the saved cells, in a folder that is new, empty or an earlier bench's."""
    cells = folder / "cells"
    saved = _visible(cells)
    is_own = saved and all(_CELL_NAME.fullmatch(path.name) for path in saved)
    if not is_own and (saved or _visible(folder) not in ([], [cells])):
        raise DietError(f"{folder} holds something other than a benchmark. Choose a new folder.")
    cells.mkdir(parents=True, exist_ok=True)
    return cells


def write_tables(folder: Path, rows: Sequence[Row], is_complete: bool) -> None:
    """Write the tables and charts, unless that would put errors or a part in place of results."""
    if all("error" in row for row in rows):
        return
    earlier = folder / "results.csv"
    if earlier.exists() and not is_complete:
        with earlier.open(encoding="utf-8", errors="replace", newline="") as table:
            if len(list(csv.DictReader(table))) > len(rows):
                return
    write_files({folder / name: each for name, each in bench_files(rows).items()}, force=True)


def _visible(folder: Path) -> list[Path]:
    return list(folder.glob("[!.]*"))
