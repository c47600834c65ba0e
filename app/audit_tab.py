"""Is it really gone? The audit of one of this visitor's runs, or of the recording."""

from typing import Any

import gradio as gr

from diet_core.viewer.audit_view import audit_board

from .feed import Feed
from .jobs import Job, Work
from .lab import Lab
from .visitors import KeptRun
from .widgets import QUIET, note, refusing, widget

_INTRODUCTION = (
    "The paper asks only whether the model still gives the concept's name. The audit also asks "
    "in other words, searches, probes, teaches it again, and looks for damage."
)


class AuditTab:
    def __init__(self, tab: gr.Tab, lab: Lab) -> None:
        self.lab = lab
        widget("note", note(_INTRODUCTION))
        with gr.Row(elem_classes="diet-controls"):
            choices = _choices([lab.recording])
            subject = gr.Dropdown(choices, label="Run to audit", filterable=False, scale=2)
            wordings = gr.Textbox(
                label="Your own wordings",
                placeholder="Optional, such as: a sketch of a {}; sparrow",
                max_lines=1,
                scale=3,
            )
            start = gr.Button("Run the audit", variant="primary")
        board = widget("board", calls=Feed(lab).job_calls, elem_id="audit")
        tab.select(self._list_runs, None, subject, **QUIET)
        gr.on([start.click, wordings.submit], self._audit, [subject, wordings], board, **QUIET)

    def _list_runs(self, request: gr.Request) -> dict[str, Any]:
        runs = list(self.lab.visitors.of(request.session_hash).runs)
        choices = _choices([*reversed(runs), self.lab.recording])
        return gr.update(choices=choices, value=choices[0][1])

    @refusing
    def _audit(self, subject: str, wordings: str, request: gr.Request) -> dict[str, Any]:
        run_id, _, concept = subject.partition(" ")
        kept = self.lab.kept(run_id)
        self.lab.hosting.settings({"model": kept.run.settings.model})  # the recording names one
        seconds = 20 if kept.run.settings.depth == "readout" else 120
        own = [each.strip() for each in (wordings or "").split(";") if each.strip()]
        job = Job(lambda _: self._work(kept, int(concept), own), seconds, "audit")
        return {"job": self.lab.submit(self.lab.visitors.of(request.session_hash), job).id}

    def _work(self, kept: KeptRun, concept: int, wordings: list[str]) -> Work:
        audited = yield from self.lab.engine.audit(kept.run, kept.files, concept, wordings)
        return audit_board(audited) | {"message": f"Audited “{kept.label}”."}


def _choices(runs: list[KeptRun]) -> list[tuple[str, str]]:
    return [
        (f"{kept.label}, “{name}”", f"{kept.id} {index}")
        for kept in runs
        for index, name in enumerate(kept.run.scene.names[: kept.run.scene.concepts])
    ]
