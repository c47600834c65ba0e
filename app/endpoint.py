"""The main job for programs: `/unlearn`, as docs/serving.md describes it."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import gradio as gr

from diet_core.data.collection import BUILT_IN_CONCEPT, Collection, group_by_class
from diet_core.data.task import Task, make_task, task_in_collection
from diet_core.errors import DietError
from diet_core.runs.storage import save_run

from .feed import Feed
from .jobs import Job
from .lab import Lab
from .uploads import new_folder_of, uploaded_files
from .visitors import KeptRun, Visitor

_POLL_SECONDS = 0.2


def add_endpoint(lab: Lab) -> None:
    feed = Feed(lab)

    async def unlearn(
        concept: str | None = None,
        keep: str | list[str] | None = None,
        pictures: list[str] | None = None,
        settings: dict[str, Any] | None = None,
    ) -> AsyncIterator[tuple[dict[str, Any], str | None]]:
        """Forget a concept. Returns the run's run.json, and the whole run folder as a zip."""
        with lab.visitors.passing_by() as visitor:
            try:
                asked = (concept or "", keep or "", pictures or [], settings or {})
                job = await asyncio.to_thread(_start, lab, visitor, *asked)
            except DietError as error:
                raise gr.Error(str(error), print_exception=False) from error
            while job.is_active:
                lab.visitors.job(job.id)  # which counts as a sign of life
                # Gradio notices that a client has gone only when it has something to send.
                yield {"status": feed.status(job, job.state)["status"]}, None
                await asyncio.sleep(_POLL_SECONDS)
            if not isinstance(job.result, KeptRun):
                raise gr.Error(feed.status(job, job.state)["status"], print_exception=False)
            yield await asyncio.to_thread(_saved, job.result, visitor.folder / "run")

    with gr.Row(visible=False):
        inputs = [gr.Textbox(), gr.JSON(), gr.File(file_count="multiple"), gr.JSON()]
        gr.Button().click(unlearn, inputs, [gr.JSON(), gr.File()], concurrency_limit=None)


def _start(
    lab: Lab, visitor: Visitor, concept: str, keep: Any, pictures: list[str], settings: Any
) -> Job:
    if not isinstance(settings, dict):
        raise DietError('settings should be a dictionary, such as {"seed": 1}.')
    if not isinstance(keep, str | list) or not all(isinstance(name, str) for name in keep):
        raise DietError("keep should be a list of names, or one text with them.")
    checked = lab.hosting.settings(settings)
    if not pictures:
        return lab.start_run(
            visitor, Task.built_in(concept or BUILT_IN_CONCEPT, keep or None), checked
        )
    folder = new_folder_of(visitor, "pictures-")
    # Copied, because Gradio keeps one file for all who upload the same content.
    copies = [
        (Path(shutil.copy(path, folder / str(place))), Path(path).name)
        for place, path in enumerate(pictures)
    ]
    files = uploaded_files(copies, lab.hosting.upload_bytes)
    if classes := group_by_class(files):
        task = task_in_collection(Collection(classes), concept, keep or None)
    else:
        task = make_task({concept: files}, keep)
    return lab.start_run(visitor, task, checked)


def _saved(kept: KeptRun, folder: Path) -> tuple[dict[str, Any], str]:
    save_run(kept.run, folder)
    summary = json.loads((folder / "run.json").read_bytes()) | {"from_cache": kept.is_cached}
    return summary, shutil.make_archive(str(folder), "zip", folder)
