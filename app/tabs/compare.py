"""This visitor's runs against each other."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from diet_core.audit.gathering import AuditPictures
from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.verdict import pluralize
from diet_core.methods import METHODS
from diet_core.models.loading import canonical_name
from diet_core.progress import Work
from diet_core.records.metadata import quoted_list
from diet_core.records.run import Run
from diet_core.reporting.viewer.comparison import TaskIdentity, trade_off_point

from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.series import Order, Outcome
from ..serving.sessions import RUNS_KEPT, Session, StoredRun
from .events import on
from .form_memory import Remembered, Values
from .unlearn import UnlearnTab
from .widgets import note, refusing, widget

_INTRODUCTION = (
    "The ticked methods run on the task of the Unlearn tab, and all are measured on the same "
    "pictures. That tab's method has its settings, and the others their own epochs and rates. "
    "† marks a method that also trains on pictures of the kept classes."
)
_OWN_BRAKE = "Each method's own"
_BRAKES = {_OWN_BRAKE: None, "On for all": True, "Off for all": False}
_SHOTS = (1, 2, 4, 8, 16)
_KIND = "comparison"


class CompareTab(Remembered):
    """The Compare tab."""

    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab = lab
        self.unlearn = unlearn
        widget("note", note(_INTRODUCTION))
        listed = [
            (f"{spec.title} †" if spec.needs_retain_images else spec.title, name)
            for name, spec in METHODS.items()
        ]
        self.methods = gr.CheckboxGroup(
            listed, value=list(METHODS), label="Methods", container=False, elem_id="methods"
        )
        with gr.Row(elem_classes="diet-controls"):
            self.brake = gr.Radio(list(_BRAKES), value=_OWN_BRAKE, label="The brake", scale=2)
            compare = gr.Button("Compare methods", variant="primary")
            vary_shots = gr.Button("Compare 1 to 16 shots")
        progress = widget("board", options={"kind": _KIND}, elem_id="compare-status")
        results = widget("comparison", elem_id="runs")
        self.remembered = {"compared methods": self.methods, "compared brake": self.brake}

        inputs = unlearn.inputs | {self.methods, self.brake}
        for button, handler in ((compare, self._compare), (vary_shots, self._vary_shots)):
            on(button.click, handler, inputs, progress, through_queue=lab.hosting.is_zero_gpu)
        on(
            [tab.select, progress.submit],
            self._own_task,
            inputs,
            results,
            trigger_mode="always_last",
        )

    @refusing
    def _compare(self, values: Values, request: gr.Request) -> dict[str, Any]:
        task, settings = self.unlearn.read(values, request)
        orders = [Order(each.method_spec.title, each) for each in self._ticked(values, settings)]
        return self._start(request, task, orders)

    @refusing
    def _vary_shots(self, values: Values, request: gr.Request) -> dict[str, Any]:
        task, settings = self.unlearn.read(values, request)
        training = [each for each in self._ticked(values, settings) if each.method_spec.needs_shots]
        images = len(next(iter(task.concepts.values())))
        if not training:
            raise DietError("The ticked methods take no shots. Tick one that trains.")
        if not any(task.retained_images.get(name) for name in task.retain):
            raise DietError("The curve needs pictures of the kept classes, and there are none.")
        if images < 3:
            raise DietError(f"The curve needs three pictures of the concept, and has {images}.")
        orders = [
            Order(f"{each.method_spec.title}, {pluralize(n, 'shot')}", each.changed(shots=n))
            for each in training
            for n in _SHOTS
            if n < images
        ]
        return self._start(request, replace(task, chosen_shots=None, compared_shots=_SHOTS), orders)

    def _ticked(self, values: Values, settings: Settings) -> list[Settings]:
        """Return each ticked method's settings. The Unlearn tab has no say in the brake."""
        if not values[self.methods]:
            raise DietError("Tick at least one method.")
        for_all = _BRAKES[values[self.brake]]

        def own_brake(method: str) -> bool:
            return Settings(method=method, depth=settings.depth).brake

        return [
            settings.for_method(method).changed(
                brake=own_brake(method) if for_all is None else for_all
            )
            for method in values[self.methods]
        ]

    def _start(self, request: gr.Request, task: Task, orders: Sequence[Order]) -> dict[str, Any]:
        session = self.lab.session(request)
        settings = orders[0].settings
        once = self.lab.engine.expected_seconds(task, settings.for_method("null-space"))
        seconds = once + len(orders) * (1.5 if settings.depth == "readout" else 60)
        work = _run_series(self.lab, session, task, orders)
        return {"job": self.lab.submit(session, Job(lambda _: work, seconds, _KIND)).id}

    def _own_task(self, values: Values, request: gr.Request) -> dict[str, Any]:
        """Tell the results which task the Unlearn tab has, and whether any are on it."""
        session = self.lab.session(request)
        known = [*session.shot_curves, *(TaskIdentity.of(e.run.metadata) for e in session.runs)]
        answer = {"attempt": secrets.token_hex(4)}
        try:
            task, settings = self.unlearn.read(values, request)
        except DietError:
            return answer | {"task": known[-1].key if known else "", "subject": "this task"}
        wanted = (canonical_name(settings.model), tuple(task.concepts), task.retain)
        own = [each.key for each in known if (each.model, each.concepts, each.retain) == wanted]
        return answer | {"task": own[-1] if own else "", "subject": quoted_list(task.concepts)}


def _run_series(
    lab: Lab, session: Session, task: Task, orders: Sequence[Order]
) -> Work[dict[str, Any]]:
    """Make the runs in turn. One that cannot be made is named, and the others go on."""
    refusals = []
    cached = sum(bool(lab.engine.cached(task, order.settings)) for order in orders)
    curves: dict[str, Any] = {}

    def add_to_curves(run: Run) -> None:
        # Only the point is kept: five runs a method would push the visitor's own out.
        if point := trade_off_point(run.after):
            curves.setdefault(run.metadata.method_title, {})[run.settings.shots] = point
            session.shot_curves[TaskIdentity.of(run.metadata)] = {
                title: dict(points) for title, points in curves.items()
            }

    def keep(order: Order, outcome: Outcome) -> None:
        if outcome.run is None:
            refusals.append(f"{order.label} was left out: {outcome.error}")
        elif task.compared_shots:
            add_to_curves(outcome.run)
        elif not any(outcome.run is stored.run for stored in session.runs):
            lab.sessions.store(session, StoredRun(outcome.run, AuditPictures.of_task(task)))

    yield from lab.engine.run_series(task, orders, keep)
    finished = f"Finished {pluralize(len(orders) - len(refusals), 'run')} on "
    finished += quoted_list(task.concepts)
    finished += f", {cached} of them from the cache of identical runs." if cached else "."
    if len(session.runs) == RUNS_KEPT:
        finished += f" The server keeps your last {RUNS_KEPT} runs."
    return {"message": "\n".join([finished, *refusals])}
