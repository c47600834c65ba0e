"""Uploads, in two steps: a page sends each file of a batch, and then claims the batch.

A file is sent under its index in the batch, straight into the visitor's own folder. The claim gives
the files' names and says what to do with them. That preserves folder names, keeps all names out of
a proxy's log, and makes every request safe to repeat.
"""

import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from diet_core.data.dataset import BY_FILE_NAMES, Dataset
from diet_core.data.files import ImageFile, files_in
from diet_core.data.labelling import find_dataset
from diet_core.data.limits import MEGABYTE
from diet_core.data.reader import ImageReader
from diet_core.data.task import Task, require_image_limit
from diet_core.utils.errors import DietError

from .hosting import UPLOADED_FILES
from .jobs import Job, error_message
from .sessions import Session, Upload, UploadBatch
from .state import Json

NamedPaths = Sequence[tuple[Path, str]]
Names = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(min_length=1)]

_IMAGES = "pictures-"  # the prefix of their folders
_EARLIER_UPLOADS_KEPT = 2


class UploadSlot(BaseModel):
    """Where an uploaded file belongs: what it is for, its batch, and its index in that batch."""

    purpose: Literal["pictures", "photos", "names", "run", "trial"]
    batch: str = Field(pattern="^[0-9a-f]{32}$")
    place: int = Field(ge=0, lt=UPLOADED_FILES)


async def receive_file(
    session: Session, slot: UploadSlot, chunks: AsyncIterator[bytes], most_bytes: int
) -> None:
    """Store one file of a batch. A new batch replaces the earlier one with the same purpose."""
    batch = session.batches.get(slot.purpose)
    if batch is None or batch.id != slot.batch:
        if batch:
            shutil.rmtree(batch.folder, ignore_errors=True)
        batch = UploadBatch(slot.batch, new_session_folder(session, "incoming-"))
        session.batches[slot.purpose] = batch
    # A file that is sent again may overtake its first attempt, so each has a draft of its own.
    draft, size = batch.folder / f"draft-{secrets.token_hex(8)}", 0
    batch.sizes.pop(slot.place, None)
    try:
        with draft.open("wb") as file:
            async for chunk in chunks:
                size += len(chunk)
                batch.arriving += len(chunk)
                _require_within(sum(batch.sizes.values()) + batch.arriving, most_bytes)
                file.write(chunk)
        draft.replace(batch.folder / str(slot.place))
        batch.sizes[slot.place] = size
    except OSError as error:
        raise DietError(f"The upload could not be stored: {error.strerror}.") from error
    finally:
        batch.arriving -= size
        draft.unlink(missing_ok=True)


def claim(
    session: Session, purpose: str, batch_id: str, names: Names, take: Callable[[NamedPaths], Json]
) -> Json:
    """Pass a batch's files to `take`, once. A repeated claim gets the first one's answer."""
    batch = session.batches.get(purpose)
    if (
        batch is None
        or batch.id != batch_id
        or not all(i in batch.sizes for i in range(len(names)))
    ):
        raise DietError("The upload did not arrive whole. Please send it again.")
    with batch.lock:
        if batch.answer is None:
            try:
                batch.answer = take([(batch.folder / str(i), name) for i, name in enumerate(names)])
            except (DietError, OSError) as error:
                batch.answer = DietError(error_message(error))
            finally:
                shutil.rmtree(batch.folder, ignore_errors=True)
    if isinstance(batch.answer, DietError):
        raise batch.answer
    return batch.answer


def image_files(named_paths: NamedPaths, folder: Path, most_bytes: int) -> list[ImageFile]:
    """Move files into `folder`, and return their images under the names that the visitor gave."""
    _require_within(sum(path.stat().st_size for path, _ in named_paths), most_bytes)
    files = []
    room = most_bytes  # bytes that archives may still unpack to
    for index, (received, name) in enumerate(named_paths):
        path = received.rename(folder / str(index))
        images = files_in(path, name, scratch=folder, room=room)
        room -= sum(file.path.stat().st_size for file in images if file.path != path)
        parent = PurePosixPath(name).parent
        for image in images:
            files.append(replace(image, name=str(parent / image.name)) if image.archive else image)
    return sorted(files, key=lambda file: file.name)


def uploaded_dataset(files: Sequence[ImageFile]) -> Dataset | None:
    """Return the labelled dataset in an upload. Loose pictures' file names are not labels."""
    dataset = find_dataset(files)
    are_loose = all(len(file.parts) == 1 and not file.archive for file in files)
    return None if dataset and are_loose and dataset.labelled_by == BY_FILE_NAMES else dataset


def take_images(
    session: Session, named_paths: NamedPaths, most_bytes: int, earlier: Upload, are_photos: bool
) -> None:
    """Add these to the `earlier` images, unless either has classes. A refusal changes nothing."""
    folder = new_session_folder(session, _IMAGES)
    try:
        files = image_files(named_paths, folder, most_bytes)
        dataset = uploaded_dataset(files)
        reader = ImageReader()
        if next(reader.read(files), None) is None:
            raise DietError(" ".join(["The upload holds no readable picture.", *reader.notices]))
        remark = ""
        if earlier.files and (dataset or earlier.dataset):
            remark = "This upload replaces your earlier one, as labelled collections are not mixed."
        elif earlier.files:
            # A cleaner of temporary files may have taken the earlier ones.
            files = [*(file for file in earlier.files if file.path.exists()), *files]
            are_photos &= earlier.are_photos
            _require_within(
                sum(path.stat().st_size for path in {f.path for f in files}), most_bytes
            )
        if not dataset:
            require_image_limit(files)
    except (DietError, OSError):
        shutil.rmtree(folder, ignore_errors=True)
        raise
    upload = Upload(folder.name, files, dataset, are_photos, remark)
    session.uploads = session.uploads | {upload.id: upload}
    _delete_earlier_images(session)


def upload_of(session: Session, task: Task | None) -> Upload | None:
    """Return the upload that a task's first concept was taken from, if the session still has it."""
    wanted = tuple(next(iter(task.concepts.values()))) if task else ()
    for upload in reversed(session.uploads.values()):
        groups = upload.dataset.classes.values() if upload.dataset else [upload.files]
        if wanted in map(tuple, groups):
            return upload
    return None


def new_session_folder(session: Session, prefix: str) -> Path:
    """Make a folder that is deleted with the session."""
    folder = session.folder / f"{prefix}{secrets.token_hex(8)}"
    try:
        folder.mkdir()
    except FileNotFoundError as error:
        raise DietError("Your work was deleted meanwhile.") from error
    return folder


def _delete_earlier_images(session: Session) -> None:
    """Delete earlier uploads, except the files that jobs read and the last few that runs used."""
    of_runs = (upload_of(session, stored.task) for stored in reversed(session.runs))
    newest_first = dict.fromkeys(
        upload.id for upload in (session.newest_upload, *of_runs) if upload
    )
    kept = list(newest_first)[: 1 + _EARLIER_UPLOADS_KEPT]
    session.uploads = {key: upload for key, upload in session.uploads.items() if key in kept}
    readers: list[Upload | Job] = [*session.uploads.values(), *session.active_jobs]
    in_use = {parent for reader in readers for file in reader.files for parent in file.path.parents}
    for folder in set(session.folder.glob(f"{_IMAGES}*")) - in_use:
        shutil.rmtree(folder, ignore_errors=True)


def _require_within(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise DietError(f"That is larger than the limit of {most_bytes // MEGABYTE} MB an upload.")
