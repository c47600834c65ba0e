"""A stored index: one file of embeddings, or a folder of shards. It is read a batch at a time.

Shapes: N rows, D dimensions.

Keep each finished shard's result beside the output, so that a killed job goes on from there.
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

EMBEDDING = "embedding"
BATCH_ROWS = 8192

Changes = tuple[np.ndarray, np.ndarray]  # places in a batch, and their new embeddings

_NPY, _PARQUET = b"\x93NUMPY", b"PAR1"
_SUFFIXES = (".npy", ".parquet", ".pq")
_READ_AHEAD = 1 << 20  # without it, Arrow reads a whole row group, which may be the whole file


@dataclass(frozen=True)
class RowBatch:
    """Some consecutive rows of a shard."""

    start: int  # in the shard
    embeddings: np.ndarray  # [N, D], as they are stored. A missing one is all NaN
    columns: pa.RecordBatch | None = None  # a Parquet file's


class Shard(ABC):
    """One file of an index."""

    rows: int

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def batches(self) -> Iterator[RowBatch]: ...

    @abstractmethod
    def rewriting(self, draft: Path) -> AbstractContextManager[Callable[[RowBatch, Changes], None]]:
        """Return a context in which each batch, given in order, is written with its changes."""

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
    def rewriting(self, draft: Path) -> Iterator[Callable[[RowBatch, Changes], None]]:
        def write(batch: RowBatch, changes: Changes) -> None:
            places, embeddings = changes
            if len(places):
                np.load(draft, mmap_mode="r+")[batch.start + places] = embeddings

        shutil.copyfile(self.path, draft)
        yield write

    def changed_rows(self, batch: RowBatch, changes: Changes) -> pa.Table:
        _, embeddings = changes
        values = pa.array(embeddings.ravel().astype(embeddings.dtype.newbyteorder("=")))
        return pa.table({EMBEDDING: pa.FixedSizeListArray.from_arrays(values, embeddings.shape[1])})


class ParquetShard(Shard):
    """A table with a list of floats in its column `embedding`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with pq.ParquetFile(path) as file:
            self.schema, self._metadata = file.schema_arrow, file.metadata
        self.rows = self._metadata.num_rows
        if EMBEDDING not in self.schema.names:
            listed = ", ".join(self.schema.names[:12])
            raise DietError(f"It has no column called {EMBEDDING}, but only {listed}.")
        kind = self.schema.field(EMBEDDING).type
        if not (_is_list(kind) and pa.types.is_floating(kind.value_type)):
            raise DietError(f"Its column {EMBEDDING} holds {kind}, and not lists of floats.")

    def batches(self) -> Iterator[RowBatch]:
        start = 0
        try:
            with pq.ParquetFile(self.path, buffer_size=_READ_AHEAD, pre_buffer=False) as file:
                for columns in file.iter_batches(BATCH_ROWS):
                    yield RowBatch(start, _as_matrix(columns[EMBEDDING], start), columns)
                    start += len(columns)
        except OSError as error:  # as Arrow calls a damaged page. The output would be blamed
            raise ValueError(error) from error

    @contextmanager
    def rewriting(self, draft: Path) -> Iterator[Callable[[RowBatch, Changes], None]]:
        def write(batch: RowBatch, changes: Changes) -> None:
            order = np.arange(len(batch.embeddings))
            order[changes[0]] = len(order) + np.arange(len(changes[0]))
            parts = [pa.table(batch.columns), self.changed_rows(batch, changes)]
            writer.write_table(pa.concat_tables(parts).take(order))

        has_rows = self._metadata.num_row_groups > 0
        codec = self._metadata.row_group(0).column(0).compression if has_rows else "SNAPPY"
        others = [name for name in self.schema.names if name != EMBEDDING]
        compression = "NONE" if codec == "UNCOMPRESSED" else codec
        with pq.ParquetWriter(
            draft, self.schema, compression=compression, use_dictionary=others
        ) as writer:
            yield write

    def changed_rows(self, batch: RowBatch, changes: Changes) -> pa.Table:
        places, embeddings = changes
        table, field = pa.table(batch.columns).take(places), self.schema.field(EMBEDDING)
        column = pa.array(list(embeddings), field.type)
        return table.set_column(self.schema.get_field_index(EMBEDDING), field, column)


@dataclass(frozen=True)
class Index:
    """An index's shards. Its rows are numbered from 0, through the shards in this order."""

    path: Path
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def numbered_shards(self) -> Iterator[tuple[int, Shard]]:
        """Yield each shard after the number of its first row."""
        starts = accumulate((shard.rows for shard in self.shards), initial=0)
        return zip(starts, self.shards, strict=False)


