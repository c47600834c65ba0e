"""Read one file of an index, a shard, a batch of rows at a time.

Shapes: N rows, D dimensions.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diet_core.takedown.parquet_files import open_parquet
from diet_core.utils.concurrency import read_ahead
from diet_core.utils.errors import DietError, first_line

EMBEDDING_COLUMN, LABEL_COLUMN = "embedding", "label"
BATCH_ROWS = 8192
NPY_MAGIC, PARQUET_MAGIC = b"\x93NUMPY", b"PAR1"


class Shard(ABC):
    """Some consecutive rows of an index."""

    rows: int

    def __init__(self, path: Path, partition: Mapping[str, str | None]) -> None:
        self.path = path
        self.partition = partition  # the columns that its folders hold, as in tenant=a

    @abstractmethod
    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a first row's number in the shard, and embeddings [N, D]. A missing one is NaN."""

    def labels(self) -> Iterator[list[str]]:
        """Yield each row's labels, or nothing if the shard has none."""
        if label := self.partition.get(LABEL_COLUMN):
            yield from ([label] for _ in range(self.rows))


class ArrayShard(Shard):
    """An array [N, D] in memory."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(Path("The array"), {})
        _require_embeddings(array)
        self.rows, self._array = len(array), array

    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, self.rows, BATCH_ROWS):
            yield start, self._array[start : start + BATCH_ROWS]


class NpyShard(Shard):
    """An array [N, D], as NumPy saves it."""

    def __init__(self, path: Path, partition: Mapping[str, str | None]) -> None:
        super().__init__(path, partition)
        try:
            array = np.load(path, mmap_mode="r")
        except ValueError as error:
            if "Python objects" in str(error):
                raise DietError("It holds pickled objects, and not a plain array.") from None
            raise
        if array.offset + array.nbytes < path.stat().st_size:
            raise DietError(
                f"More data follows its first array, of {len(array):,} rows, as when np.save is "
                "called several times on one open file. Save each array in a file of its own."
            )
        if len(array.shape) == 0 or len(array):
            _require_embeddings(array)
        self.rows, self.shape, self.dtype = len(array), array.shape, array.dtype

    def batches(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, self.rows, BATCH_ROWS):
            # Mapped anew each time, or the pages that were read would pile up in memory.
            yield start, np.load(self.path, mmap_mode="r")[start : start + BATCH_ROWS]


class ParquetShard(Shard):
    """A table with a list of floats in its column `embedding`."""

    def __init__(self, path: Path, partition: Mapping[str, str | None]) -> None:
        super().__init__(path, partition)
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


@contextmanager
def blaming_file(path: Path | str) -> Iterator[None]:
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


def _as_text(label: object) -> str:
    """Return a label as text. Hive and Impala store texts as bytes."""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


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
