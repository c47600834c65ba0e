"""Read and rewrite a stored index, which is one file of embeddings or a folder of shards.

It is read a batch at a time. Checkpoints let a killed job resume after its last finished shard.

Shapes: N rows, D dimensions.
"""

import hashlib
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from diet_core.utils.errors import DietError, first_line
from diet_core.version import __version__

_COLUMN = "embedding"
BATCH_ROWS = 8192
_NPY_MAGIC, _PARQUET_MAGIC = b"\x93NUMPY", b"PAR1"
_SUFFIXES = (".npy", ".parquet", ".pq")
_READ_AHEAD = 1 << 20  # without it, Arrow reads a whole row group, which may be the whole file

Changes = tuple[np.ndarray, np.ndarray]  # positions in a batch, and their new embeddings
BatchWriter = Callable[["RowBatch", Changes], None]


@dataclass(frozen=True)
class RowBatch:
    """Some consecutive rows of a shard."""

    start: int  # the first row's number within the shard
    embeddings: np.ndarray  # [N, D], as they are stored. A missing one is all NaN
    columns: pa.RecordBatch | None = None  # all columns of these rows, if the file is Parquet


class Shard(ABC):
    """One file of an index."""

    rows: int

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def batches(self) -> Iterator[RowBatch]: ...

    @abstractmethod
    def rewriting(self, draft: Path) -> AbstractContextManager[BatchWriter]:
        """Open `draft`, with a function that writes each batch, in order, with its changes."""

    @abstractmethod
    def changed_rows(self, batch: RowBatch, changes: Changes) -> pa.Table:
        """Return only the rows that change, with all their columns."""


class NpyShard(Shard):
    """An array [N, D], as NumPy saves it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        array = np.load(path, mmap_mode="r")
        _require_embeddings(array)
        self.rows = len(array)

    def batches(self) -> Iterator[RowBatch]:
        for start in range(0, self.rows, BATCH_ROWS):
            # Mapped anew each time, or the pages that were read would pile up in memory.
            yield RowBatch(start, np.load(self.path, mmap_mode="r")[start : start + BATCH_ROWS])

    @contextmanager
    def rewriting(self, draft: Path) -> Iterator[BatchWriter]:
        def write(batch: RowBatch, changes: Changes) -> None:
            positions, embeddings = changes
            if len(positions):
                np.load(draft, mmap_mode="r+")[batch.start + positions] = embeddings

        shutil.copyfile(self.path, draft)
        yield write

    def changed_rows(self, batch: RowBatch, changes: Changes) -> pa.Table:
        _, embeddings = changes
        values = pa.array(embeddings.ravel().astype(embeddings.dtype.newbyteorder("=")))
        return pa.table({_COLUMN: pa.FixedSizeListArray.from_arrays(values, embeddings.shape[1])})


class ParquetShard(Shard):
    """A table with a list of floats in its column `embedding`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with pq.ParquetFile(path) as file:
            self.schema, self._metadata = file.schema_arrow, file.metadata
        self.rows = self._metadata.num_rows
        if _COLUMN not in self.schema.names:
            listed = ", ".join(self.schema.names[:12])
            raise DietError(f"It has no column called {_COLUMN}, but only {listed}.")
        kind = self.schema.field(_COLUMN).type
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        if not (is_list and pa.types.is_floating(kind.value_type)):
            raise DietError(f"Its column {_COLUMN} holds {kind}, and not lists of floats.")

    def batches(self) -> Iterator[RowBatch]:
        start = 0
        try:
            with pq.ParquetFile(self.path, buffer_size=_READ_AHEAD, pre_buffer=False) as file:
                for columns in file.iter_batches(BATCH_ROWS):
                    yield RowBatch(start, _as_matrix(columns[_COLUMN], start), columns)
                    start += len(columns)
        except OSError as error:  # Arrow's error for a damaged page, not one about the output
            raise ValueError(error) from error

    @contextmanager
    def rewriting(self, draft: Path) -> Iterator[BatchWriter]:
        def write(batch: RowBatch, changes: Changes) -> None:
            order = np.arange(len(batch.embeddings))
            order[changes[0]] = len(order) + np.arange(len(changes[0]))
            parts = [pa.table(batch.columns), self.changed_rows(batch, changes)]
            writer.write_table(pa.concat_tables(parts).take(order))

        has_rows = self._metadata.num_row_groups > 0
        codec = self._metadata.row_group(0).column(0).compression if has_rows else "SNAPPY"
        other_columns = [name for name in self.schema.names if name != _COLUMN]
        compression = "NONE" if codec == "UNCOMPRESSED" else codec
        with pq.ParquetWriter(
            draft, self.schema, compression=compression, use_dictionary=other_columns
        ) as writer:
            yield write

    def changed_rows(self, batch: RowBatch, changes: Changes) -> pa.Table:
        positions, embeddings = changes
        table, field = pa.table(batch.columns).take(positions), self.schema.field(_COLUMN)
        column = pa.array(list(embeddings), field.type)
        return table.set_column(self.schema.get_field_index(_COLUMN), field, column)


