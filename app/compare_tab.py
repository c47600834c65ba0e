"""This visitor's runs against each other."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gradio as gr

from diet_core.data.sampling import setting_aside_training
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.verdict import counted
from diet_core.methods import METHODS
from diet_core.runs.settings import Settings
from diet_core.viewer.comparison import comparison_cards, point_of

from .feed import Feed
from .jobs import Job, Work, as_part
from .lab import Lab
from .task_panel import Values
from .unlearn_tab import UnlearnTab
from .visitors import KeptRun, Visitor
from .widgets import QUIET, note, refusing, widget

_INTRODUCTION = (
    "These run on the task of the Unlearn tab, and all are measured on the same pictures. "
    "† marks a method that also trains on pictures of the kept classes."
)
_BRAKES = {"As published": {}, "On for all": {"brake": True}, "Off for all": {"brake": False}}
_SHOTS = (1, 2, 4, 8, 16)


class CompareTab:
    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab, self.unlearn, feed = lab, unlearn, Feed(lab)
        widget("note", note(_INTRODUCTION))
        listed = [(e.title + " †" * e.needs_retain_pictures, name) for name, e in METHODS.items()]
        self.methods = gr.CheckboxGroup(
            listed, value=list(METHODS), label="Methods", container=False, elem_id="methods"
        )
        with gr.Row(elem_classes="diet-controls"):
            self.brake = gr.Radio(list(_BRAKES), value="As published", label="The brake", scale=2)
            compare = gr.Button("Compare methods", variant="primary")
            vary_shots = gr.Button("Compare 1 to 16 shots")
        progress = widget("board", calls=feed.job_calls, elem_id="compare-status")
        self.runs = widget("board", calls=feed.job_calls, elem_id="runs")
        self.pickers = []
        with gr.Row():
            for place in ("Left", "Right"):
                with gr.Column(min_width=340, elem_classes="diet-side"):
                    picker = gr.Dropdown([], label=f"{place} run", filterable=False, visible=False)
                    side = widget("side", calls=(feed.open_side, feed.latent_map))
                picker.change(lambda run: {"run": run}, picker, side, preprocess=False, **QUIET)
                self.pickers.append(picker)

        inputs = unlearn.inputs | {self.methods, self.brake}
        compare.click(self._compare, inputs, progress, **QUIET)
        vary_shots.click(self._vary_shots, inputs, progress, **QUIET)
        outputs = [self.runs, *self.pickers]
        gr.on([tab.select, progress.submit], self._refresh, None, outputs, **QUIET)

    def _compare(self, values: Values, request: gr.Request) -> dict[str, Any]:
        def by_method(task: Task, settings: Settings) -> tuple[Task, dict[str, Settings]]:
            if not values[self.methods]:
                raise DietError("Tick at least one method.")
            return task, {METHODS[m].title: settings.for_method(m) for m in values[self.methods]}

        return self._start(values, request, by_method, False)

    def _vary_shots(self, values: Values, request: gr.Request) -> dict[str, Any]:
        def by_shots(task: Task, settings: Settings) -> tuple[Task, dict[str, Settings]]:
            pictures = len(next(iter(task.concepts.values())))
            if not (settings.entry.rates and task.retained_pictures and pictures > 2):
                raise DietError(
                    "The curve needs a method that trains, and a collection with three or more "
                    "pictures of the concept."
                )
            series = {counted(n, "shot"): settings.changed(shots=n) for n in _SHOTS if n < pictures}
            return replace(task, chosen_shots=None), series

        return self._start(values, request, by_shots, True)

    @refusing
    def _start(
        self,
        values: Values,
        request: gr.Request,
        plan: Callable[[Task, Settings], tuple[Task, dict[str, Settings]]],
        is_shot_curve: bool,
    ) -> dict[str, Any]:
        visitor = self.lab.visitors.of(request.session_hash)
        task, settings = self.unlearn.read(values, request)
        once = self.lab.engine.expected_seconds(task, settings.for_method("null-space"))
        task, series = plan(task, settings)
        series = {key: each.changed(**_BRAKES[values[self.brake]]) for key, each in series.items()}
        work = _run_series(self.lab, visitor, setting_aside_training(task), series, is_shot_curve)
        seconds = once + len(series) * (1.5 if settings.depth == "readout" else 60)
        return {"job": self.lab.submit(visitor, Job(lambda _: work, seconds, "comparison")).id}

    def _refresh(self, request: gr.Request) -> list[Any]:
        visitor = self.lab.visitors.of(request.session_hash)
        kept = list(visitor.runs)
        if not kept:
            return [{"message": "No runs yet. Press Compare methods."}, gr.skip(), gr.skip()]
        cards = comparison_cards({each.label: each.run for each in kept}, visitor.shot_curve)
        choices = [(f"{each.label}, {each.run.scene.subject}", each.id) for each in kept]
        shown = (kept[0].id, kept[-1].id if len(kept) > 1 else None)
        return [
            {"cards": list(cards)},
            *(gr.update(choices=choices, value=run, visible=bool(run)) for run in shown),
        ]


def _run_series(
    lab: Lab, visitor: Visitor, task: Task, series: Mapping[str, Settings], is_shot_curve: bool
) -> Work:
    """A run that cannot be made is named, and the others go on."""
    curve, refusals, cached = {}, [], 0
    for done, (label, settings) in enumerate(series.items()):
        cached += lab.engine.cached(task, settings) is not None
        try:
            run = yield from as_part(lab.engine.run(task, settings), label, done, len(series))
        except DietError as error:
            refusals.append(f"{label} was left out: {error}")
            continue
        lab.visitors.keep(visitor, KeptRun(run, task.files))
        if is_shot_curve and (point := point_of(run.after)):
            curve[settings.shots] = point
            visitor.shot_curve = dict(curve)
    finished = f"Finished {counted(len(series) - len(refusals), 'run')}"
    finished += f", {cached} of them from the cache of identical runs." if cached else "."
    return {"message": "\n".join([finished, *refusals])}
