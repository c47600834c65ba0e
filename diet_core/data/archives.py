"""List the members of zip and tar archives."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote_from_bytes

from diet_core.data import limits
from diet_core.errors import DietError, first_line

# It opens a name whose encoding is unknown. That harms nothing, unless it is a class's name.
UNDECODED = "\ufffd"

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ZIP_START = b"PK\x03\x04"
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


def is_tar(name: str) -> bool:
    return name.lower().endswith(_TAR_SUFFIXES)


def is_zip(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        return name.lower().endswith(".zip") or file.read(len(_ZIP_START)) == _ZIP_START


def is_archive_name(name: str) -> bool:
    return is_tar(name) or name.lower().endswith((".zip", ".7z", ".rar"))


def nested_archive_hint(name: str) -> str:
    return f"{name} is an archive that is not opened here. Unpack it first."


def undecoded(name: bytes) -> str:
    """Return a path of unknown encoding as text, with a mark on each part that is not ASCII."""
    parts = name.split(b"/")
    return "/".join(p.decode() if p.isascii() else UNDECODED + quote_from_bytes(p) for p in parts)


def zip_members(path: Path, zip_name: str) -> Iterator[tuple[str, str]]:
    """Yield each file's name, and what zipfile calls it."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise DietError(f"{zip_name} is not a complete zip file. Make it again.") from error
    _require_room(zip_name, sum(member.file_size for member in members), limits.UNPACKED_BYTES)
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise DietError(f"{zip_name} is protected by a password. Zip the pictures without one.")
    for name, member in zip(_zip_names(members), members, strict=True):
        if not name.endswith("/"):
            yield name, member.filename


def unpack_tar(path: Path, tar_name: str, parent: Path, room: int) -> Iterator[tuple[str, Path]]:
    """Copy each file into a new folder in `parent`, and yield its name and its place.

    A compressed tar can only be read from its start. The copies are numbered, so that no name in
    the archive decides where anything is written.
    """
    folder = Path(tempfile.mkdtemp(dir=parent))
    size = 0
    try:
        with tarfile.open(path, encoding="utf-8") as archive:
            for number, member in enumerate(archive):
                size += max(member.size, tarfile.BLOCKSIZE)
                _require_room(tar_name, size, room)
                if member.isfile() and (content := archive.extractfile(member)):
                    with (folder / str(number)).open("wb") as copy:
                        shutil.copyfileobj(content, copy)
                    yield member.name, folder / str(number)
    except DietError:
        raise
    except Exception as error:  # each compression format has errors of its own
        cause = getattr(error, "strerror", None) or first_line(error).rstrip(":")
        raise DietError(f"{tar_name} cannot be unpacked ({cause}). Is it complete?") from error


def _zip_names(members: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Return the members' names. macOS writes UTF-8 without saying so, and Windows a code page."""
    stored = [
        member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_FLAG else "cp437")
        for member in members
    ]
    try:
        return [name.decode().replace("\\", "/") for name in stored]
    except UnicodeDecodeError:
        # Then the others are not UTF-8 either: GBK's cat would read as "è".
        return [
            member.filename if member.flag_bits & _UTF8_FLAG else undecoded(name)
            for member, name in zip(members, stored, strict=True)
        ]


def _require_room(name: str, size: int, room: int) -> None:
    if size > room:
        raise DietError(f"{name} unpacks to more than the limit of {room // limits.MEGABYTE:,} MB.")
