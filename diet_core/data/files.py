"""Find the image files in paths, folders and zips, without opening the images."""

import os
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

import ftfy

from diet_core.data import limits
from diet_core.errors import DietError, first_line

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ImageFile:
    """A file that should hold an image. `name` is its path below the folder or zip given."""

    name: str
    path: Path
    zip_member: str | None = None

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.name).parts

    def read(self) -> bytes:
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


def as_path_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """Return one path or several as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def find_files(paths: Iterable[StrPath]) -> list[ImageFile]:
    """Return the files in `paths`, in the order given, and within a folder or a zip by name."""
    return [file for path in map(Path, paths) for file in files_in(path, path.name)]


def files_in(path: Path, name: str) -> list[ImageFile]:
    """Return the files in one path. `name` is what its owner calls it, which may differ."""
    if not path.exists():
        raise DietError(f"{path} does not exist.")
    if path.is_dir():
        found = _folder_files(path)
    elif _is_zip(path, name):
        found = _zip_files(path, name)
    else:
        found = iter([] if _is_system_file(name) else [ImageFile(_tidy(name), path)])
    files = list(islice(found, limits.FILES + 1))
    if len(files) > limits.FILES:
        raise DietError(f"{name} holds more than the limit of {limits.FILES:,} files.")
    return sorted(files, key=lambda file: file.name)


def _is_zip(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        return name.lower().endswith(".zip") or file.read(4) == b"PK\x03\x04"


def _is_system_file(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return any(part.startswith(".") or part.lower() in _SYSTEM_FILES for part in parts)


def _tidy(name: str) -> str:
    # macOS stores accents apart from their letters, and Linux allows bytes that are not text.
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _folder_files(folder: Path) -> Iterator[ImageFile]:
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not _is_system_file(name)]
        for path in (Path(parent, name) for name in names if not _is_system_file(name)):
            yield ImageFile(_tidy(path.relative_to(folder).as_posix()), path)


def _zip_files(path: Path, zip_name: str) -> Iterator[ImageFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise DietError(f"{zip_name} is not a complete zip file. Make it again.") from error
    if sum(member.file_size for member in members) > limits.ZIP_EXPANDED_BYTES:
        megabytes = limits.ZIP_EXPANDED_BYTES // limits.MEGABYTE
        raise DietError(f"{zip_name} unpacks to more than the limit of {megabytes:,} MB.")
    if any(member.flag_bits & 1 for member in members):
        raise DietError(f"{zip_name} is protected by a password. Zip the pictures without one.")
    for member in members:
        # macOS writes UTF-8 names without saying so, and Windows tools write backslashes.
        name = ftfy.fix_encoding(member.filename).replace("\\", "/")
        if not name.endswith("/") and not _is_system_file(name):
            yield ImageFile(_tidy(str(PurePosixPath(name.lstrip("/")))), path, member.filename)
