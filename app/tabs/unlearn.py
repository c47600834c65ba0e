"""The main job: three steps and a button on the left, the run on the right."""

from typing import Any

import gradio as gr

from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.errors import DietError

from ..serving.lab import Lab
from .events import in_browser, on
from .form_memory import Values
from .settings_panel import SettingsPanel
from .task_panel import TaskPanel
from .widgets import note, refusing, step_heading, upload_limits, widget

# Runs in the browser first, so that the status line answers at once.
_ANNOUNCE_START = "(...values) => (dispatchEvent(new Event('diet-start')), values)"


class UnlearnTab:
    """The Unlearn tab."""

    def __init__(self, demo: gr.Blocks, lab: Lab) -> None:
        self.lab = lab
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=360, elem_classes="diet-steps"):
                self.task = TaskPanel(lab)
                step_heading(3, "Settings")
                self.settings = SettingsPanel(lab)
                with gr.Row(elem_classes="diet-actions"):
                    unlearn = gr.Button("Unlearn", variant="primary", scale=3, min_width=120)
                    stop = gr.Button("Stop", scale=1, min_width=70)
                    self.share = gr.Button("Link", scale=1, min_width=70)
                duration = widget("note", note(), elem_id="estimate")
            with gr.Column(min_width=340):
                limits = upload_limits(lab.hosting.upload_bytes)
                self.stage = widget("stage", options=limits, elem_id="stage")

        self.task.wire(demo, self.settings)
        self.inputs: set[Any] = self.task.inputs | self.settings.inputs
        self.inputs |= {self.task.goes_on, self.stage}
        on(
            unlearn.click,
            self._unlearn,
            self.inputs,
            self.stage,
            js=_ANNOUNCE_START,
            through_queue=lab.hosting.is_zero_gpu,
        )
        stop.click(None, js="() => { dispatchEvent(new Event('diet-stop')); }")
        # Or the next run would go on from this one, which has forgotten the concept already.
        in_browser(self.stage.select, "return false;", None, self.task.goes_on)
        changes = [control.change for control in self.inputs]
        on(
            [demo.load, *changes],
            self._estimate,
            self.inputs,
            duration,
            trigger_mode="always_last",
            preprocess=False,  # a thread switch for each control, which Settings checks anyway
        )

    def read(self, values: Values, request: gr.Request) -> tuple[Task, Settings]:
        """Return the task and the settings, from the values of `self.inputs`."""
        settings = self.settings.read(values)
        task = self.task.read(values, request).task(settings.method_spec.edits_text)
        if values[self.task.goes_on]:
            if not (on_show := (values[self.stage] or {}).get("run")):
                raise DietError("You can go on once a run has finished.")
            task = task.after(self.lab.stored_run(on_show).run)
        return task, settings

    @refusing
    def _unlearn(self, values: Values, request: gr.Request) -> dict[str, Any]:
        session = self.lab.session(request)
        return {"job": self.lab.start_run(session, *self.read(values, request)).id}

    def _estimate(self, values: Values, request: gr.Request) -> dict[str, Any]:
        try:
            task, settings = self.read(values, request)
            if self.lab.missing_model and settings.model == self.lab.hosting.models[0]:
                return note("No run can be made until the model is there.")
            if self.lab.engine.cached(task, settings):
                return note("This run is in the cache, and takes no time.")
            if self.lab.hosting.is_zero_gpu:
                return note("This run uses your daily ZeroGPU quota.")
            expected = self.lab.engine.estimate(task, settings)
        except DietError as error:
            return note(str(error))
        loading = "" if expected.model_is_loaded else ", after loading"
        return note(f"Estimated time: up to {_duration(expected.seconds)}{loading}.")


def _duration(seconds: float) -> str:
    return f"{max(1, seconds):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} minutes"
