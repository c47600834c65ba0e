"""Is it really gone? The audit of one of this visitor's runs, or of the recording."""

from typing import Any

import gradio as gr

from diet_core.data.files import ImageFile
from diet_core.progress import Work
from diet_core.reporting.viewer.audit_view import audit_board

from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.sessions import Session, StoredRun
from .events import on
from .form import files_on_server
from .form_memory import Remembered
from .widgets import note, refusing, widget

_INTRODUCTION = (
    "The paper asks only whether the model still gives the concept's name. The audit also asks "
    "in other words, searches, probes, teaches it again, and looks for damage."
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
        board = widget("board", options={"kind": _KIND, "choice": _KIND}, elem_id="audit")
        self.remembered = {"wordings": wordings}
        on(
            [start.click, wordings.submit],
            self._audit,
            [choice, wordings],
            board,
            through_queue=lab.hosting.is_zero_gpu,
        )

    @refusing
    def _audit(self, choice: Any, wordings: str, request: gr.Request) -> dict[str, Any]:
        """Queue the audit. `choice` holds "<run id> <concept index>"."""
        about = (choice or {}).get("chosen") or f"{self.lab.recording.id} 0"
        run_id, _, concept = about.partition(" ")
        session = self.lab.session(request)
        stored = self.lab.stored_run(run_id)
        # This refuses the recording's model on a server that does not offer it.
        self.lab.hosting.settings({"model": stored.run.settings.model})
        expected_seconds = 20 if stored.run.settings.depth == "readout" else 120
        own = [each.strip() for each in (wordings or "").split(";") if each.strip()]
        work = self._work(stored, _files_of(stored, session), int(concept), own)
        job = Job(lambda _: work, expected_seconds, _KIND, about)
        return {"job": self.lab.submit(session, job).id}

    def _work(
        self, stored: StoredRun, files: list[ImageFile], concept: int, wordings: list[str]
    ) -> Work[dict[str, Any]]:
        audited = yield from self.lab.engine.audit(stored.run, files, concept, wordings)
        message = f"Audited “{stored.label}”."
        if stored.is_loaded and not any(finding.curves for finding in audited.findings):
            message += " Relearning needs the run's pictures, which you can upload under Unlearn."
        return audit_board(audited) | {"message": message}


def _files_of(stored: StoredRun, session: Session) -> list[ImageFile]:
    """Return the files among which the run's images may be. They are matched by content."""
    if not stored.is_loaded:
        return [*stored.files, *session.images]
    names = {image.name.rpartition("/")[2] for image in stored.run.metadata.images}
    return [*session.images, *(file for file in files_on_server() if file.parts[-1] in names)]
