"""Is it really gone? The audit of one of this visitor's runs, or of the recording."""

from typing import Any

import gradio as gr

from diet_core.progress import Work
from diet_core.reporting.viewer.audit_view import audit_board

from ..serving.browser_api import BrowserApi
from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.sessions import StoredRun
from .events import on
from .widgets import note, refusing, widget

_INTRODUCTION = (
    "The paper asks only whether the model still gives the concept's name. The audit also asks "
    "in other words, searches, probes, teaches it again, and looks for damage."
)


class AuditTab:
    """The Audit tab."""

    def __init__(self, tab: gr.Tab, lab: Lab) -> None:
        self.lab = lab
        widget("note", note(_INTRODUCTION))
        with gr.Row(elem_classes="diet-controls"):
            choices = _choices([lab.recording])
            choice = gr.Dropdown(choices, label="Run to audit", filterable=False, scale=2)
            wordings = gr.Textbox(
                label="Your own wordings",
                placeholder="Optional, such as: a sketch of a {}; sparrow",
                max_lines=1,
                scale=3,
            )
            start = gr.Button("Run the audit", variant="primary")
        board = widget("board", calls=BrowserApi(lab).job_calls, elem_id="audit")
        on(tab.select, self._list_runs, None, choice)
        on(
            [start.click, wordings.submit],
            self._audit,
            [choice, wordings],
            board,
            through_queue=lab.hosting.is_zero_gpu,
        )

    def _list_runs(self, request: gr.Request) -> dict[str, Any]:
        runs = list(self.lab.sessions.get(request.session_hash).runs)
        choices = _choices([*reversed(runs), self.lab.recording])
        return gr.update(choices=choices, value=choices[0][1])

    @refusing
    def _audit(self, choice: str, wordings: str, request: gr.Request) -> dict[str, Any]:
        """Queue the audit. The board follows the job whose id this returns."""
        run_id, _, concept = choice.partition(" ")
        stored = self.lab.stored_run(run_id)
        # This refuses the recording's model on a server that does not offer it.
        self.lab.hosting.settings({"model": stored.run.settings.model})
        expected_seconds = 20 if stored.run.settings.depth == "readout" else 120
        own = [each.strip() for each in (wordings or "").split(";") if each.strip()]
        job = Job(lambda _: self._work(stored, int(concept), own), expected_seconds, "audit")
        return {"job": self.lab.submit(self.lab.sessions.get(request.session_hash), job).id}

    def _work(self, stored: StoredRun, concept: int, wordings: list[str]) -> Work[dict[str, Any]]:
        audited = yield from self.lab.engine.audit(stored.run, stored.files, concept, wordings)
        return audit_board(audited) | {"message": f"Audited “{stored.label}”."}


def _choices(runs: list[StoredRun]) -> list[tuple[str, str]]:
    """Return a label for each concept of each run, with the value "<run id> <concept index>"."""
    return [
        (f"{stored.label}, “{name}”", f"{stored.id} {index}")
        for stored in runs
        for index, name in enumerate(stored.run.metadata.concepts)
    ]
