"""The Audit tab: check whether the run on show has really removed its concept."""

from dataclasses import replace

import gradio as gr

from diet_core.audit.pictures import AuditPictures, collection_of
from diet_core.audit.runner import CHECKS, Audit, read_wordings, usual_checks
from diet_core.audit.summary import audit_json, title_of
from diet_core.data.task import FilesByClass
from diet_core.figures.audit_view import audit_board
from diet_core.records.metadata import RunMetadata
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work

from ..serving.jobs import Job
from ..serving.lab import Visitor
from ..serving.routes import Download
from ..serving.sessions import StoredRun, Upload
from ..serving.state import Json, Place, board_state
from .form import Form, files_on_server
from .page import Page, Tab, Values
from .stage import run_and_concept
from .widgets import board, markup, note

_INTRODUCTION = (
    "The paper asks only whether the model still gives the concept's name. The audit also tags, "
    "searches, probes, teaches it again, and looks for harm to other pictures and to ordinary "
    "queries. Tick what matters to your service."
)
_KIND = "audit"


class AuditTab(Tab):
    def __init__(self, page: Page) -> None:
        markup(note(_INTRODUCTION))
        board("audited")
        choices = [(title_of(name).removeprefix("a ").capitalize(), name) for name in CHECKS]
        checks = gr.CheckboxGroup(
            choices, value=list(usual_checks()), label="Checks", container=False
        )
        page.control("checks", checks)
        with gr.Row(elem_classes="diet-controls"):
            hint = "Optional, such as: a sketch of a {}; lapdog"
            wordings = gr.Textbox(label="Your own wordings", placeholder=hint, max_lines=1, scale=3)
            page.control("wordings", wordings)
            start = gr.Button("Run the audit", variant="primary")
        board(_KIND)
        page.on_press([start.click, wordings.submit], _audit, _KIND)

    def state(self, visitor: Visitor, place: Place) -> Json:
        lists, concept = run_and_concept(visitor, may_be_all=True)
        about = f"{visitor.on_show.id} {concept}"
        return {"audited": {"lists": lists}, _KIND: board_state(visitor, _KIND, about)}


def _audit(visitor: Visitor, values: Values) -> None:
    if not values["checks"]:
        raise DietError("Tick at least one check.")
    wordings = values["wordings"] or ""
    read_wordings([wordings])
    stored = visitor.usable(visitor.on_show)
    _, concept = run_and_concept(visitor, may_be_all=True)
    pictures = _pictures_of(stored, concept, Form.read(visitor, values).upload)
    audit = visitor.lab.engine.audit(stored.run, pictures, concept, wordings, values["checks"])
    seconds = 20 if stored.run.settings.depth == "readout" else 120
    about = f"{stored.id} {concept}"

    def work(job: Job) -> Work[Json]:
        audited = yield from audit
        saved = Download("diet-audit.json", audit_json(audited).encode())
        shown = _board(stored, audited)
        job.commit()
        visitor.reserve(f"{_KIND} {concept}", [shown, saved], stored.id)
        return shown | {"files": {"Download the audit (.json)": lambda: saved}}

    visitor.submit(Job(work, seconds, _KIND, about, files=pictures.files))


def _board(stored: StoredRun, audited: Audit) -> Json:
    message = f"Audited “{stored.name}”."
    relearning = [finding for finding in audited.findings if finding.key == "relearning"]
    if not stored.task and not all(finding.curves for finding in relearning):
        message += " Relearning needs the run's pictures, which you can upload under Unlearn."
    return audit_board(audited) | {"message": message}


def _pictures_of(stored: StoredRun, concept: int | None, upload: Upload) -> AuditPictures:
    """Return the files among which the run's images may be. They are matched by content."""
    metadata = stored.run.metadata
    if upload.files and not metadata.images:  # a run from names alone is audited on the upload
        return AuditPictures(upload.files, _classes_of(upload, metadata, concept))
    if stored.task:
        pictures = AuditPictures.of_task(stored.task)
        return replace(pictures, files=[*pictures.files, *upload.files])
    names = {image.name.rpartition("/")[2] for image in metadata.images}
    files = [*upload.files, *(file for file in files_on_server() if file.parts[-1] in names)]
    return AuditPictures(files, collection_of(metadata, concept))


def _classes_of(upload: Upload, metadata: RunMetadata, concept: int | None) -> FilesByClass:
    if upload.dataset:
        return upload.dataset.classes
    if concept is None and metadata.num_concepts > 1:
        raise DietError(f"Which of {metadata.subject} do your pictures show? Choose it above.")
    return {metadata.concepts[concept or 0]: upload.files}
