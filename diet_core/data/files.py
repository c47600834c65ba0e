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
# Pictures are recognised by their content, so every suffix but these may be a picture.
_OTHER_SUFFIXES = (
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xls", ".xlsx", ".parquet"),
    *(".xml", ".xmp", ".aae", ".cls", ".names", ".pbtxt", ".md", ".mat", ".npy", ".pdf", ".html"),
    *(".py", ".mov", ".mp4", *archives.ARCHIVE_SUFFIXES),
)
_DISK_BLOCK_BYTES = 512  # even an empty file takes this much room

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ImageFile:
    """A file that should hold an image. `name` is its path below the folder or archive given."""

    name: str
    path: Path
    zip_member: str | None = None
    archive: str = ""  # the name of the archive that it came in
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
        with _as_diet_error(f"{self.name} cannot be read"), self.open() as file:
            if self.zip_member is None:
                size = len(self.content) if self.content else self.path.stat().st_size
            else:
                size = archives.open_zip(self.path).getinfo(self.zip_member).file_size
            if size > limits.IMAGE_BYTES:
                limit = limits.IMAGE_BYTES // limits.MEGABYTE
                raise DietError(f"{self.name} is larger than the limit of {limit} MB a picture.")
            return file.read()


def find_files(paths: Iterable[StrPath]) -> list[ImageFile]:
    """Return the files in `paths`, in the order given, and within a folder or archive by name."""
    return [file for path in map(Path, paths) for file in files_in(path, path.name)]


def files_in(
    path: Path, name: str, scratch: Path | None = None, room: int = limits.UNPACKED_BYTES
) -> list[ImageFile]:
    """Return the files in one path. `name` is the user's name for it, as for an upload.

    Tar and Parquet files are unpacked into `scratch`, up to `room` bytes.
    """
    if not path.exists():
        raise DietError(f"{path} does not exist.")
    unpacker = _Unpacker(name, scratch, room)
    candidates: Iterable[ImageFile]
    if path.is_dir():
        candidates = (ImageFile(_tidy(file.relative_to(path)), file) for file in _walk(path))
    elif name.lower().endswith(archives.TAR_SUFFIXES):
        candidates = unpacker.tar(path)
    elif archives.is_zip(path, name):
        members = archives.zip_members(path, name)
        candidates = (ImageFile(_tidy(stored), path, member, name) for stored, member in members)
    else:
        candidates = [ImageFile(_tidy(name), path)]
    visible = (file for file in candidates if not any(map(_is_system_file, file.parts)))
    expanded = (row for file in visible for row in unpacker.expand_parquet(file))
    files = list(islice(expanded, limits.FILES + 1))
    if len(files) > limits.FILES:
        raise DietError(f"{name} holds more than the limit of {limits.FILES:,} files.")
    return sorted(files, key=lambda file: file.name)


class _Unpacker:
    """Copies the contents of tar and Parquet files, which can only be read in order, to disk.

    The copies get random names, so an archive cannot choose where they are written.
    """

    def __init__(self, name: str, scratch: Path | None, room: int) -> None:
        self._name, self._scratch, self._room = name, scratch, room
        self._size = 0

    def tar(self, path: Path) -> Iterator[ImageFile]:
        with _as_diet_error(f"{self._name} cannot be unpacked"):
            for name, content, size in archives.tar_members(path):
                yield ImageFile(_tidy(name), self._copy(content, size), archive=self._name)

    def expand_parquet(self, file: ImageFile) -> list[ImageFile]:
        """Return a file for each picture in a Parquet file, or else the file itself."""
        if not file.name.lower().endswith(".parquet"):
            return [file]
        rows: list[ImageFile] = []
        with _as_diet_error(f"{file.name} cannot be unpacked"), file.open() as table:
            for label, content in archives.parquet_pictures(table):
                copy = self._copy(io.BytesIO(content), len(content))
                name = f"{file.name.rpartition('.')[0]} row {len(rows):06}"
                rows.append(ImageFile(name, copy, archive=self._name, label=label))
        return rows or [file]

    def _copy(self, content: IO[bytes], size: int) -> Path:
        self._size += max(size, _DISK_BLOCK_BYTES)
        archives.require_room(self._name, self._size, self._room)
        folder = self._scratch or scratch_folder()
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
            shutil.copyfileobj(content, copy)
        return Path(copy.name)


@contextmanager
def _as_diet_error(failure: str) -> Iterator[None]:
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


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a folder's files. Symbolic links are followed, unless they would form a loop."""
    real = folder.resolve()
    if not any(ancestor.is_relative_to(real) for ancestor in ancestors):
        for path in folder.iterdir():
            if not _is_system_file(path.name):
                yield from _walk(path, (*ancestors, real)) if path.is_dir() else [path]