def open_index(path: Path) -> Index:
    if not path.exists():
        raise DietError(f"There is no index {path}.")
    files = _shard_files(path) if path.is_dir() else [path]
    if not files:
        raise DietError(f"{path} holds no .npy or .parquet file.")
    shards = tuple(map(_open_shard, files))
    if other := next((each for each in shards if type(each) is not type(shards[0])), None):
        raise DietError(
            f"{path} has shards of two formats, as {shards[0].path.name} and {other.path.name}. "
            "Give a folder with only the embeddings in it."
        )
    if not any(shard.rows for shard in shards):
        raise DietError(f"The index {path} has no rows.")
    return Index(path, shards)


def batches_of(array: np.ndarray) -> Iterator[RowBatch]:
    _require_embeddings(array)
    for start in range(0, len(array), BATCH_ROWS):
        yield RowBatch(start, array[start : start + BATCH_ROWS])


def _require_embeddings(array: np.ndarray) -> None:
    if array.ndim != 2:
        raise DietError(f"Its shape is {array.shape}, and not rows × dimensions.")
    if array.dtype.kind != "f":
        raise DietError(f"It holds {array.dtype}, and not floats. A quantised index is not read.")


@contextmanager
def blaming_file(path: Path | str) -> Iterator[None]:
    """Say which file an error is about. Those of NumPy and Arrow mean that it is damaged."""
    try:
        yield
    except DietError as error:
        raise DietError(f"{path} cannot be used as an index. {error}") from None
    except (EOFError, ValueError, pa.ArrowException) as error:
        raise DietError(f"{path} is damaged or incomplete: {first_line(error)}") from error


def _open_shard(path: Path) -> Shard:
    with path.open("rb") as file, blaming_file(path):
        mark = file.read(len(_NPY))
        if not mark.startswith((_NPY, _PARQUET)):
            raise DietError("It is neither a .npy file nor a Parquet file.")
        return NpyShard(path) if mark == _NPY else ParquetShard(path)


def _shard_files(folder: Path) -> list[Path]:
    """Return the files by name, with part-2 before part-10, and none that an engine hides."""

    def key(file: Path) -> list[int | str]:
        parts = re.split("([0-9]+)", file.relative_to(folder).as_posix())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    files = (each for each in folder.rglob("*") if each.suffix.lower() in _SUFFIXES)
    shown = (f for f in files if not any(p[0] in "._" for p in f.relative_to(folder).parts))
    return sorted(sorted(filter(Path.is_file, shown)), key=key)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _as_matrix(column: pa.Array, start: int) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = lengths.max()
    if (odd := np.flatnonzero((lengths != width) & (lengths > 0))).size:
        raise DietError(
            f"Its row {start + odd[0]} has {lengths[odd[0]]} dimensions, and others have {width}."
        )
    values = column.flatten().to_numpy(zero_copy_only=False)
    if lengths.all():
        return values.reshape(len(column), width)
    matrix = np.full((len(column), width), np.nan, values.dtype)
    matrix[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    return matrix


@dataclass(frozen=True)
class Checkpoints:
    """Files that are named by all that their content follows from."""

    folder: Path
    job: str

    def file_of(self, first_row: int, shard: Shard) -> Path:
        """Return the place for a shard's result. If it exists, an earlier attempt finished it."""
        status = shard.path.stat()
        source = (shard.path.resolve(), first_row, status.st_size, status.st_mtime_ns)
        return self.folder / hashlib.sha256(ascii((self.job, source)).encode()).hexdigest()


@contextmanager
def checkpoints_for(out: Path, job: str, *arrays: np.ndarray) -> Iterator[Checkpoints]:
    """Yield the checkpoints of a job with these arrays. They are deleted once it has succeeded."""
    folder = out.resolve().with_name(f".{out.resolve().name}.diet-unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()
    lock, is_finished = FileLock(folder / "lock", blocking=False), False
    try:
        lock.acquire()
    except Timeout:
        raise DietError(f"Another command is writing {out}.") from None
    try:
        yield Checkpoints(folder, f"{__version__} {job} {digest}")
        is_finished = True
    except DietError as error:
        if isinstance(cause := error.__cause__, OSError):  # a checkpoint's name would say nothing
            raise DietError(f"Cannot write {out}: {cause.strerror or cause}.") from cause
        raise
    finally:
        lock.release()
        if is_finished or all(each.name == "lock" for each in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
