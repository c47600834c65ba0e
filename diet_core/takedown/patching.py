"""Patch a whole index: write a copy with the concepts' rows moved, or write only those rows.

A first pass over all shards finds the changes, so an index is refused before any of it is written.
"""

import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diet_core.data.files import StrPath
from diet_core.records.run import Run
from diet_core.takedown import parquet_files
from diet_core.takedown.changed_rows import write_changed_rows
from diet_core.takedown.checkpoints import Checkpoints, checkpoints_for
from diet_core.takedown.index import Index, as_path, open_index
from diet_core.takedown.rows import (
    Changes,
    SteeringVectors,
    patch_rows,
    require_own_rows,
    scan_rows,
    steering_vectors_of,
)
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.takedown.shards import (
    BATCH_ROWS,
    EMBEDDING_COLUMN,
    NpyShard,
    ParquetShard,
    Shard,
    as_matrix,
    blaming_file,
)
from diet_core.utils import atomic_files
from diet_core.utils.concurrency import read_ahead
from diet_core.utils.errors import DietError, require_type
from diet_core.utils.progress import Progress, Work, drain


@dataclass(frozen=True)
class PatchCounts:
    """How many rows an index has, how many were changed, and how many hold no embedding."""

    rows: int
    changed: int
    unusable: int


@dataclass(frozen=True)
class Patcher:
    """One run's patch of one index."""

    scanner: Scanner
    steering: SteeringVectors
    index: Index

    def write(self, out: Path, *, changed_only: bool, force: bool) -> Work[PatchCounts]:
        self._check_output(out, changed_only, force)
        arrays = (*vars(self.scanner).values(), *vars(self.steering).values())
        with checkpoints_for(out, *arrays) as checkpoints:
            changes, counts = [], []
            for first_row, shard in self.index.numbered_shards():
                step = partial(self._find_changes, first_row, shard)
                file, shard_counts = yield from checkpoints.once("changes", first_row, shard, step)
                changes.append(Changes(file, len(self.scanner.cone)))
                counts.append(shard_counts)
            require_own_rows(self.index, counts)
            if changed_only:
                with atomic_files.atomic_file(out, force=force) as draft:
                    yield from write_changed_rows(self.index, changes, draft)
            elif self.index.path.is_file():
                with atomic_files.atomic_file(out, force=force) as draft:
                    yield from self._write_shard(0, self.index.shards[0], changes[0], draft)
            else:
                yield from self._write_folder(changes, checkpoints, out)
        total = sum(counts, Counter())
        return PatchCounts(self.index.rows, total["changed"], total["unusable"])

    def _check_output(self, out: Path, changed_only: bool, force: bool) -> None:
        source, suffix = self.index.path, out.suffix.lower()
        if any(map(out.resolve().is_relative_to, self.index.folders)):
            raise DietError(f"{out} lies inside the index, and would become a part of it.")
        if source.is_dir() and not changed_only:
            return atomic_files.require_empty_folder(out)
        is_shard = out.exists() and any(out.samefile(shard.path) for shard in self.index.shards)
        if changed_only and is_shard:
            raise DietError(f"{out} is the index itself, and would lose all its other rows.")
        if changed_only and suffix not in (".parquet", ".pq"):
            raise DietError("The changed rows need a column for their ids. Name a .parquet file.")
        is_npy = isinstance(self.index.shards[0], NpyShard)
        if not changed_only and suffix in ((".parquet", ".pq") if is_npy else (".npy",)):
            raise DietError(
                f"A patched index keeps its format, so {out.name} has the wrong ending."
            )
        return atomic_files.require_writable_file(out, force=force)

    def _find_changes(self, first_row: int, shard: Shard, draft: Path) -> Work[Counter[str]]:
        counts = Counter[str]()
        with blaming_file(shard.path), draft.open("wb") as file:
            for start, embeddings in shard.batches():
                yield Progress("Finding the rows to patch", first_row + start, self.index.rows)
                scores = scan_rows(self.scanner, embeddings)
                positions, moved = patch_rows(self.scanner, self.steering, embeddings, scores)
                file.write(Changes.encode(start + positions, moved))
                counts.update(scores.counts, changed=len(positions))
        return counts

    def _write_folder(
        self, changes: list[Changes], checkpoints: Checkpoints, out: Path
    ) -> Work[None]:
        files = []
        for (first_row, shard), its in zip(self.index.numbered_shards(), changes, strict=True):
            step = partial(self._write_shard, first_row, shard, its)
            file, _ = yield from checkpoints.once("patched", first_row, shard, step)
            files.append(file)
        with atomic_files.atomic_folder(out) as folder:
            for shard, file in zip(self.index.shards, files, strict=True):
                destination = folder / shard.path.relative_to(self.index.path)
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.rename(destination)

    def _write_shard(
        self, first_row: int, shard: Shard, changes: Changes, draft: Path
    ) -> Work[Counter[str]]:
        progress = Progress("Writing", first_row, self.index.rows)
        yield progress
        with blaming_file(shard.path):
            if not len(changes.rows):
                shutil.copyfile(shard.path, draft)
            elif isinstance(shard, ParquetShard):
                yield from (progress for _ in _rewrite_table(shard, changes, draft))
            else:
                _rewrite_array(shard, changes, draft)
        return Counter()


