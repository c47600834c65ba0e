"""Scan a whole index, and list each concept's hits and nearest misses."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diet_core.data.files import StrPath
from diet_core.records.run import Run
from diet_core.takedown.checkpoints import checkpoints_for
from diet_core.takedown.index import Index, Shard, open_index
from diet_core.takedown.rows import require_own_rows, scan_shard
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.utils.atomic_files import atomic_file, require_writable_file
from diet_core.utils.errors import require_type
from diet_core.utils.phrasing import spreadsheet_cell
from diet_core.utils.progress import Progress, Work, drain

_NEAR_MISSES = 20  # listed for each concept, for a person to look at
_UNUSABLE = -1  # stands for the concept in the entry of a row without an embedding
_ENTRY = np.dtype([("row", np.int64), ("concept", np.int16), ("score", np.float64)])


class Hit(NamedTuple):
    """A line of a scan. The score is 0 at the threshold, and 1 for a typical picture."""

    row: int
    concept: str
    score: float
    is_hit: bool


@dataclass(frozen=True)
class Scan:
    """The hits and the nearest misses, best first."""

    concepts: Sequence[str]
    entries: np.ndarray  # of the type _ENTRY
    unusable_rows: np.ndarray

    def __iter__(self) -> Iterator[Hit]:
        for row, concept, score in self.entries:
            yield Hit(int(row), self.concepts[concept], float(score), bool(score >= 0))

    @property
    def counts(self) -> dict[str, int]:
        hits = self.entries["concept"][self.entries["score"] >= 0]
        counts = np.bincount(hits, minlength=len(self.concepts))
        return dict(zip(self.concepts, counts.tolist(), strict=True))


def scan(run: Run, index: StrPath | np.ndarray) -> list[Hit]:
    """Return the lines of `diet scan`, for a stored index or for embeddings in memory."""
    require_type(run, Run, "load_run(folder)")
    scanner, opened = drain(scanner_of(run)), open_index(index)
    counts = {shard: Counter[str]() for shard in opened.shards}
    parts = [drain(_shard_entries(scanner, opened, shard, counts[shard])) for shard in counts]
    require_own_rows(opened, counts)
    return list(_merge(run.metadata.concepts, parts))


def write_scan(
    scanner: Scanner, concepts: Sequence[str], index: Index, out: Path, *, force: bool
) -> Work[Scan]:
    """Scan an index into a CSV file. Shards that an earlier attempt finished are not read again."""

    def save_entries(shard: Shard, draft: Path) -> Work[Counter[str]]:
        counts = Counter[str]()
        entries = yield from _shard_entries(scanner, index, shard, counts)
        draft.write_bytes(entries.tobytes())
        return counts

    require_writable_file(out, force=force)
    with checkpoints_for(out, *vars(scanner).values()) as checkpoints:
        files, counts = yield from checkpoints.for_each_shard("scan", index, save_entries)
        require_own_rows(index, counts)
        scan = _merge(concepts, [np.fromfile(file, _ENTRY) for file in files.values()])
        with (
            atomic_file(out, force=force) as draft,
            draft.open("w", encoding="utf-8", newline="") as text,
        ):
            table = csv.writer(text)
            table.writerow(Hit._fields)
            for row, concept, score, is_hit in scan:
                table.writerow([row, spreadsheet_cell(concept), f"{score:.4f}", int(is_hit)])
    return scan


def _shard_entries(
    scanner: Scanner, index: Index, shard: Shard, counts: Counter[str]
) -> Work[np.ndarray]:
    """Return entries for the hits, the nearest misses and the unusable rows."""
    entries, misses = [], np.empty(0, _ENTRY)
    cutoffs = np.full(scanner.concepts.max() + 1, -np.inf)  # what a miss has to beat to be listed
    for offset, _, scores in scan_shard(scanner, shard, counts, cutoffs):
        start = shard.first_row + offset
        yield Progress("Scanning", start, index.rows)
        rows, concepts = (scores.values >= 0).nonzero()
        entries.append(_entries(start + rows, concepts, scores.values[rows, concepts]))
        entries.append(_entries(start + np.flatnonzero(~scores.is_usable), _UNUSABLE, 0))
        misses = _nearest(np.concatenate([misses, _best_misses(start, scores.values)]))
        for concept in np.flatnonzero(np.bincount(misses["concept"]) == _NEAR_MISSES):
            # In place, so that the scan of the next batch sees it.
            cutoffs[concept] = misses["score"][misses["concept"] == concept].min()
    return np.concatenate([*entries, misses])


def _best_misses(start: int, scores: np.ndarray) -> np.ndarray:
    miss_scores = np.where(scores < 0, scores, -np.inf)
    last = -min(_NEAR_MISSES, len(miss_scores))
    is_near = miss_scores >= np.partition(miss_scores, last, 0)[last]
    rows, concepts = (is_near & (miss_scores > -np.inf)).nonzero()
    return _entries(start + rows, concepts, miss_scores[rows, concepts])


def _merge(concepts: Sequence[str], parts: Sequence[np.ndarray]) -> Scan:
    entries = np.concatenate(parts)
    is_unusable, is_miss = entries["concept"] == _UNUSABLE, entries["score"] < 0
    listed = np.concatenate([entries[~is_unusable & ~is_miss], _nearest(entries[is_miss])])
    return Scan(concepts, _best_first(listed), entries["row"][is_unusable])


def _entries(rows: np.ndarray, concepts: np.ndarray | int, scores: np.ndarray | int) -> np.ndarray:
    entries = np.empty(len(rows), _ENTRY)
    entries["row"], entries["concept"], entries["score"] = rows, concepts, scores
    return entries


def _best_first(entries: np.ndarray) -> np.ndarray:
    return entries[np.lexsort((entries["concept"], entries["row"], -entries["score"]))]


def _nearest(misses: np.ndarray) -> np.ndarray:
    misses = _best_first(misses)
    groups = (misses[misses["concept"] == concept] for concept in np.unique(misses["concept"]))
    return np.concatenate([misses[:0], *(group[:_NEAR_MISSES] for group in groups)])
