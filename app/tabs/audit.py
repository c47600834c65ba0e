"""Is it really gone? The audit of one of this visitor's runs, or of the recording."""

from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from diet_core.audit.audit_file import audit_json
from diet_core.audit.catalogue import CHECKS
from diet_core.audit.gathering import AuditPictures, collection_of
from diet_core.audit.runner import Audit
from diet_core.config.drawing import DrawingSettings
from diet_core.errors import DietError
from diet_core.evaluation.drawn_forgetting import draw_forgetting
from diet_core.progress import Work
from diet_core.reporting.viewer.audit_view import audit_board

from ..serving.board_files import board_file
from ..serving.drawing_jobs import FORGETTING
from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.sessions import Session, StoredRun
from .events import on
from .form import files_on_server
from .form_memory import Remembered
from .widgets import note, refusing, widget

_INTRODUCTION = (
    "The paper asks only whether the model still gives the concept's name. The audit also tags, "
    "searches, probes, teaches it again, and looks for harm to other pictures and to ordinary "
    "queries. Tick what matters to your service."
)
_KIND = "audit"


class AuditTab(Remembered):
    """The Audit tab."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        widget("note", note(_INTRODUCTION))
        with gr.Row(elem_classes="diet-controls"):
            with gr.Column(scale=2):
                choice = widget("auditChoice", elem_id="audit-choice")
            wordings = gr.Textbox(
                label="Your own wordings",
                placeholder="Optional, such as: a sketch of a {}; lapdog",
                max_lines=1,
                scale=3,
            )
            start = gr.Button("Run the audit", variant="primary")
            draw = gr.Button("Draw before and after", min_width=240)
        listed = [(name.replace("_", " ").capitalize(), name) for name in CHECKS]
        checks = gr.CheckboxGroup(
            listed, value=list(CHECKS), label="Checks", container=False, elem_id="checks"
        )
        options = {"kind": FORGETTING, "choice": _KIND}
        drawings = widget("board", options=options, elem_id="forgetting")
        board = widget("board", options={"kind": _KIND, "choice": _KIND}, elem_id="audit")
        self.remembered = {"wordings": wordings, "checks": checks}
        on(
            [start.click, wordings.submit],
            self._audit,
            [choice, wordings, checks],
            board,
            through_queue=lab.hosting.is_zero_gpu,
        )
        on(draw.click, self._draw, choice, drawings, through_queue=lab.hosting.is_zero_gpu)

    @refusing
    def _audit(
        self, choice: Any, wordings: str | None, checks: list[str], request: gr.Request
    ) -> dict[str, Any]:
        if not checks:
            raise DietError("Tick at least one check.")
        about, stored, concept = self._chosen(choice)
        session = self.lab.session(request)
        expected_seconds = 20 if stored.run.settings.depth == "readout" else 120
        pictures = _pictures_of(stored, concept, session)
        audit = self.lab.engine.audit(stored.run, pictures, concept, wordings or "", checks)
        job = Job(lambda _: _as_board(stored, audit), expected_seconds, _KIND, about)
        return {"job": self.lab.submit(session, job).id}

    @refusing
    def _draw(self, choice: Any, request: gr.Request) -> dict[str, Any]:
        about, stored, concept = self._chosen(choice)
        session = self.lab.session(request)
        earlier = session.jobs.get((FORGETTING, about))
        if earlier and earlier.state in ("waiting", "running", "done"):
            return {"job": earlier.id}  # the seed is fixed, so another would be the same
        settings = DrawingSettings(model=stored.run.settings.model)
        drawing = partial(draw_forgetting, stored.run, concept or 0)
        work, seconds = self.lab.engine.draw(drawing, settings, images=4)
        job = Job(lambda _: work, seconds, FORGETTING, about)
        return {"job": self.lab.submit(session, job).id}

    def _chosen(self, choice: Any) -> tuple[str, StoredRun, int | None]:
        """Return the choice as "<run id> <concept index, or all>", and then the two themselves."""
        about = (choice or {}).get("chosen") or f"{self.lab.recording.id} 0"
        run_id, _, concept = about.partition(" ")
        return about, self.lab.usable_run(run_id), None if concept == "all" else int(concept)


def _as_board(stored: StoredRun, audit: Work[Audit]) -> Work[dict[str, Any]]:
    audited = yield from audit
    message = f"Audited “{stored.label}”."
    if stored.is_loaded and any(e.key == "relearning" and not e.curves for e in audited.findings):
        message += " Relearning needs the run's pictures, which you can upload under Unlearn."
    files = {
        "Download the audit (.json)": board_file("diet-audit.json", audit_json(audited).encode())
    }
    return audit_board(audited) | {"message": message, "files": files}


def _pictures_of(stored: StoredRun, concept: int | None, session: Session) -> AuditPictures:
    """Return the files among which the run's images may be. They are matched by content."""
    if not stored.is_loaded:
        return replace(stored.pictures, files=[*stored.pictures.files, *session.images])
    metadata = stored.run.metadata
    names = {image.name.rpartition("/")[2] for image in metadata.images}
    files = [*session.images, *(file for file in files_on_server() if file.parts[-1] in names)]
    return AuditPictures(files, collection_of(metadata, concept))
