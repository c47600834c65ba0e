"""Find the image files in paths, folders and archives, without opening the images."""

import os
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath

from diet_core.data import archives, limits
from diet_core.data.class_names import SURROGATE
from diet_core.errors import DietError, first_line

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ImageFile:
    """A file that should hold an image. `name` is its path below the folder or archive given."""

    name: str
    path: Path
    zip_member: str | None = None
    archive: str = ""  # the name of the one that it came in
    content: bytes | None = field(default=None, repr=False)  # of an image that was never a file

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.name).parts

    def read(self) -> bytes:
        if self.content is not None:
            return self.content
        try:
            if self.zip_member is None:
                self._require_small(self.path.stat().st_size)
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                self._require_small(archive.getinfo(self.zip_member).file_size)
                return archive.read(self.zip_member)
        except DietError:
            raise
        except Exception as error:  # each of zip's compression formats has errors of its own
            cause = getattr(error, "strerror", None) or first_line(error)
            raise DietError(f"{self.name} cannot be read: {cause}.") from error

    def _require_small(self, size: int) -> None:
        if size > limits.IMAGE_BYTES:
            megabytes = limits.IMAGE_BYTES // limits.MEGABYTE
            raise DietError(f"{self.name} is larger than the limit of {megabytes} MB a picture.")


def find_files(paths: Iterable[StrPath]) -> list[ImageFile]:
    """Return the files in `paths`, in the order given, and within a folder or archive by name."""
    return [file for path in map(Path, paths) for file in files_in(path, path.name)]


def files_in(
    path: Path, name: str, scratch: Path | None = None, room: int = limits.UNPACKED_BYTES
) -> list[ImageFile]:
    """Return the files in one path. `name` is what its owner calls it, which may differ.

    A tar is unpacked into `scratch`, up to `room` bytes, or else into a temporary folder.
    """
    if not path.exists():
        raise DietError(f"{path} does not exist.")
    if path.is_dir():
        found = _folder_files(path)
    elif archives.is_tar(name):
        copies = archives.unpack_tar(path, name, scratch or Path(_scratch().name), room)
        found = (ImageFile(_tidy(own), copy, archive=name) for own, copy in copies)
    elif archives.is_zip(path, name):
        members = archives.zip_members(path, name)
        found = (ImageFile(_tidy(own), path, member, name) for own, member in members)
    else:
        found = iter([ImageFile(_tidy(name), path)])
    wanted = (file for file in found if not any(map(_is_system_file, file.parts)))
    files = list(islice(wanted, limits.FILES + 1))
    if len(files) > limits.FILES:
        raise DietError(f"{name} holds more than the limit of {limits.FILES:,} files.")
    return sorted(files, key=lambda file: file.name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that is deleted when the program ends."""
    return tempfile.TemporaryDirectory(prefix="diet-unpacked-")


def _is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FILES


def _tidy(name: str) -> str:
    relative = str(PurePosixPath(name.lstrip("/")))
    # macOS stores accents apart from their letters, and Linux allows bytes that are not text.
    parts = (
        archives.undecoded(os.fsencode(part)) if SURROGATE.search(part) else part
        for part in relative.split("/")
    )
    return unicodedata.normalize("NFC", "/".join(parts))


def _folder_files(folder: Path) -> Iterator[ImageFile]:
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not _is_system_file(name)]
        for path in (Path(parent, name) for name in names):
            yield ImageFile(_tidy(path.relative_to(folder).as_posix()), path)
