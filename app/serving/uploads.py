"""Uploads. Each file goes straight into its visitor's own folder, and then they are claimed.

Files are sent by their place in a batch, and their names come with the claim. That keeps folder
names, keeps all names out of a proxy's log, and lets any request be sent again.
"""

import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from diet_core.data import limits
from diet_core.data.dataset import FILE_NAMES, Dataset
from diet_core.data.files import ImageFile, files_in
from diet_core.data.labelling import find_dataset
from diet_core.data.reader import ImageReader
from diet_core.data.task import require_few_enough
from diet_core.utils.errors import DietError

from .hosting import UPLOADED_FILES
from .sessions import Session, Upload, UploadBatch
from .state import Json

NamedPaths = Sequence[tuple[Path, str]]
Names = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(min_length=1)]

_IMAGES = "pictures-"
_EARLIER_UPLOADS_KEPT = 2


class Slot(BaseModel):
    """Where a file belongs."""

    purpose: Literal["pictures", "photos", "names", "run", "trial"]
    batch: str = Field(pattern="^[0-9a-f]{32}$")
    place: int = Field(ge=0, lt=UPLOADED_FILES)


async def receive_file(
    session: Session, slot: Slot, chunks: AsyncIterator[bytes], most_bytes: int
) -> None:
    """Store one file of a batch. A new batch ends the earlier one of its purpose."""
    purpose, batch, place = slot.purpose, slot.batch, slot.place
    own = session.batches.get(purpose)
    if own is None or own.id != batch:
        if own:
            shutil.rmtree(own.folder, ignore_errors=True)
        own = session.batches[purpose] = UploadBatch(
            batch, new_session_folder(session, "incoming-")
        )
    # A file that is sent again may overtake its first attempt, so each has a draft of its own.
    draft, size = own.folder / f"draft-{secrets.token_hex(8)}", 0
    own.sizes.pop(place, None)
    try:
        with draft.open("wb") as file:
            async for chunk in chunks:
                size += len(chunk)
                own.arriving += len(chunk)
                _require_within(sum(own.sizes.values()) + own.arriving, most_bytes)
                file.write(chunk)
        draft.replace(own.folder / str(place))
        own.sizes[place] = size
    except OSError as error:
        raise DietError(f"The upload could not be stored: {error.strerror}.") from error
    finally:
        own.arriving -= size
        draft.unlink(missing_ok=True)


def claim(
    session: Session, purpose: str, batch: str, names: Names, take: Callable[[NamedPaths], Json]
) -> Json:
    """Hand a batch's files to `take`, once: a claim whose answer was lost gets the same again."""
    own = session.batches.get(purpose)
    if own is None or own.id != batch or not all(p in own.sizes for p in range(len(names))):
        raise DietError("The upload did not arrive whole. Please send it again.")
    with own.lock:
        if own.answer is None:
            try:
                own.answer = take([(own.folder / str(p), name) for p, name in enumerate(names)])
            except DietError as error:
                own.answer = error
            finally:
                shutil.rmtree(own.folder, ignore_errors=True)
    if isinstance(own.answer, DietError):
        raise own.answer
    return own.answer


def image_files(named_paths: NamedPaths, folder: Path, most_bytes: int) -> list[ImageFile]:
    """Move files into `folder`, and return the images in them, under their owner's names."""
    _require_within(sum(path.stat().st_size for path, _ in named_paths), most_bytes)
    files = []
    room = most_bytes  # for what is unpacked onto the disk
    for place, (sent, name) in enumerate(named_paths):
        path = sent.rename(folder / str(place))
        found = files_in(path, name, scratch=folder, room=room)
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


def take_images(
    session: Session, named_paths: NamedPaths, most_bytes: int, are_photos: bool = False
) -> None:
    """Make these the visitor's images. A bad upload leaves the earlier ones in place."""
    folder = new_session_folder(session, _IMAGES)
    try:
        files = image_files(named_paths, folder, most_bytes)
        dataset = uploaded_dataset(files)
        if not dataset:
            require_few_enough(files)
        reader = ImageReader()
        if next(reader.read(files), None) is None:
            raise DietError(" ".join(["The upload holds no readable picture.", *reader.notices]))
    except DietError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    session.upload = Upload(folder.name, files, dataset, are_photos)
    _delete_earlier_images(session, folder)


def new_session_folder(session: Session, prefix: str) -> Path:
    """Make a folder that is deleted with the session."""
    folder = session.folder / f"{prefix}{secrets.token_hex(8)}"
    try:
        folder.mkdir()
    except FileNotFoundError as error:
        raise DietError("Your work was deleted meanwhile.") from error
    return folder


def _delete_earlier_images(session: Session, newest: Path) -> None:
    """Delete earlier uploads, but for those in use, and the last few that runs were made on."""

    def folders_of(files: Sequence[ImageFile]) -> list[Path]:
        paths = dict.fromkeys(file.path for file in files)
        return [each for each in earlier if any(path.is_relative_to(each) for path in paths)]

    earlier = set(session.folder.glob(f"{_IMAGES}*")) - {newest}
    tasks = (stored.task for stored in reversed(session.runs) if stored.task)
    of_runs = list(dict.fromkeys(folder for task in tasks for folder in folders_of(task.files)))
    in_use = folders_of([file for job in session.active_jobs for file in job.files])
    for folder in earlier - {*of_runs[:_EARLIER_UPLOADS_KEPT], *in_use}:
        shutil.rmtree(folder, ignore_errors=True)


def _require_within(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        megabytes = most_bytes // limits.MEGABYTE
        raise DietError(f"That is larger than the limit of {megabytes} MB an upload.")
