"""Patch a whole index: write a copy with the concepts' rows moved, or write only those rows."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from diet_core.data.files import StrPath
from diet_core.records.run import Run
from diet_core.takedown.index import (
    BATCH_ROWS,
    BatchWriter,
    Changes,
    NpyShard,
    RowBatch,
    Shard,
    StoredIndex,
    batches_of,
    blaming_file,
    checkpoints_for,
    open_index,
)
from diet_core.takedown.rows import SteeringVectors, patch_rows, scan_rows, steering_vectors_of
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.utils import atomic_files
from diet_core.utils.errors import DietError, require_type
from diet_core.utils.progress import Progress, Work, drain

_ROW_COLUMN = "row"  # the column that --changed-only adds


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
    index: StoredIndex

    def write(self, out: Path, *, changed_only: bool, force: bool) -> Work[PatchCounts]:
        self._check_output(out, changed_only, force)
        counts = Counter[str]()
        write = partial(self._write_shard, changed_only=changed_only)
        if self.index.path.is_file():
            with atomic_files.atomic_file(out, force=force) as draft:
                counts += yield from write(0, self.index.shards[0], draft)
        else:
            arrays = (*vars(self.scanner).values(), *vars(self.steering).values())
            with checkpoints_for(out, f"patch {changed_only}", *arrays) as checkpoints:
                files = []
                for first_row, shard in self.index.numbered_shards():
                    file = checkpoints.file_of(first_row, shard)
                    counts += yield from _write_once(file, partial(write, first_row, shard))
                    files.append(file)
                self._assemble(files, out, changed_only, force)
        return PatchCounts(self.index.rows, counts["changed"], counts["unusable"])

    def _check_output(self, out: Path, changed_only: bool, force: bool) -> None:
        source, suffix = self.index.path, out.suffix.lower()
        if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            raise DietError(f"{out} lies inside the index, and would become a part of it.")
        if source.is_dir() and not changed_only:
            return atomic_files.require_empty_folder(out)
        if changed_only and out.exists() and out.samefile(source):
            raise DietError(f"{out} is the index itself, and would lose all its other rows.")
        if changed_only and suffix not in (".parquet", ".pq"):
            raise DietError("The changed rows need a column for their ids. Name a .parquet file.")
        is_npy = isinstance(self.index.shards[0], NpyShard)
        if not changed_only and suffix in ((".parquet", ".pq") if is_npy else (".npy",)):
            raise DietError(
                f"A patched index keeps its format, so {out.name} has the wrong ending."
            )
        return atomic_files.require_writable_file(out, force=force)

    def _write_shard(
        self, first_row: int, shard: Shard, draft: Path, *, changed_only: bool
    ) -> Work[Counter[str]]:
        counts = Counter[str]()
        writing = (
            _writing_changes(draft, first_row, shard) if changed_only else shard.rewriting(draft)
        )
        with blaming_file(shard.path), writing as write:
            for batch in shard.batches():
                yield Progress("Patching", first_row + batch.start, self.index.rows)
                scores = scan_rows(self.scanner, batch.embeddings)
                changes = patch_rows(self.scanner, self.steering, batch.embeddings, scores)
                write(batch, changes)
                counts.update(changed=len(changes[0]), unusable=int((~scores.is_usable).sum()))
        return counts

    def _assemble(self, files: list[Path], out: Path, changed_only: bool, force: bool) -> None:
        if changed_only:
            with atomic_files.atomic_file(out, force=force) as draft:
                _join([file for file in files if file.stat().st_size], draft)
            return
        with atomic_files.atomic_folder(out) as folder:
            for shard, file in zip(self.index.shards, files, strict=True):
                destination = folder / shard.path.relative_to(self.index.path)
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.rename(destination)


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
    steering, scanner = steering_vectors_of(run), drain(scanner_of(run))
    if isinstance(index, np.ndarray) and out is None and not changed_only:
        return _patch_array(scanner, steering, index)
    if isinstance(index, np.ndarray) or out is None:
        raise DietError("Give either an array alone, or an index's path and a path to write to.")
    patcher = Patcher(scanner, steering, open_index(Path(index)))
    return drain(patcher.write(Path(out), changed_only=changed_only, force=force))


def _patch_array(scanner: Scanner, steering: SteeringVectors, embeddings: np.ndarray) -> np.ndarray:
    patched = np.array(embeddings)
    with blaming_file("The array"):
        for batch in batches_of(patched):
            scores = scan_rows(scanner, batch.embeddings)
            positions, moved = patch_rows(scanner, steering, batch.embeddings, scores)
            batch.embeddings[positions] = moved
    return patched


def _write_once(file: Path, write: Callable[[Path], Work[Counter[str]]]) -> Work[Counter[str]]:
    """Write a shard's file unless an earlier attempt finished it, and return its counts."""
    counts_file = file.with_suffix(".json")
    if not (file.exists() and counts_file.exists()):
        with atomic_files.atomic_file(file, force=True) as draft:
            counts = yield from write(draft)
        atomic_files.write_files({counts_file: json.dumps(counts)}, force=True)
    return Counter(json.loads(counts_file.read_bytes()))


@contextmanager
def _writing_changes(draft: Path, first_row: int, shard: Shard) -> Iterator[BatchWriter]:
    """Yield a function that writes only the changed rows. Its first batch gives the schema."""
    writers: list[pq.ParquetWriter] = []

    def write(batch: RowBatch, changes: Changes) -> None:
        table = shard.changed_rows(batch, changes).replace_schema_metadata()
        if _ROW_COLUMN not in table.column_names:
            table = table.add_column(0, _ROW_COLUMN, pa.array(first_row + batch.start + changes[0]))
        if not writers:
            writers.append(stack.enter_context(pq.ParquetWriter(draft, table.schema)))
        if len(table):
            writers[0].write_table(table)

    with ExitStack() as stack:
        yield write


def _join(files: list[Path], draft: Path) -> None:
    schema = pq.read_schema(files[0])
    with pq.ParquetWriter(draft, schema) as writer:
        for file in files:
            with pq.ParquetFile(file) as part:
                if part.schema_arrow != schema:
                    raise DietError(
                        "The shards' columns differ, so their rows cannot share a file."
                    )
                for rows in part.iter_batches(BATCH_ROWS):
                    writer.write_batch(rows)
