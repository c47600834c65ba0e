"""The Compare tab: run several methods on one task, and rank the visitor's runs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import gradio as gr

from diet_core.bench.series import RunOutcome, RunRequest
from diet_core.course.recordings import recorded_seed
from diet_core.data.task import Task
from diet_core.figures import comparison
from diet_core.figures.cards import select
from diet_core.figures.comparison import ListedRun, TaskIdentity
from diet_core.figures.run_view import changed_settings, thumbnails
from diet_core.io.link import Link
from diet_core.methods import METHODS
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize, quoted_list
from diet_core.utils.progress import Work

from ..serving.jobs import Job
from ..serving.lab import Visitor
from ..serving.sessions import RUNS_KEPT, Session, StoredRun
from ..serving.state import Json, Part, Place, board_state, status
from .form import read_run_form
from .page import Page, Tab, Updates, Values
from .stage import map_state
from .widgets import board, markup, note

_INTRODUCTION = (
    "Each ticked method forgets what is chosen in the Unlearn tab, and all are tested on the same "
    "pictures. The method that is chosen there has your settings, and the others their defaults. "
    "† marks a method that also trains on pictures of the kept classes, and * the same method "
    "without them."
)
_FIRST_METHODS = ["diet", "guarded", "mute", "ga"]
_ABOUT_BRAKE = "It stops training soon after the concept has lost its name."
_OWN_BRAKE = "Each method's own"
_BRAKES = {_OWN_BRAKE: None, "On for all": True, "Off for all": False}
_SHOTS = (1, 2, 4, 8, 16)
_KIND = "comparison"
_SIDES = ("left", "right")


class CompareTab(Tab):
    def __init__(self, page: Page) -> None:
        markup(note(_INTRODUCTION))
        choices = [
            (f"{spec.title} †" if spec.needs.retain_images else spec.title, name)
            for name, spec in METHODS.items()
        ]
        methods = gr.CheckboxGroup(choices, value=_FIRST_METHODS, label="Methods", container=False)
        page.control("methods", methods)
        page.name("summaries", markup(_summaries(_FIRST_METHODS), "summaries"))
        page.on(methods.input, self.layout, ["summaries"])
        with gr.Row(elem_classes="diet-controls"):
            brakes = gr.Radio(
                list(_BRAKES), value=_OWN_BRAKE, label="The brake", info=_ABOUT_BRAKE, scale=2
            )
            page.control("brakes", brakes)
            compare = gr.Button("Compare methods", variant="primary")
            vary_shots = gr.Button("Compare 1 to 16 shots")
        board(_KIND)
        board("runs")
        with gr.Row(elem_classes="diet-columns"):
            for side in _SIDES:
                with gr.Column(min_width=340):
                    board(side)
                    board(f"{side}-map")
        page.on_press(compare.click, _compare, _KIND)
        page.on_press(vary_shots.click, _vary_shots, _KIND)

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        return {"summaries": _summaries(values["methods"])}

    def state(self, visitor: Visitor, place: Place) -> Json:
        session = visitor.session
        by_task: dict[TaskIdentity, list[StoredRun]] = {t: [] for t in list(session.shot_curves)}
        for stored in list(session.runs):
            by_task.setdefault(TaskIdentity.of(stored.run.metadata), []).append(stored)
        panels: Json = {name: {} for side in _SIDES for name in (side, f"{side}-map")}
        panels[_KIND] = board_state(visitor, _KIND)
        if not by_task:
            return panels | {"runs": {"status": status("No runs yet. Press Compare methods.")}}
        by_key = {task.key: task for task in by_task}
        on_show = TaskIdentity.of(visitor.on_show.run.metadata)
        task = by_key.get(session.choices.get("task", on_show.key), next(reversed(by_task)))
        titles = {key: identity.title for key, identity in by_key.items()}
        dropdown = select("Results on", titles, task.key, "choose", key="task")
        runs = by_task[task]
        first_and_last = [*runs[:1], *runs[1:][-1:]]
        for side, fallback in zip(_SIDES, first_and_last, strict=False):
            panels |= _side(session, side, runs, fallback)
        return panels | {"runs": {"lists": [dropdown], "board": _results(session, task, runs)}}


def _summaries(methods: Sequence[str]) -> str:
    return "".join(note(f"{METHODS[name].title}: {METHODS[name].summary}") for name in methods)


def _results(session: Session, task: TaskIdentity, runs: Sequence[StoredRun]) -> Part:
    """Return the task's cards. What was asked for last comes first, right under the buttons."""
    curves = session.shot_curves.get(task, {})
    listed_runs = [ListedRun(stored.id, stored.name, stored.run) for stored in runs]
    are_curves_new = "curves" in session.choices

    def cards() -> Json:
        ranking = list(comparison.comparison_cards(listed_runs))
        over_shots = [comparison.shots_card(curves)] if curves else []
        return {"cards": over_shots + ranking if are_curves_new else ranking + over_shots}

    version = ascii(([stored.id for stored in runs], curves, are_curves_new))
    return Part(hashlib.sha256(version.encode()).hexdigest()[:16], cards)


