"""This visitor's runs against each other."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gradio as gr

from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.verdict import pluralize
from diet_core.methods import METHODS
from diet_core.progress import Work
from diet_core.reporting.viewer.comparison import comparison_cards, trade_off_point

from ..serving.browser_api import BrowserApi
from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.series import Order, Outcome
from ..serving.sessions import Session, StoredRun
from .events import on
from .task_panel import Values
from .unlearn import UnlearnTab
from .widgets import note, refusing, widget

_INTRODUCTION = (
    "These run on the task of the Unlearn tab, and all are measured on the same pictures. "
    "† marks a method that also trains on pictures of the kept classes."
)
_BRAKES = {"As published": {}, "On for all": {"brake": True}, "Off for all": {"brake": False}}
_SHOTS = (1, 2, 4, 8, 16)


class CompareTab:
    """The Compare tab."""

    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab = lab
        self.unlearn = unlearn
        browser_api = BrowserApi(lab)
        widget("note", note(_INTRODUCTION))
        listed = [
            (f"{spec.title} †" if spec.needs_retain_images else spec.title, name)
            for name, spec in METHODS.items()
        ]
        self.methods = gr.CheckboxGroup(
            listed, value=list(METHODS), label="Methods", container=False, elem_id="methods"
        )
        with gr.Row(elem_classes="diet-controls"):
            self.brake = gr.Radio(list(_BRAKES), value="As published", label="The brake", scale=2)
            compare = gr.Button("Compare methods", variant="primary")
            vary_shots = gr.Button("Compare 1 to 16 shots")
        progress = widget("board", calls=browser_api.job_calls, elem_id="compare-status")
        self.runs = widget("board", calls=browser_api.job_calls, elem_id="runs")
        self.pickers = []
        with gr.Row():
            for place in ("Left", "Right"):
                with gr.Column(min_width=340, elem_classes="diet-side"):
                    picker = gr.Dropdown([], label=f"{place} run", filterable=False, visible=False)
                    side = widget("side", calls=(browser_api.open_side, browser_api.latent_map))
                on(picker.change, lambda run: {"run": run}, picker, side, preprocess=False)
                self.pickers.append(picker)

        inputs = unlearn.inputs | {self.methods, self.brake}
        on(compare.click, self._compare, inputs, progress, through_queue=lab.hosting.is_zero_gpu)
        on(
            vary_shots.click,
            self._vary_shots,
            inputs,
            progress,
            through_queue=lab.hosting.is_zero_gpu,
        )
        outputs = [self.runs, *self.pickers]
        on([tab.select, progress.submit], self._refresh, None, outputs)

    def _compare(self, values: Values, request: gr.Request) -> dict[str, Any]:
        def by_method(task: Task, settings: Settings) -> tuple[Task, dict[str, Settings]]:
            if not values[self.methods]:
                raise DietError("Tick at least one method.")
            return task, {METHODS[m].title: settings.for_method(m) for m in values[self.methods]}

        return self._start(values, request, by_method, False)

    def _vary_shots(self, values: Values, request: gr.Request) -> dict[str, Any]:
        def by_shots(task: Task, settings: Settings) -> tuple[Task, dict[str, Settings]]:
            images = len(next(iter(task.concepts.values())))
            if not (settings.method_spec.trains and task.retained_images and images > 2):
                raise DietError(
                    "The curve needs a method that trains, and a collection with three or more "
                    "pictures of the concept."
                )
            series = {pluralize(n, "shot"): settings.changed(shots=n) for n in _SHOTS if n < images}
            return replace(task, chosen_shots=None, compared_shots=_SHOTS), series

        return self._start(values, request, by_shots, True)

    @refusing
    def _start(
        self,
        values: Values,
        request: gr.Request,
        plan: Callable[[Task, Settings], tuple[Task, dict[str, Settings]]],
        is_shot_curve: bool,
    ) -> dict[str, Any]:
        session = self.lab.sessions.get(request.session_hash)
        task, settings = self.unlearn.read(values, request)
        once = self.lab.engine.expected_seconds(task, settings.for_method("null-space"))
        task, series = plan(task, settings)
        series = {key: each.changed(**_BRAKES[values[self.brake]]) for key, each in series.items()}
        work = _run_series(self.lab, session, task, series, is_shot_curve)
        seconds = once + len(series) * (1.5 if settings.depth == "readout" else 60)
        return {"job": self.lab.submit(session, Job(lambda _: work, seconds, "comparison")).id}

    def _refresh(self, request: gr.Request) -> list[Any]:
        session = self.lab.sessions.get(request.session_hash)
        stored = list(session.runs)
        if not stored:
            return [{"message": "No runs yet. Press Compare methods."}, gr.skip(), gr.skip()]
        cards = comparison_cards({each.label: each.run for each in stored}, session.shot_curve)
        choices = [(f"{each.label}, {each.run.metadata.subject}", each.id) for each in stored]
        shown = (stored[0].id, stored[-1].id if len(stored) > 1 else None)
        return [
            {"cards": list(cards)},
            *(gr.update(choices=choices, value=run, visible=bool(run)) for run in shown),
        ]


def _run_series(
    lab: Lab, session: Session, task: Task, series: Mapping[str, Settings], is_shot_curve: bool
) -> Work[dict[str, Any]]:
    """Make the runs in turn. One that cannot be made is named, and the others go on."""
    curve = {}
    refusals = []
    cached = sum(bool(lab.engine.cached(task, settings)) for settings in series.values())

    def keep(order: Order, outcome: Outcome) -> None:
        if outcome.run is None:
            refusals.append(f"{order.label} was left out: {outcome.error}")
            return
        lab.sessions.store(session, StoredRun(outcome.run, task.files))
        if is_shot_curve and (point := trade_off_point(outcome.run.after)):
            curve[order.settings.shots] = point
            session.shot_curve = dict(sorted(curve.items()))

    yield from lab.engine.run_series(task, [Order(*each) for each in series.items()], keep)
    finished = f"Finished {pluralize(len(series) - len(refusals), 'run')}"
    finished += f", {cached} of them from the cache of identical runs." if cached else "."
    return {"message": "\n".join([finished, *refusals])}
