"""Scan an index: which of its rows show each concept.

Shapes: N rows, C concepts.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diet_core.data.files import StrPath
from diet_core.figures.report import spreadsheet_cell
from diet_core.records.run import Run
from diet_core.takedown.index import (
    Index,
    RowBatch,
    Shard,
    batches_of,
    blaming_file,
    checkpoints_for,
    open_index,
)
from diet_core.takedown.rows import scan_rows
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.utils.atomic_files import atomic_file, require_file_place, write_files
from diet_core.utils.errors import require_type
from diet_core.utils.progress import Progress, Work, drain

NEAR_MISSES = 20  # of each concept, for a person to look at

_UNUSABLE = -1  # in place of a concept
_LISTED = np.dtype([("row", np.int64), ("concept", np.int16), ("score", np.float64)])


class Hit(NamedTuple):
    """A line of a scan. The score is 0 at the threshold, and 1 for a usual picture."""

    row: int
    concept: str
    score: float
    is_hit: bool


@dataclass(frozen=True)
class Scan:
    """The hits and the nearest misses, best first."""

    concepts: Sequence[str]
    listed: np.ndarray
    unusable_rows: np.ndarray

    def __iter__(self) -> Iterator[Hit]:
        for row, concept, score in self.listed:
            yield Hit(int(row), self.concepts[concept], float(score), bool(score >= 0))

    @property
    def counts(self) -> dict[str, int]:
        hits = self.listed["concept"][self.listed["score"] >= 0]
        counts = np.bincount(hits, minlength=len(self.concepts))
        return dict(zip(self.concepts, counts.tolist(), strict=True))


def scan_batches(
    scanner: Scanner, batches: Iterable[RowBatch], first_row: int, total: int
) -> Work[np.ndarray]:
    """Return the hits, the nearest misses and the unusable rows, in no order."""
    sure, misses = [np.empty(0, _LISTED)], np.empty(0, _LISTED)
    floors = np.full(scanner.concepts.max() + 1, -np.inf)  # what a miss has to beat to be listed
    for batch in batches:
        start = first_row + batch.start
        yield Progress("Scanning", start, total)
        scores = scan_rows(scanner, batch.embeddings, floors)
        values = scores.values
        rows, concepts = (values >= 0).nonzero()
        sure.append(_listed(start + rows, concepts, values[rows, concepts]))
        sure.append(_listed(start + np.flatnonzero(~scores.is_usable), _UNUSABLE, 0))
        below = np.where(values < 0, values, -np.inf)
        last = -min(NEAR_MISSES, len(below))
        rows, concepts = (
            (below >= np.partition(below, last, 0)[last]) & (below > -np.inf)
        ).nonzero()
        near = _listed(start + rows, concepts, below[rows, concepts])
        misses = _nearest(np.concatenate([misses, near]))
        for concept in np.flatnonzero(np.bincount(misses["concept"]) == NEAR_MISSES):
            floors[concept] = misses["score"][misses["concept"] == concept].min()
    return np.concatenate([*sure, misses])


def as_scan(concepts: Sequence[str], parts: Sequence[np.ndarray]) -> Scan:
    found = np.concatenate(parts)
    is_unusable, is_miss = found["concept"] == _UNUSABLE, found["score"] < 0
    listed = np.concatenate([found[~is_unusable & ~is_miss], _nearest(found[is_miss])])
    return Scan(concepts, _best_first(listed), found["row"][is_unusable])


def scan_shard(scanner: Scanner, index: Index, first_row: int, shard: Shard) -> Work[np.ndarray]:
    with blaming_file(shard.path):
        return (yield from scan_batches(scanner, shard.batches(), first_row, index.rows))


def write_scan(
    scanner: Scanner, concepts: Sequence[str], index: Index, out: Path, *, force: bool
) -> Work[Scan]:
    """Scan an index into a CSV file. Shards that an earlier attempt finished are not read again."""
    require_file_place(out, force=force)
    with checkpoints_for(out, "scan", *vars(scanner).values()) as checkpoints:
        parts = []
        for numbered in index.numbered_shards():
            if not (file := checkpoints.file_of(*numbered)).exists():
                found = yield from scan_shard(scanner, index, *numbered)
                write_files({file: found.tobytes()}, force=True)
            parts.append(np.fromfile(file, _LISTED))
        scan = as_scan(concepts, parts)
        with (
            atomic_file(out, force=force) as draft,
            draft.open("w", encoding="utf-8", newline="") as text,
        ):
            table = csv.writer(text)
            table.writerow(Hit._fields)
            for row, concept, score, is_hit in scan:
                table.writerow([row, spreadsheet_cell(concept), f"{score:.4f}", int(is_hit)])
    return scan


def scan(run: Run, index: StrPath | np.ndarray) -> list[Hit]:
    """Return the lines of `diet scan`, for a stored index or for embeddings in memory."""
    require_type(run, Run, "load_run(folder)")
    scanner = drain(scanner_of(run))
    if isinstance(index, np.ndarray):
        with blaming_file("The array"):
            parts = [drain(scan_batches(scanner, batches_of(index), 0, len(index)))]
    else:
        opened = open_index(Path(index))
        parts = [drain(scan_shard(scanner, opened, *each)) for each in opened.numbered_shards()]
    return list(as_scan(run.metadata.concepts, parts))


def _listed(rows: np.ndarray, concepts: np.ndarray | int, scores: np.ndarray | int) -> np.ndarray:
    listed = np.empty(len(rows), _LISTED)
    listed["row"], listed["concept"], listed["score"] = rows, concepts, scores
    return listed


def _best_first(listed: np.ndarray) -> np.ndarray:
    return listed[np.lexsort((listed["concept"], listed["row"], -listed["score"]))]


def _nearest(misses: np.ndarray) -> np.ndarray:
    misses = _best_first(misses)
    by_concept = (misses[misses["concept"] == each] for each in np.unique(misses["concept"]))
    return np.concatenate([misses[:0], *(own[:NEAR_MISSES] for own in by_concept)])
