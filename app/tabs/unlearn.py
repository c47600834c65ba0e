"""The Unlearn tab: three steps and a button on the left, and the run on the right."""

import gradio as gr

from diet_core.data.task import Task
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import quoted_list

from ..serving.hosting import UPLOADED_FILES
from ..serving.jobs import RUN
from ..serving.lab import Visitor
from ..serving.state import Json, Place
from . import settings_panel, task_panel
from .actions import ACTIONS
from .form import read_run_form
from .page import Page, Tab, Updates, Values, applied, merged
from .stage import stage_state
from .widgets import markup, note, panel


class UnlearnTab(Tab):
    def __init__(self, page: Page) -> None:
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                task_panel.add_task_controls(page)
                settings_panel.add_main_settings(page)
                unlearn = gr.Button("Unlearn", variant="primary", elem_id="unlearn")
                page.name("plan", markup("", "estimate"))
                task_panel.add_several_concepts(page)
                settings_panel.add_more_settings(page)
            with gr.Column(min_width=340):
                limit = page.lab.hosting.upload_bytes
                stage = panel("stage", elem_id="stage", mostBytes=limit, mostFiles=UPLOADED_FILES)

        page.add_actions(**ACTIONS)
        page.on_press(unlearn.click, _unlearn, RUN)
        changes = [stage.submit, *(page.blocks[name].change for name in page.form)]
        page.on(changes, _describe, ["source_note", "understood", "several", "plan"])

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        updates = merged(task_panel.layout(visitor, values), settings_panel.layout(values))
        return merged(updates, _describe(visitor, applied(values, updates)))

    def state(self, visitor: Visitor, place: Place) -> Json:
        return {RUN: stage_state(visitor), "picker": visitor.session.picker}


def _unlearn(visitor: Visitor, values: Values) -> None:
    visitor.start_run(*read_run_form(visitor, values))


def _describe(visitor: Visitor, values: Values) -> Updates:
    """Say what pressing Unlearn would do, so that no collapsed control comes as a surprise."""
    try:
        task, settings, _ = read_run_form(visitor, values)
        earlier = f", after run {visitor.stored_run(values['start']).name}" if task.start else ""
        subject = quoted_list(task.new_concepts)
        plan = f"Forgets {subject}{earlier}. {_estimate(visitor, task, settings)}"
    except DietError as error:
        plan = str(error)
    return task_panel.describe(visitor, values) | {"plan": note(plan)}


def _estimate(visitor: Visitor, task: Task, settings: Settings) -> str:
    lab = visitor.lab
    if lab.missing_model and settings.model == lab.hosting.models[0]:
        return "No run can be made until the model is there."
    if lab.engine.cached(task, settings):
        return "It is in the cache, and takes no time."
    if lab.hosting.is_zero_gpu:
        return "It uses your daily ZeroGPU quota."
    expected = lab.engine.estimate(task, settings)
    seconds = expected.seconds
    duration = f"{max(1, seconds):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} minutes"
    return f"Takes up to {duration}{'' if expected.model_is_loaded else ', after loading'}."
