"""Take files over from Gradio's upload folder, which anyone with the path can read.

static/uploader.js sends each file under a random name, with its real name beside it. That
keeps folder names, lets dot files through, and keeps two visitors' equal files apart.
"""

import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from gradio.utils import get_upload_folder

from diet_core.data import limits
from diet_core.data.class_names_file import read_class_names
from diet_core.data.dataset import FILE_NAMES, Dataset
from diet_core.data.files import ImageFile, files_in
from diet_core.data.labelling import find_dataset
from diet_core.data.reader import ImageReader
from diet_core.data.task import require_few_enough
from diet_core.errors import DietError

from .hosting import UPLOAD_BYTES
from .sessions import Session

_RANDOM_NAME = re.compile(r"[0-9a-f]{32}")
_IMAGES = "pictures-"
_EARLIER_UPLOADS_KEPT = 2


def claim_files(upload: Any, folder: Path, most_bytes: int) -> list[ImageFile]:
    """Move an upload into `folder`, and return the image files in it."""
    return uploaded_files(claim(upload, folder), most_bytes)


def uploaded_files(named_paths: Sequence[tuple[Path, str]], most_bytes: int) -> list[ImageFile]:
    """Return the image files in uploads, under the names that their owner gave them."""
    if sum(path.stat().st_size for path, _ in named_paths) > most_bytes:
        megabytes = most_bytes // limits.MEGABYTE
        raise DietError(f"That is larger than the limit of {megabytes} MB an upload.")
    files = []
    room = most_bytes  # for what is unpacked onto the disk
    for path, name in named_paths:
        found = files_in(path, name, scratch=path.parent, room=room)
        room -= sum(file.path.stat().st_size for file in found if file.path != path)
        parent = PurePosixPath(name).parent
        files += [
            replace(file, name=str(parent / file.name)) if file.archive else file for file in found
        ]
    return sorted(files, key=lambda file: file.name)


def uploaded_dataset(files: Sequence[ImageFile]) -> Dataset | None:
    """Return the data set in an upload. Loose pictures form none by their names alone."""
    dataset = find_dataset(files)
    are_loose = all(len(file.parts) == 1 and not file.archive for file in files)
    return None if dataset and are_loose and dataset.labelled_by == FILE_NAMES else dataset


def claim_names(upload: Any, session: Session) -> list[str]:
    """Return the class names in an uploaded file, which is then deleted."""
    folder = new_session_folder(session, "names-")
    try:
        (path, name), *_ = claim(upload, folder)
        names = read_class_names(path, name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if not names:
        raise DietError(f"There are no names in {name}.")
    return names


def claim_images(upload: Any, session: Session, most_bytes: int = UPLOAD_BYTES) -> None:
    """Make the upload the visitor's images. A bad one leaves the earlier ones in place."""
    folder = new_session_folder(session, _IMAGES)
    try:
        files = claim_files(upload, folder, most_bytes)
        dataset = uploaded_dataset(files)
        if not dataset:
            require_few_enough(files)
        reader = ImageReader()
        if next(reader.read(files), None) is None:
            raise DietError(" ".join(["The upload holds no readable picture.", *reader.notices]))
    except DietError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    session.images = files
    session.dataset = dataset
    if not any(job.is_active for job in list(session.jobs.values())):
        _delete_earlier_images(session, folder)


def _delete_earlier_images(session: Session, newest: Path) -> None:
    """Delete earlier uploads, but for the last few that a stored run needs for its audit."""
    earlier = set(session.folder.glob(f"{_IMAGES}*")) - {newest}
    needed = dict.fromkeys(
        folder
        for stored in reversed(session.runs)
        for folder in earlier
        if stored.pictures.files and stored.pictures.files[0].path.is_relative_to(folder)
    )
    for folder in earlier - set(list(needed)[:_EARLIER_UPLOADS_KEPT]):
        shutil.rmtree(folder, ignore_errors=True)


def new_session_folder(session: Session, prefix: str) -> Path:
    """Make a folder that is deleted with the session."""
    folder = session.folder / f"{prefix}{secrets.token_hex(8)}"
    folder.mkdir(parents=True)
    return folder


def claim(upload: Any, folder: Path) -> list[tuple[Path, str]]:
    """Move fresh uploads, and never a server's own file. Return their new paths and real names."""
    if upload.get("error"):
        raise DietError(str(upload["error"]))
    inbox = Path(get_upload_folder()).resolve()
    claimed = []
    for entry in upload["files"]:
        path = Path(entry["stored"]).resolve()
        if not (
            path.is_relative_to(inbox) and _RANDOM_NAME.fullmatch(path.name) and path.is_file()
        ):
            raise DietError(f"{entry['name']} did not arrive. Upload it again.")
        claimed.append((Path(shutil.move(path, folder)), str(entry["name"])))
        if path.parent != inbox:
            with suppress(OSError):
                path.parent.rmdir()  # Gradio made it, and named it after the file's content
    return claimed
