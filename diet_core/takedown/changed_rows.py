"""Hold a patch's changed rows, and write them with every key by which a service may know them.

Keys are not always columns. They can be the names of folders, or a range in pandas' metadata.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from diet_core.takedown.index import EMBEDDING_COLUMN, Index, ParquetShard, Shard, blaming_file
from diet_core.takedown.parquet_files import restore_annotations
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.progress import Progress, Work

_UNNAMED_INDEX = "__index_level_0__"  # pandas' own name for it
_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")  # 007 is a text


@dataclass(frozen=True)
class Changes:
    """A shard's changed rows and their new embeddings. They wait in a file, as they may be many."""

    file: Path
    dimensions: int

    @staticmethod
    def encode(rows: np.ndarray, embeddings: np.ndarray) -> bytes:
        # float64 holds each row's number, and each narrower float, exactly.
        return np.column_stack([rows, embeddings]).astype(np.float64).tobytes()

    @staticmethod
    def as_column(embeddings: np.ndarray, kind: pa.DataType) -> pa.Array:
        values = pa.array(embeddings.ravel().astype(kind.value_type.to_pandas_dtype()))
        return pa.FixedSizeListArray.from_arrays(values, embeddings.shape[1]).cast(kind)

    @cached_property
    def rows(self) -> np.ndarray:
        total = self.file.stat().st_size // self._record.itemsize
        parts = [self._read(first, 1024)[:, 0].astype(int) for first in range(0, total, 1024)]
        return np.concatenate([np.empty(0, int), *parts])

    def within(self, start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the changes in a batch: their positions in it, and their embeddings."""
        first, end = np.searchsorted(self.rows, [start, start + length])
        return self.rows[first:end] - start, self._read(first, end - first)[:, 1:]

    @property
    def _record(self) -> np.dtype:
        return np.dtype((np.float64, 1 + self.dimensions))

    def _read(self, first: int, count: int) -> np.ndarray:
        return np.fromfile(self.file, self._record, count, offset=first * self._record.itemsize)


def write_changed_rows(index: Index, changes: Mapping[Shard, Changes], draft: Path) -> Work[None]:
    shards = [shard for shard in index.shards if shard.rows]
    schema = _common_schema(shards)
    with pq.ParquetWriter(draft, schema) as writer:
        for shard in shards:
            with blaming_file(shard.path):
                for rows, columns in _changed_batches(shard, changes[shard]):
                    yield Progress("Writing", shard.first_row + int(rows[0]), index.rows)
                    keys = _keys_outside_columns(shard, rows)
                    numbers = {schema.names[0]: pa.array(shard.first_row + rows)}
                    writer.write_batch(_as_batch(keys | columns | numbers, schema))
    tables = {str(each.schema): each for each in shards if isinstance(each, ParquetShard)}
    for table in tables.values():
        restore_annotations(draft, table.path)


def _common_schema(shards: Sequence[Shard]) -> pa.Schema:
    """Return the row's number, all columns that any shard has, and the keys outside them."""
    try:
        columns = pa.unify_schemas([shard.schema for shard in shards], promote_options="permissive")
    except pa.ArrowException as error:
        raise DietError(
            f"The shards' columns differ, so their rows cannot share a file: {first_line(error)}"
        ) from None
    keys: dict[str, pa.DataType] = {}
    for shard in shards:
        for name, ids in _pandas_ranges(shard).items():
            if name != _UNNAMED_INDEX or ids != range(shard.rows):
                keys[name] = pa.int64()
    for name in dict.fromkeys(name for shard in shards for name in shard.partition):
        values = {shard.partition.get(name) for shard in shards} - {None}
        are_numbers = all(_PLAIN_INTEGER.fullmatch(str(value)) for value in values)
        keys[name] = pa.int64() if are_numbers else pa.string()
    fields = [field.with_nullable(True) for field in columns]
    fields += [pa.field(name, kind) for name, kind in keys.items() if name not in columns.names]
    taken = {field.name.lower() for field in fields}  # SQL does not tell "Row" from "row"
    names = ("diet_" * repeats + "row" for repeats in count())
    return pa.schema([(next(name for name in names if name not in taken), pa.int64()), *fields])


def _pandas_ranges(shard: Shard) -> dict[str, range]:
    """Return the frame's index if pandas stored it as a range, and it is this shard's own."""
    indexes = (shard.schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"] or _UNNAMED_INDEX): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict)
    }
    return {name: ids for name, ids in ranges.items() if len(ids) == shard.rows}


def _keys_outside_columns(shard: Shard, rows: np.ndarray) -> dict[str, pa.Array]:
    keys = {name: pa.repeat(value, len(rows)) for name, value in shard.partition.items()}
    ranges = _pandas_ranges(shard).items()
    return keys | {name: pa.array(ids.start + ids.step * rows) for name, ids in ranges}


def _changed_batches(
    shard: Shard, changes: Changes
) -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
    """Yield the numbers of some changed rows within the shard, and their columns."""
    batches: Iterator[tuple[int, pa.RecordBatch | np.ndarray]]
    if isinstance(shard, ParquetShard):
        groups = shard.groups_with(changes.rows)
        batches = (batch for group in groups for batch in _read_exactly(shard, group))
    else:
        batches = shard.batches()
    for start, batch in batches:
        positions, moved = changes.within(start, len(batch))
        if not len(positions):
            continue
        columns = {}
        if isinstance(batch, pa.RecordBatch):  # by slices, since `take` does not know every type
            taken = pa.concat_batches([batch.slice(position, 1) for position in positions])
            columns = dict(zip(taken.column_names, taken.columns, strict=True))
        kind = shard.schema.field(EMBEDDING_COLUMN).type
        yield start + positions, columns | {EMBEDDING_COLUMN: Changes.as_column(moved, kind)}


def _read_exactly(shard: ParquetShard, group: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Read a row group. Refuse INT96 dates with nanoseconds, which no other type holds in full."""
    others = [name for name in shard.schema.names if name != EMBEDDING_COLUMN]
    dates = [name for name in others if "timestamp[us]" in str(shard.schema.field(name).type)]
    in_nanoseconds = shard.read(dates, group, int96_unit="ns")
    for start, batch in shard.read(None, group):
        if dates:
            _, finer = next(in_nanoseconds)
            if not batch.select(dates).cast(finer.schema, safe=False).equals(finer):
                raise DietError(
                    "It has timestamps in Hive's old INT96 format, whose nanoseconds "
                    "--changed-only would lose. Patch without that flag."
                )
        yield start, batch


def _as_batch(columns: dict[str, pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    length = len(columns[EMBEDDING_COLUMN])
    arrays = []
    for field in schema:
        try:
            arrays.append(columns.get(field.name, pa.nulls(length, field.type)).cast(field.type))
        except pa.ArrowException:
            raise DietError(
                f"The values in its column {field.name} would change as {field.type}, the type "
                "that other shards give that column. Patch without --changed-only."
            ) from None
    return pa.record_batch(arrays, schema)
