"""Patch a whole index: write a copy with the concepts' rows moved, or write only those rows.

A first pass over all shards finds the changes, so an index is refused before any of it is written.
"""

import shutil
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diet_core.data.files import StrPath
from diet_core.records.run import Run
from diet_core.takedown import parquet_files
from diet_core.takedown.changed_rows import Changes, write_changed_rows
from diet_core.takedown.checkpoints import Checkpoints, checkpoints_for
from diet_core.takedown.index import (
    EMBEDDING_COLUMN,
    Index,
    ParquetShard,
    Shard,
    as_matrix,
    as_path,
    blaming_file,
    open_index,
)
from diet_core.takedown.rows import (
    SteeringVectors,
    patch_rows,
    require_own_rows,
    scan_index,
    scan_shard,
    steering_vectors_of,
)
from diet_core.takedown.scanner import Scanner, scanner_of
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
            step = self._find_changes
            files, counts = yield from checkpoints.for_each_shard("changes", self.index, step)
            require_own_rows(self.index, counts)
            changes = {shard: Changes(files[shard], len(self.scanner.cone)) for shard in files}
            if changed_only:
                with atomic_files.atomic_file(out, force=force) as draft:
                    yield from write_changed_rows(self.index, changes, draft)
            elif self.index.path.is_file():
                with atomic_files.atomic_file(out, force=force) as draft:
                    yield from self._write_shard(changes, self.index.shards[0], draft)
            else:
                yield from self._write_folder(changes, checkpoints, out)
        total = sum(counts.values(), Counter())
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
        is_table = isinstance(self.index.shards[0], ParquetShard)
        if not changed_only and suffix in ((".npy",) if is_table else (".parquet", ".pq")):
            raise DietError(
                f"A patched index keeps its format, so {out.name} has the wrong ending."
            )
        return atomic_files.require_writable_file(out, force=force)

    def _find_changes(self, shard: Shard, draft: Path) -> Work[Counter[str]]:
        counts = Counter[str]()
        with draft.open("wb") as file:
            for start, embeddings, scores in scan_shard(self.scanner, shard, counts):
                done = shard.first_row + start
                yield Progress("Finding the rows to patch", done, self.index.rows)
                positions, moved = patch_rows(self.scanner, self.steering, embeddings, scores)
                file.write(Changes.encode(start + positions, moved))
                counts["changed"] += len(positions)
        return counts

    def _write_folder(
        self, changes: Mapping[Shard, Changes], checkpoints: Checkpoints, out: Path
    ) -> Work[None]:
        step = partial(self._write_shard, changes)
        files, _ = yield from checkpoints.for_each_shard("patched", self.index, step)
        with atomic_files.atomic_folder(out) as folder:
            for shard, file in files.items():
                destination = folder / shard.path.relative_to(self.index.path)
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.rename(destination)

    def _write_shard(
        self, changes: Mapping[Shard, Changes], shard: Shard, draft: Path
    ) -> Work[Counter[str]]:
        progress = Progress("Writing", shard.first_row, self.index.rows)
        yield progress
        with blaming_file(shard.path):
            if not len(changes[shard].rows):
                shutil.copyfile(shard.path, draft)
            elif isinstance(shard, ParquetShard):
                yield from (progress for _ in _rewrite_table(shard, changes[shard], draft))
            else:
                _rewrite_array(shard, changes[shard], draft)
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
        patched = np.array(index)
        for start, embeddings, scores in scan_index(scanner, opened):
            positions, moved = patch_rows(scanner, steering, embeddings, scores)
            patched[start + positions] = moved
        return patched
    if isinstance(index, np.ndarray) or out is None:
        raise DietError("Give either an array alone, or an index's path and a path to write to.")
    patcher, path = Patcher(scanner, steering, opened), as_path(out, "out is a path")
    return drain(patcher.write(path, changed_only=changed_only, force=force))


def _rewrite_array(shard: Shard, changes: Changes, draft: Path) -> None:
    shutil.copyfile(shard.path, draft)
    for start, embeddings in shard.batches():
        positions, moved = changes.within(start, len(embeddings))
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
