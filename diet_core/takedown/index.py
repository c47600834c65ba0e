"""Open an index, and read it a batch of rows at a time. No row is passed over.

An index is an array, one file, or a folder of files. Each of those files is a shard.

Shapes: N rows, D dimensions.
"""

import json
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import FileSelector, LocalFileSystem

from diet_core.data.files import StrPath
from diet_core.takedown.parquet_files import open_parquet
from diet_core.utils.concurrency import read_ahead
from diet_core.utils.errors import DietError, DietWarning, first_line
from diet_core.utils.phrasing import quoted_list

Partition = Mapping[str, str | None]  # the columns that a shard's folders hold, as in tenant=a

EMBEDDING_COLUMN, LABEL_COLUMN = "embedding", "label"
BATCH_ROWS = 8192

_NPY_MAGIC, _PARQUET_MAGIC = b"\x93NUMPY", b"PAR1"
_SUFFIXES = (".npy", ".parquet", ".pq")
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Shard(ABC):
    """Some consecutive rows of an index."""

    path: Path
    partition: Partition
    rows: int
    schema: pa.Schema  # an array has the one column `embedding`
    first_row = 0  # that row's number in the whole index. `open_index` sets it

    @abstractmethod
    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a first row's number in the shard, and embeddings [N, D]. A missing one is NaN."""

    def labels(self) -> Iterator[list[str]]:
        """Yield each row's labels, or nothing if the shard has none."""
        if label := self.partition.get(LABEL_COLUMN):
            yield from ([label] for _ in range(self.rows))


class ArrayShard(Shard):
    """An array [N, D], in memory or in a .npy file. `load` returns it."""

    def __init__(self, path: Path, partition: Partition, load: Callable[[], np.ndarray]) -> None:
        self.path, self.partition, self.load = path, partition, load
        self.rows = len(load())

    @cached_property
    def schema(self) -> pa.Schema:
        array = self.load()
        kind = pa.list_(pa.from_numpy_dtype(array.dtype.newbyteorder("=")), array.shape[1])
        return pa.schema([(EMBEDDING_COLUMN, kind)])

    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, self.rows, BATCH_ROWS):
            # A file is mapped anew each time, or the pages that were read would pile up in memory.
            yield start, self.load()[start : start + BATCH_ROWS]


