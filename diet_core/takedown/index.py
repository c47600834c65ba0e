"""Open an index, which is an array, one file, or a folder of shards. No row is passed over."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from pyarrow.fs import FileSelector, LocalFileSystem

from diet_core.data.files import StrPath
from diet_core.takedown.shards import (
    NPY_MAGIC,
    PARQUET_MAGIC,
    ArrayShard,
    NpyShard,
    ParquetShard,
    Shard,
    blaming_file,
)
from diet_core.utils.errors import DietError, DietWarning
from diet_core.utils.phrasing import quoted_list

_SUFFIXES = (".npy", ".parquet", ".pq")
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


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
        starts = accumulate((shard.rows for shard in self.shards), initial=0)
        return zip(starts, self.shards, strict=False)


def open_index(index: StrPath | np.ndarray) -> Index:
    if isinstance(index, np.ndarray):
        with blaming_file("The array"):
            return Index(Path("The array"), (ArrayShard(index),))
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
    return Index(path, shards, folders)


def as_path(path: object, rule: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DietError(f"{rule}, and not a {type(path).__name__}.")
    return Path(path)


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
    is_binary = b"\0" in start or start.startswith((NPY_MAGIC, PARQUET_MAGIC))
    return not (is_binary or path.suffix.lower() in _SUFFIXES)


def _open_shard(path: Path, index: Path) -> Shard:
    pairs = (name.split("=", 1) for name in path.relative_to(index).parts[:-1] if "=" in name)
    partition = {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }
    with path.open("rb") as file, blaming_file(path):
        magic = file.read(len(NPY_MAGIC))
        if not magic.startswith((NPY_MAGIC, PARQUET_MAGIC)):
            raise DietError("It is neither a .npy file nor a Parquet file.")
        return (NpyShard if magic == NPY_MAGIC else ParquetShard)(path, partition)