def patch(
    run: Run,
    index: StrPath | np.ndarray,
    out: StrPath | None = None,
    *,
    changed_only: bool = False,
    force: bool = False,
) -> np.ndarray | PatchCounts:
    """Return a patched copy of an array. A stored index is written to `out`, as by `diet patch`."""
    require_type(run, Run, "load_run(folder)")
    steering, scanner, opened = steering_vectors_of(run), drain(scanner_of(run)), open_index(index)
    if isinstance(index, np.ndarray) and out is None and not changed_only:
        return _patch_array(scanner, steering, np.array(index))
    if isinstance(index, np.ndarray) or out is None:
        raise DietError("Give either an array alone, or an index's path and a path to write to.")
    patcher, path = Patcher(scanner, steering, opened), as_path(out, "out is a path")
    return drain(patcher.write(path, changed_only=changed_only, force=force))


def _patch_array(scanner: Scanner, steering: SteeringVectors, array: np.ndarray) -> np.ndarray:
    index, counts = open_index(array), Counter[str]()
    with blaming_file(index.path):
        for _, embeddings in index.shards[0].batches():
            scores = scan_rows(scanner, embeddings)
            positions, moved = patch_rows(scanner, steering, embeddings, scores)
            embeddings[positions] = moved
            counts.update(scores.counts)
    require_own_rows(index, [counts])
    return array


def _rewrite_array(shard: Shard, changes: Changes, draft: Path) -> None:
    shutil.copyfile(shard.path, draft)
    for start in range(0, shard.rows, BATCH_ROWS):
        positions, moved = changes.within(start, BATCH_ROWS)
        np.load(draft, mmap_mode="r+")[start + positions] = moved


def _rewrite_table(shard: ParquetShard, changes: Changes, draft: Path) -> Iterator[None]:
    """Write the row groups' new embeddings, then read the file back and compare it."""
    groups = shard.groups_with(changes.rows)
    expected: list[int] = []

    def patched(group: int) -> Iterator[pa.RecordBatch]:
        for start, batch in shard.read([EMBEDDING_COLUMN], group):
            column, (positions, moved) = batch[0], changes.within(start, len(batch))
            expected.append(_checksum(column, positions, moved))
            order = np.arange(len(batch))
            order[positions] = len(batch) + np.arange(len(positions))
            both = pa.concat_arrays([column, Changes.as_column(moved, column.type)])
            yield pa.record_batch([both.take(order)], batch.schema)

    new_chunks = {group: read_ahead(patched(group)) for group in groups}
    yield from parquet_files.replace_chunks(shard.path, draft, EMBEDDING_COLUMN, new_chunks)
    written, found = ParquetShard(draft, {}), []
    for group in groups:
        for _, batch in read_ahead(written.read([EMBEDDING_COLUMN], group)):
            found.append(_checksum(batch[0]))
            yield
    if found != expected or parquet_files.differs_elsewhere(
        shard.path, draft, EMBEDDING_COLUMN, groups
    ):
        raise DietError(
            "Its patched copy differed from it in more than the patched rows, so nothing was "
            "written. Use --changed-only, and write those rows into it with your own tools."
        )


def _checksum(
    column: pa.Array, positions: np.ndarray | None = None, moved: np.ndarray | None = None
) -> int:
    """Sum up a column's values and gaps, as they should be once `moved` stands at `positions`."""
    matrix = as_matrix(column)
    if positions is not None and len(positions):
        matrix = matrix.copy()
        matrix[positions] = moved
    lengths = pc.list_value_length(column).fill_null(-1).to_numpy()
    return zlib.crc32(matrix.data, zlib.crc32(lengths.data, column.flatten().null_count))