@dataclass(frozen=True)
class StoredIndex:
    """An index's shards. Its rows are numbered from 0, through the shards in this order."""

    path: Path
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def numbered_shards(self) -> Iterator[tuple[int, Shard]]:
        """Yield the number of each shard's first row, and the shard."""
        starts = accumulate((shard.rows for shard in self.shards), initial=0)
        return zip(starts, self.shards, strict=False)


def open_index(path: Path) -> StoredIndex:
    if not path.exists():
        raise DietError(f"There is no index {path}.")
    files = _shard_files(path) if path.is_dir() else [path]
    if not files:
        raise DietError(f"{path} holds no .npy or .parquet file.")
    shards = tuple(map(_open_shard, files))
    if other := next((shard for shard in shards if type(shard) is not type(shards[0])), None):
        raise DietError(
            f"{path} has shards of two formats, as {shards[0].path.name} and {other.path.name}. "
            "Give a folder with only the embeddings in it."
        )
    if not any(shard.rows for shard in shards):
        raise DietError(f"The index {path} has no rows.")
    return StoredIndex(path, shards)


def batches_of(array: np.ndarray) -> Iterator[RowBatch]:
    _require_embeddings(array)
    for start in range(0, len(array), BATCH_ROWS):
        yield RowBatch(start, array[start : start + BATCH_ROWS])


@contextmanager
def blaming_file(path: Path | str) -> Iterator[None]:
    """Put the file's name into errors. An error from NumPy or Arrow means that it is damaged."""
    try:
        yield
    except DietError as error:
        raise DietError(f"{path} cannot be used as an index. {error}") from None
    except (EOFError, ValueError, pa.ArrowException) as error:
        raise DietError(f"{path} is damaged or incomplete: {first_line(error)}") from error


@dataclass(frozen=True)
class Checkpoints:
    """The results of finished shards. Each file is named by a hash of all that went into it."""

    folder: Path
    job: str

    def file_of(self, first_row: int, shard: Shard) -> Path:
        """Return the path of a shard's result. If it exists, an earlier attempt finished it."""
        status = shard.path.stat()
        source = (shard.path.resolve(), first_row, status.st_size, status.st_mtime_ns)
        return self.folder / hashlib.sha256(ascii((self.job, source)).encode()).hexdigest()


@contextmanager
def checkpoints_for(out: Path, job: str, *arrays: np.ndarray) -> Iterator[Checkpoints]:
    """Yield a job's checkpoints, and delete them on success. `arrays` are the job's parameters."""
    folder = out.resolve().with_name(f".{out.resolve().name}.diet-unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    lock, is_finished = FileLock(folder / "lock", blocking=False), False
    try:
        lock.acquire()
    except Timeout:
        raise DietError(f"Another command is writing {out}.") from None
    try:
        yield Checkpoints(folder, f"{__version__} {job} {digest}")
        is_finished = True
    except DietError as error:
        if isinstance(cause := error.__cause__, OSError):  # name the output, not a checkpoint
            raise DietError(f"Cannot write {out}: {cause.strerror or cause}.") from cause
        raise
    finally:
        lock.release()
        if is_finished or all(file.name == "lock" for file in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)


def _require_embeddings(array: np.ndarray) -> None:
    if array.ndim != 2:
        raise DietError(f"Its shape is {array.shape}, and not rows × dimensions.")
    if array.dtype.kind != "f":
        raise DietError(f"It holds {array.dtype}, and not floats. A quantised index is not read.")


def _open_shard(path: Path) -> Shard:
    with path.open("rb") as file, blaming_file(path):
        magic = file.read(len(_NPY_MAGIC))
        if not magic.startswith((_NPY_MAGIC, _PARQUET_MAGIC)):
            raise DietError("It is neither a .npy file nor a Parquet file.")
        return NpyShard(path) if magic == _NPY_MAGIC else ParquetShard(path)


def _shard_files(folder: Path) -> list[Path]:
    """Return the files in natural order, part-2 before part-10. Skip names starting in . or _."""

    def key(file: Path) -> list[int | str]:
        parts = re.split("([0-9]+)", file.relative_to(folder).as_posix())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    def is_shard(path: Path) -> bool:
        is_hidden = any(part[0] in "._" for part in path.relative_to(folder).parts)
        return path.suffix.lower() in _SUFFIXES and not is_hidden and path.is_file()

    return sorted(sorted(filter(is_shard, folder.rglob("*"))), key=key)


def _as_matrix(column: pa.Array, start: int) -> np.ndarray:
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