class ParquetShard(Shard):
    """A table with a list of floats in its column `embedding`."""

    def __init__(self, path: Path, partition: Partition) -> None:
        self.path, self.partition = path, partition
        with open_parquet(path) as file:
            self.schema, self.rows = file.schema_arrow, file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self.group_starts = np.cumsum([0, *(group.num_rows for group in groups)])
        if self.rows:
            _require_embedding_column(self.schema)

    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        for start, batch in read_ahead(self.read([EMBEDDING_COLUMN])):
            yield start, as_matrix(batch[EMBEDDING_COLUMN], start)

    def labels(self) -> Iterator[list[str]]:
        if LABEL_COLUMN not in self.schema.names:
            yield from super().labels()
            return
        names = dict(enumerate(self._hub_class_names()))
        for _, batch in self.read([LABEL_COLUMN]):
            for cell in batch[LABEL_COLUMN].to_pylist():
                labels = cell if isinstance(cell, list) else [cell]
                # The Hub writes −1 for a row without a label.
                labels = [names.get(each) if names else each for each in labels]
                yield [_as_text(label) for label in labels if label not in (None, "", b"")]

    def read(
        self, columns: Sequence[str] | None, group: int | None = None, int96_unit: str = "us"
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield a first row's number and a batch, from one row group or from all."""
        start = 0 if group is None else int(self.group_starts[group])
        groups = None if group is None else [group]
        if not self.rows:
            return
        try:
            with open_parquet(self.path, int96_unit) as file:
                for batch in file.iter_batches(BATCH_ROWS, groups, columns):
                    yield start, batch
                    start += len(batch)
        except OSError as error:  # Arrow's error for a damaged page, not one about the output
            raise ValueError(error) from error

    def groups_with(self, rows: np.ndarray) -> list[int]:
        """Return the row groups in which any of these sorted rows lie."""
        return np.flatnonzero(np.diff(np.searchsorted(rows, self.group_starts))).tolist()

    def _hub_class_names(self) -> list[str]:
        """Return the names of numbered labels, which the Hub keeps in a file's metadata."""
        record = json.loads((self.schema.metadata or {}).get(b"huggingface", b"{}"))
        feature = record.get("info", {}).get("features", {}).get(LABEL_COLUMN, {})
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return feature.get("names", [])


@dataclass(frozen=True)
class Index:
    """An index's shards. Its rows are numbered from 0, through the shards in this order."""

    path: Path
    shards: tuple[Shard, ...]
    folders: tuple[Path, ...] = ()  # where its shards may lie, with links followed

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def numbered_shards(self) -> Iterator[tuple[int, Shard]]:
        """Yield the number of each shard's first row, and the shard."""
        return ((shard.first_row, shard) for shard in self.shards)


def open_index(index: StrPath | np.ndarray) -> Index:
    if isinstance(index, np.ndarray):
        with blaming_file(path := Path("The array")):
            _require_embeddings(index)
        return Index(path, (ArrayShard(path, {}, lambda: index),))
    path = as_path(index, "An index is a path or a NumPy array")
    if not path.exists():
        raise DietError(f"There is no index {path}.")
    try:
        folders = tuple(_plain_folders(path)) if path.is_dir() else ()
        files = _shard_files(path) if path.is_dir() else [path]
        shards = tuple(_open_shard(file, path) for file in files)
    except OSError as error:
        raise DietError(f"Cannot read all of the index {path}: {error}.") from error
    if not shards:
        raise DietError(f"{path} holds no .npy or Parquet file.")
    if other := next((shard for shard in shards if type(shard) is not type(shards[0])), None):
        raise DietError(
            f"{path} has shards of two formats, as {shards[0].path.name} and {other.path.name}. "
            "Give a folder with only the embeddings in it."
        )
    if not any(shard.rows for shard in shards):
        raise DietError(f"The index {path} has no rows.")
    for earlier, shard in pairwise(shards):
        shard.first_row = earlier.first_row + earlier.rows
    return Index(path, shards, folders)


def as_path(path: object, rule: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DietError(f"{rule}, and not a {type(path).__name__}.")
    return Path(path)


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    """Put the file's name into errors. An error from NumPy or Arrow means that it is damaged."""
    try:
        yield
    except DietError as error:
        raise DietError(f"{path} cannot be used as an index. {error}") from None
    except pa.ArrowNotImplementedError as error:
        raise DietError(f"{path} holds what Arrow cannot read: {first_line(error)}") from error
    except (EOFError, ValueError, pa.ArrowException) as error:
        raise DietError(f"{path} is damaged or incomplete: {first_line(error)}") from error


def as_matrix(column: pa.Array, start: int = 0) -> np.ndarray:
    """Return a column of lists as [N, D]. A missing or empty list becomes a row of NaN."""
    if _holds_no_values(column.type):
        return np.empty((len(column), 0))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = lengths.max()
    if (ragged := np.flatnonzero((lengths != width) & (lengths > 0))).size:
        row, length = start + ragged[0], lengths[ragged[0]]
        raise DietError(f"Its row {row} has {length} dimensions, and others have {width}.")
    values = column.flatten().to_numpy(zero_copy_only=False)
    if lengths.all():
        return values.reshape(len(column), width)
    matrix = np.full((len(column), width), np.nan, values.dtype)
    matrix[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    return matrix


def _plain_folders(folder: Path, above: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield the real folders, and refuse what Arrow's listing would misread or pass over."""
    if (real := folder.resolve()) in above:
        raise DietError(f"{folder} is a link to a folder that it lies in. Remove the link.")
    _require_no_table_log(real)
    yield real
    for path in folder.iterdir():
        if path.is_dir():
            yield from _plain_folders(path, [*above, real])
        elif not (path.exists() or _is_hidden(path.name)):
            raise DietError(f"{path} is a link to {path.readlink()}, which is not there.")


def _require_no_table_log(folder: Path) -> None:
    for pattern, table in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise DietError(
                f"{folder} is {table}. Only its log says which of its files and rows still count, "
                "so deleted rows would come back. Export it to plain Parquet files, and give those."
            )
    if "=" in folder.name or folder.name == "data":  # a part of a table, whose log is further up
        _require_no_table_log(folder.parent)


def _shard_files(folder: Path) -> list[Path]:
    """Return the shards in natural order, part-2 before part-10."""

    def key(name: Path) -> list[int | str]:
        parts = re.split("([0-9]+)", name.as_posix())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    root = folder.absolute()
    listing = LocalFileSystem().get_file_info(FileSelector(root.as_posix(), recursive=True))
    names = sorted(Path(entry.path).relative_to(root) for entry in listing if entry.is_file)
    names = [name for name in sorted(names, key=key) if not any(map(_is_hidden, name.parts))]
    if notes := {name.as_posix(): name for name in names if _is_note(folder / name)}:
        message = f"Left out these files, which are text or empty: {quoted_list(list(notes))}."
        warnings.warn(message, DietWarning, stacklevel=2)
    return [folder / name for name in names if name.as_posix() not in notes]


def _is_hidden(name: str) -> bool:
    """Follow Hive and Spark, whose own files start so. _key=value is a partition all the same."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_note(path: Path) -> bool:
    """Return whether a file is a README, a list of ids or a marker. Any other has to be a shard."""
    with path.open("rb") as file:
        start = file.read(1024)
    is_binary = b"\0" in start or start.startswith((_NPY_MAGIC, _PARQUET_MAGIC))
    return not (is_binary or path.suffix.lower() in _SUFFIXES)


def _open_shard(path: Path, index: Path) -> Shard:
    pairs = (name.split("=", 1) for name in path.relative_to(index).parts[:-1] if "=" in name)
    partition = {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }
    with path.open("rb") as file, blaming_file(path):
        magic = file.read(len(_NPY_MAGIC))
        if magic == _NPY_MAGIC:
            return ArrayShard(path, partition, lambda: _map_npy(path))
        if magic.startswith(_PARQUET_MAGIC):
            return ParquetShard(path, partition)
        raise DietError("It is neither a .npy file nor a Parquet file.")


def _as_text(label: object) -> str:
    """Return a label as text. Hive and Impala store texts as bytes."""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _map_npy(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise DietError("It holds pickled objects, and not a plain array.") from None
        raise
    if len(array.shape) == 0 or len(array):
        _require_embeddings(array)
    if array.offset + array.nbytes < path.stat().st_size:
        raise DietError(
            f"More data follows its first array, of {len(array):,} rows, as when np.save is "
            "called several times on one open file. Save each array in a file of its own."
        )
    return array


def _require_embeddings(array: np.ndarray) -> None:
    if array.ndim != 2:
        raise DietError(f"Its shape is {array.shape}, and not rows × dimensions.")
    if array.dtype.kind != "f":
        raise DietError(f"It holds {array.dtype}, and not floats. A quantised index is not read.")


def _require_embedding_column(schema: pa.Schema) -> None:
    if EMBEDDING_COLUMN not in schema.names:
        listed = ", ".join(schema.names[:12])
        raise DietError(f"It has no column called {EMBEDDING_COLUMN}, but only {listed}.")
    if schema.names.count(EMBEDDING_COLUMN) > 1:
        raise DietError(f"It has several columns called {EMBEDDING_COLUMN}.")
    kind = schema.field(EMBEDDING_COLUMN).type
    if not (_holds_no_values(kind) or (_is_list(kind) and pa.types.is_floating(kind.value_type))):
        raise DietError(f"Its column {EMBEDDING_COLUMN} holds {kind}, and not lists of floats.")


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _holds_no_values(kind: pa.DataType) -> bool:
    """Return whether this is the type that pandas gives a column in which all is None or []."""
    return pa.types.is_null(kind.value_type if _is_list(kind) else kind)
