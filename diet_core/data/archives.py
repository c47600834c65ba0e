"""List and read the files inside zip, tar and Parquet archives."""

import io
import json
import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.parquet
from cachetools import LRUCache, cached

from diet_core.data import limits
from diet_core.utils.concurrency import fork_safe_lock
from diet_core.utils.errors import DietError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip", ".7z", ".rar")

_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


def is_zip(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        return name.lower().endswith(".zip") or file.read(4) == b"PK\x03\x04"


def zip_members(path: Path, zip_name: str) -> Iterator[tuple[bytes, str]]:
    """Yield each file's name twice: as the stored bytes, and as the text that zipfile opens."""
    try:
        members = open_zip(path).infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise DietError(f"{zip_name} is not a complete zip file. Make it again.") from error
    require_room(zip_name, sum(member.file_size for member in members), limits.UNPACKED_BYTES)
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise DietError(f"{zip_name} is protected by a password. Zip the pictures without one.")
    for member in members:
        if not (name := member.filename.replace("\\", "/")).endswith("/"):
            # macOS writes UTF-8 without the flag, and zipfile then reads it as cp437.
            encoding = "utf-8" if member.flag_bits & _UTF8_FLAG else "cp437"
            yield name.encode(encoding), member.filename


@cached(
    LRUCache(10 * limits.FILES, getsizeof=lambda archive: len(archive.infolist()) + 1),
    key=lambda path: (path, path.stat().st_mtime_ns, path.stat().st_size, os.getpid()),
    lock=fork_safe_lock(),
)
def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a zip. It is cached, since reading the directory of a zip with many files is slow."""
    return zipfile.ZipFile(_ClosedBetweenReads(path))


def tar_members(path: Path) -> Iterator[tuple[str, IO[bytes], int]]:
    """Yield each file's name, content and size."""
    with tarfile.open(path, encoding="utf-8") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content, member.size


def parquet_pictures(source: Path | IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield each row's label and picture, from a Parquet file as the Hub's data sets have them."""
    table = pyarrow.parquet.ParquetFile(source)
    picture_column, label_column, names = parquet_columns(table.schema_arrow)
    for batch in table.iter_batches(64, columns=list(filter(None, [picture_column, label_column]))):
        for row in batch.to_pylist() if picture_column else ():
            value = row.get(label_column)
            name = "" if value in (None, -1) else names[value] if names else str(value)
            yield name, row[picture_column]["bytes"]


def parquet_columns(schema: pyarrow.Schema) -> tuple[str, str, list[str]]:
    """Return the columns of the pictures and of their labels, if any, and the labels' names."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    labels = [name for name in schema.names if "names" in features.get(name, ())]
    if "label" in schema.names:
        labels = ["label"]
    if len(labels) > 1:
        raise ValueError(f"the labels could be {' or '.join(labels)}: name one column “label”")
    pictures = (field.name for field in schema if str(field.type).startswith("struct<bytes"))
    label = next(iter(labels), "")
    return next(pictures, ""), label, features.get(label, {}).get("names", [])


def require_room(name: str, size: int, room: int) -> None:
    if size > room:
        raise DietError(f"{name} unpacks to more than the limit of {room // limits.MEGABYTE:,} MB.")


class _ClosedBetweenReads(io.RawIOBase):
    """A file that is opened anew for each read. An open handle keeps a deleted upload on disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        size = self._path.stat().st_size if whence == io.SEEK_END else 0
        self._position = max(offset + (0, self._position, size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._position)
            count = file.readinto(buffer)
        self._position += count
        return count
