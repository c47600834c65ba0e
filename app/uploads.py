"""Take files over from Gradio's upload folder, which anyone with the path can read.

static/uploader.js sends each file under a random name, with its real name beside it. That
keeps folder names, lets dot files through, and keeps two visitors' equal files apart.
"""

import re
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from gradio.utils import get_upload_folder

from diet_core.data import limits
from diet_core.data.collection import Collection, group_by_class
from diet_core.data.files import PictureFile, files_in
from diet_core.data.names_file import read_names_file
from diet_core.data.sampling import Reader
from diet_core.data.task import require_few_enough
from diet_core.errors import DietError

from .visitors import Visitor

_RANDOM_NAME = re.compile(r"[0-9a-f]{32}")
_PICTURES = "pictures-"


def claim_files(upload: Any, folder: Path, most_bytes: int) -> list[PictureFile]:
    return uploaded_files(_claim(upload, folder), most_bytes)


def uploaded_files(named_paths: Sequence[tuple[Path, str]], most_bytes: int) -> list[PictureFile]:
    if sum(path.stat().st_size for path, _ in named_paths) > most_bytes:
        megabytes = most_bytes // limits.MEGABYTE
        raise DietError(f"That is larger than the limit of {megabytes} MB an upload.")
    files = []
    for path, name in named_paths:
        parent = PurePosixPath(name).parent
        files += [
            replace(file, name=str(parent / file.name)) if file.zip_member else file
            for file in files_in(path, name)
        ]
    return sorted((replace(file, is_upload=True) for file in files), key=lambda file: file.name)


def claim_names(upload: Any, visitor: Visitor) -> list[str]:
    folder = new_folder_of(visitor, "names-")
    try:
        (path, name), *_ = _claim(upload, folder)
        names = read_names_file(path, name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if not names:
        raise DietError(f"There are no names in {name}.")
    return names


def claim_pictures(upload: Any, visitor: Visitor, most_bytes: int = limits.ZIP_BYTES) -> None:
    """Make the upload the visitor's pictures. A bad one leaves the earlier ones in place."""
    folder = new_folder_of(visitor, _PICTURES)
    try:
        files = claim_files(upload, folder, most_bytes)
        classes = group_by_class(files)
        if not classes:
            require_few_enough(files)
        reader = Reader()
        if next(reader.read(files), None) is None:
            raise DietError(" ".join(["The upload holds no readable picture.", *reader.notices]))
    except DietError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    visitor.pictures, visitor.collection = files, Collection(classes) if classes else None
    if not any(job.is_active for job in list(visitor.jobs.values())):
        for earlier in set(visitor.folder.glob(f"{_PICTURES}*")) - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)


def new_folder_of(visitor: Visitor, prefix: str) -> Path:
    folder = visitor.folder / f"{prefix}{secrets.token_hex(8)}"
    folder.mkdir(parents=True)
    return folder


def _claim(upload: Any, folder: Path) -> list[tuple[Path, str]]:
    """Each file's new path and real name. Only fresh uploads qualify, never a server's path."""
    if upload.get("error"):
        raise DietError(str(upload["error"]))
    inbox, claimed = Path(get_upload_folder()).resolve(), []
    for entry in upload["files"]:
        path = Path(entry["stored"]).resolve()
        if not (
            path.is_relative_to(inbox) and _RANDOM_NAME.fullmatch(path.name) and path.is_file()
        ):
            raise DietError(f"{entry['name']} did not arrive. Upload it again.")
        claimed.append((Path(shutil.move(path, folder)), str(entry["name"])))
    return claimed