def _side(session: Session, side: str, runs: Sequence[StoredRun], fallback: StoredRun) -> Json:
    """Return the two panels of the run that is chosen for the left or the right side."""
    stored = next((option for option in runs if option.id == session.choices.get(side)), fallback)
    labels = {option.id: option.label for option in runs}
    dropdown = select(f"{side.capitalize()} run", labels, stored.id, "choose", key=side)
    run = stored.run

    def cards() -> Json:
        return {"cards": comparison.side_cards(run), "thumbnails": thumbnails(run.metadata.images)}

    shown = {"lists": [dropdown], "board": Part(f"{stored.id} side", cards)}
    return {side: shown, f"{side}-map": map_state(stored)}


def _compare(visitor: Visitor, values: Values) -> None:
    task, settings, link = read_run_form(visitor, values)
    ticked = _ticked(values, settings)
    _start(visitor, task, [RunRequest(chosen.method_spec.title, chosen) for chosen in ticked], link)


def _vary_shots(visitor: Visitor, values: Values) -> None:
    task, settings, link = read_run_form(visitor, values)
    training = [chosen for chosen in _ticked(values, settings) if chosen.method_spec.needs.shots]
    images = len(next(iter(task.concepts.values())))
    if not training:
        raise DietError("The ticked methods take no shots. Tick one that trains.")
    if not any(task.retained_images.get(name) for name in task.retain):
        raise DietError("The curve needs pictures of the kept classes, and there are none.")
    if images < 3:
        raise DietError(f"The curve needs three pictures of the concept, and has {images}.")
    requests = [
        RunRequest(f"{base.method_spec.title}, {pluralize(n, 'shot')}", base.changed(shots=n))
        for base in training
        for n in _SHOTS
        if n < images
    ]
    _start(visitor, replace(task, chosen_shots=None, compared_shots=_SHOTS), requests, link)


def _ticked(values: Values, settings: Settings) -> list[Settings]:
    """Return each ticked method's settings. The brake comes from this tab, not from Unlearn."""
    if not values["methods"]:
        raise DietError("Tick at least one method.")
    for_all = _BRAKES[values["brakes"]]

    def brake(method: str) -> bool:
        return Settings(method=method, depth=settings.depth).brake if for_all is None else for_all

    return [
        settings.for_method(method).changed(brake=brake(method)).without_unread()
        for method in values["methods"]
    ]


def _start(visitor: Visitor, task: Task, requests: Sequence[RunRequest], link: Link) -> None:
    settings = requests[0].settings
    seconds = len(requests) * (1.5 if settings.depth == "readout" else 60)
    with suppress(DietError):  # a method that refuses the task says so in its turn
        one_epoch = settings.changed(epochs=1).without_unread()
        seconds += visitor.lab.engine.expected_seconds(task, one_epoch)
    work = _run_series(visitor, task, requests, link)
    visitor.submit(Job(lambda _: work, seconds, _KIND, files=task.files))


def _run_series(
    visitor: Visitor, task: Task, requests: Sequence[RunRequest], link: Link
) -> Work[Json]:
    """Make the runs in turn. One that cannot be made is named, and the others go on."""
    session, engine = visitor.session, visitor.lab.engine
    refusals = []
    cached = sum(bool(engine.cached(task, request.settings)) for request in requests)

    def keep(request: RunRequest, outcome: RunOutcome) -> None:
        run = outcome.run
        if run is None:
            refusals.append(f"{request.label} was left out: {outcome.error}")
        elif task.compared_shots:
            _add_to_curves(session, run)
        elif already_stored := [stored for stored in session.runs if stored.run is run]:
            visitor.put_on_show(already_stored[0])
        else:
            try:
                visitor.keep(StoredRun(run, request.settings, task, link))
            except DietError as error:
                refusals.append(f"{request.label} was left out: {error}")

    yield from engine.run_series(task, requests, keep)
    finished = f"Finished {pluralize(len(requests) - len(refusals), 'run')} on "
    finished += quoted_list(task.concepts)
    finished += f", {cached} of them from the cache of identical runs." if cached else "."
    if len(session.runs) == RUNS_KEPT:
        finished += f" The server keeps your last {RUNS_KEPT} runs."
    return {"message": "\n".join([finished, *refusals])}


def _add_to_curves(session: Session, run: Run) -> None:
    """Keep only the run's point, as storing five runs a method would evict the visitor's own."""
    if point := comparison.trade_off_point(run.after):
        task = TaskIdentity.of(run.metadata)
        changed = changed_settings(run.settings, Settings(seed=recorded_seed()))
        label = ", ".join(filter(None, [run.metadata.method_title, changed]))
        curves = session.shot_curves.get(task, {})
        points = curves.get(label, {}) | {run.settings.shots: point}
        session.shot_curves[task] = curves | {label: points}
        session.choices |= {"task": task.key, "curves": "first"}
