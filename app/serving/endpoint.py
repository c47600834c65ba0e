"""The `/unlearn` endpoint for programs, as docs/hosting.md describes it.

Gradio's own /cancel ends all of a client's calls of a function but reports only one, so the others
hang for ever. This module therefore gives each call a flag, and answers /cancel itself by setting
that flag.
"""

import asyncio
import json
import secrets
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from threading import Event
from typing import Annotated, Any
from weakref import WeakValueDictionary

import gradio as gr
from fastapi import APIRouter, Body
from gradio.data_classes import ListFiles
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from diet_core.api import save_run
from diet_core.data.dataset import BUILT_IN_CONCEPT, BY_FOLDERS, Dataset, built_in_dataset
from diet_core.data.files import ImageFile
from diet_core.data.task import build_task, retain_names
from diet_core.utils.errors import DietError

from .jobs import Job, error_message
from .lab import Lab, Visitor
from .sessions import StoredRun
from .state import job_status
from .uploads import image_files, new_session_folder, uploaded_dataset

_CANCELLED = "diet_cancelled"  # the flag's key in a request's scope
_POLL_SECONDS = 0.2

router = APIRouter()
_flags: WeakValueDictionary[str, Event] = WeakValueDictionary()  # by Gradio's id of the call


def add_endpoint(lab: Lab) -> None:
    """Add `/unlearn` to the page that is being built."""

    async def unlearn(
        request: gr.Request,
        concept: str | list[str] | None = None,
        keep: str | list[str] | None = None,
        pictures: list[str] | None = None,
        settings: dict[str, Any] | None = None,
    ) -> AsyncIterator[tuple[dict[str, Any], str | None]]:
        """Forget a concept. Returns the run's run.json, and the whole run folder as a zip."""
        connection = request.request
        cancelled = connection.scope[_CANCELLED] if connection else Event()
        visitor = lab.visitor(secrets.token_hex(16), connection)  # for this call alone
        session = visitor.session
        try:
            arguments = (concept, keep or "", pictures or [], settings or {})
            job = await asyncio.to_thread(_start, visitor, *arguments)
            while job.is_active and not cancelled.is_set():
                session.keep_alive()
                job.renew()
                # Gradio notices that a client has gone only when it has something to send.
                yield {"status": job_status(lab, job)["text"]}, None
                await asyncio.sleep(_POLL_SECONDS)
            if isinstance(job.result, StoredRun):
                yield await asyncio.to_thread(_saved, job.result, session.folder / "run")
            elif not cancelled.is_set():
                raise gr.Error(job_status(lab, job)["text"], print_exception=False)
        except (DietError, OSError) as error:
            raise gr.Error(error_message(error), print_exception=False) from error
        finally:
            lab.sessions.close(session.id)

    with gr.Row(visible=False):
        files = gr.File(file_count="multiple")
        files.data_model = _PictureList
        # A Textbox would turn a list of concepts into its literal text.
        inputs = [gr.JSON(), gr.JSON(), files, gr.JSON()]
        gr.Button().click(unlearn, inputs, [gr.JSON(), gr.File()], concurrency_limit=None)


@router.post("/gradio_api/cancel")
async def _cancel(event_id: Annotated[str, Body(embed=True)]) -> dict[str, bool]:
    _flags.get(event_id, Event()).set()
    return {"success": True}


def cancellation_middleware(app: ASGIApp) -> ASGIApp:
    """Give each call a flag, and file it under the id with which Gradio answers the call."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def note_id(message: Message) -> None:
            if message.get("body", b"").startswith(b'{"event_id"'):
                _flags[json.loads(message["body"])["event_id"]] = scope[_CANCELLED]
            await send(message)

        is_call = scope.get("method") == "POST" and "/gradio_api/" in scope["path"]
        if is_call:
            scope[_CANCELLED] = Event()
        await app(scope, receive, note_id if is_call else send)

    return serve


class _PictureList(ListFiles):
    """A list of files with a readable error, since Gradio validates it before `unlearn` runs."""

    @classmethod
    def model_validate(cls, *arguments: Any, **options: Any) -> Any:
        try:
            return super().model_validate(*arguments, **options)
        except ValidationError:
            advice = "pictures should be a list of files, as in [handle_file(path), …]."
            raise gr.Error(advice, print_exception=False) from None


def _start(visitor: Visitor, concept: Any, keep: Any, paths: list[str], settings: Any) -> Job:
    if not isinstance(settings, dict):
        raise DietError('settings should be a dictionary, such as {"seed": 1}.')
    if not isinstance(keep, str | list) or not all(isinstance(name, str) for name in keep):
        raise DietError("keep should be a list of names, or one text with them.")
    concepts = _concepts(concept)
    checked = visitor.hosting.settings(settings)
    checked.require_all_read()  # on ZeroGPU, the run's own refusal would cost the caller's quota
    images: Dataset | list[ImageFile]
    if paths:
        images = _dataset_or_files(_own_copies(paths, visitor), concepts, keep)
    else:
        images = built_in_dataset()
        concepts = concepts or [BUILT_IN_CONCEPT]
        if not (checked.method_spec.needs.shots or all(map(images.has_class, concepts))):
            images = []
    return visitor.start_run(build_task(images, concepts, keep or None), checked)


def _concepts(concept: Any) -> list[str]:
    names = concept if isinstance(concept, list) else [] if concept in (None, "") else [concept]
    if not all(isinstance(name, str | int | float) for name in names):
        raise DietError("concept should be a name, or a list of a collection's classes.")
    return list(map(str, names))


def _dataset_or_files(
    files: list[ImageFile], concepts: list[str], keep: Any
) -> Dataset | list[ImageFile]:
    """Return the files as a dataset if they have class folders or the call names its classes."""
    dataset = uploaded_dataset(files)
    if dataset is None:
        return files
    kept, _ = retain_names(concepts, keep)
    has_concepts = all(map(dataset.has_class, concepts))
    is_meant = not kept or (has_concepts and any(map(dataset.has_class, kept)))
    return dataset if dataset.labelled_by == BY_FOLDERS or is_meant else files


def _own_copies(paths: list[str], visitor: Visitor) -> list[ImageFile]:
    """Copy the files, because Gradio keeps one for all who upload the same content."""
    folder = new_session_folder(visitor.session, "pictures-")
    copies = [
        (Path(shutil.copy(path, folder / str(index))), Path(path).name)
        for index, path in enumerate(paths)
    ]
    return image_files(copies, folder, visitor.hosting.upload_bytes)


def _saved(stored: StoredRun, folder: Path) -> tuple[dict[str, Any], str]:
    save_run(stored.run, folder)
    summary = json.loads((folder / "run.json").read_bytes()) | {"from_cache": stored.is_cached}
    return summary, shutil.make_archive(str(folder), "zip", folder)
