"""Find the image files in paths, folders and archives, without opening the images."""

import io
import os
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from diet_core.data import archives, limits
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.scratch import scratch_folder

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "#recycle", "$recycle.bin"}
# Pictures are known by their content, so only what is surely something else is listed.
_OTHER_SUFFIXES = (
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xls", ".xlsx", ".parquet"),
    *(".xml", ".xmp", ".aae", ".cls", ".names", ".pbtxt", ".md", ".mat", ".npy", ".pdf", ".html"),
    *(".py", ".mov", ".mp4", *archives.ARCHIVE_SUFFIXES),
)
_SMALLEST_FILE = 512  # on a disk

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ImageFile:
    """A file that should hold an image. `name` is its path below the folder or archive given."""

    name: str
    path: Path
    zip_member: str | None = None
    archive: str = ""  # the name of the one that it came in
    label: str = ""  # from its row of a Parquet file
    content: bytes | None = field(default=None, repr=False)  # of an image that was never a file

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.name).parts

    @property
    def is_picture(self) -> bool:
        return not self.name.lower().endswith(_OTHER_SUFFIXES)

    def open(self) -> IO[bytes]:
        if self.zip_member is not None:
            return archives.open_zip(self.path).open(self.zip_member)
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def read(self) -> bytes:
        with _explaining(f"{self.name} cannot be read"), self.open() as file:
            if self.zip_member is None:
                size = len(self.content) if self.content else self.path.stat().st_size
            else:
                size = archives.open_zip(self.path).getinfo(self.zip_member).file_size
            if size > limits.IMAGE_BYTES:
                megabytes = limits.IMAGE_BYTES // limits.MEGABYTE
                raise DietError(
                    f"{self.name} is larger than the limit of {megabytes} MB a picture."
                )
            return file.read()


def find_files(paths: Iterable[StrPath]) -> list[ImageFile]:
    """Return the files in `paths`, in the order given, and within a folder or archive by name."""
    return [file for path in map(Path, paths) for file in files_in(path, path.name)]


def files_in(
    path: Path, name: str, scratch: Path | None = None, room: int = limits.UNPACKED_BYTES
) -> list[ImageFile]:
    """Return the files in one path. `name` is what its owner calls it, which may differ.

    Tar and Parquet files are unpacked into `scratch`, up to `room` bytes.
    """
    if not path.exists():
        raise DietError(f"{path} does not exist.")
    unpacker = _Unpacker(name, scratch, room)
    found: Iterable[ImageFile]
    if path.is_dir():
        found = (ImageFile(_tidy(each.relative_to(path)), each) for each in _walk(path))
    elif name.lower().endswith(archives.TAR_SUFFIXES):
        found = unpacker.tar(path)
    elif archives.is_zip(path, name):
        members = archives.zip_members(path, name)
        found = (ImageFile(_tidy(own), path, member, name) for own, member in members)
    else:
        found = [ImageFile(_tidy(name), path)]
    wanted = (file for file in found if not any(map(_is_system_file, file.parts)))
    rows = (each for file in wanted for each in unpacker.rows_or_itself(file))
    files = list(islice(rows, limits.FILES + 1))
    if len(files) > limits.FILES:
        raise DietError(f"{name} holds more than the limit of {limits.FILES:,} files.")
    return sorted(files, key=lambda file: file.name)


class _Unpacker:
    """Copies of files that can only be read in order. No name decides where a copy is written."""

    def __init__(self, name: str, scratch: Path | None, room: int) -> None:
        self._name, self._scratch, self._room = name, scratch, room
        self._size = 0

    def tar(self, path: Path) -> Iterator[ImageFile]:
        with _explaining(f"{self._name} cannot be unpacked"):
            for name, content, size in archives.tar_members(path):
                yield ImageFile(_tidy(name), self._copy(content, size), archive=self._name)

    def rows_or_itself(self, file: ImageFile) -> list[ImageFile]:
        if not file.name.lower().endswith(".parquet"):
            return [file]
        rows: list[ImageFile] = []
        with _explaining(f"{file.name} cannot be unpacked"), file.open() as table:
            for label, content in archives.parquet_pictures(table):
                copy = self._copy(io.BytesIO(content), len(content))
                name = f"{file.name.rpartition('.')[0]} row {len(rows):06}"
                rows.append(ImageFile(name, copy, archive=self._name, label=label))
        return rows or [file]

    def _copy(self, content: IO[bytes], size: int) -> Path:
        self._size += max(size, _SMALLEST_FILE)
        archives.require_room(self._name, self._size, self._room)
        with tempfile.NamedTemporaryFile(
            dir=self._scratch or scratch_folder(), delete=False
        ) as copy:
            shutil.copyfileobj(content, copy)
        return Path(copy.name)


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except DietError:
        raise
    except Exception as error:  # each compression format has errors of its own
        cause = getattr(error, "strerror", None) or first_line(error).rstrip(":.")
        raise DietError(f"{failure}: {cause}.") from error


def _is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FILES


def _tidy(name: StrPath | bytes) -> str:
    r"""Return a relative path, with accents joined to their letters and other bytes as \xe9."""
    text = os.fsencode(name).decode("utf-8", "backslashreplace")
    return unicodedata.normalize("NFC", str(PurePosixPath(text.lstrip("/"))))


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a folder's files. Links are followed, unless they lead back up."""
    real = folder.resolve()
    if not any(each.is_relative_to(real) for each in above):
        for path in folder.iterdir():
            if not _is_system_file(path.name):
                yield from _walk(path, (*above, real)) if path.is_dir() else [path]
