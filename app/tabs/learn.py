"""The lessons. Each runs live when the server is ready and idle, and from its recording if not."""

import threading
from typing import Any

import gradio as gr

from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.dataset import BREEDS
from diet_core.data.task import breeds_task
from diet_core.errors import DietError
from diet_core.lessons import plane
from diet_core.lessons.catalogue import LESSONS, PLANE, Facts, Lesson
from diet_core.lessons.facts import PlaneFacts, RunFacts
from diet_core.lessons.recordings import EXPERIMENTS, live_settings, recorded_seed
from diet_core.lessons.views import task_board
from diet_core.models.loading import loaded_backbone
from diet_core.progress import Work

from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.series import Order, Outcome
from .events import on
from .link import Link, carried_settings
from .widgets import refusing, switch, widget

Shown = dict[str, Any]

_BY_NUMBER = {str(number): lesson for number, lesson in enumerate(LESSONS, 1)}
_MATHEMATICS: Any = [
    {"left": "$$", "right": "$$", "display": True},
    {"left": "$", "right": "$", "display": False},
]
# Threads that all make tiny torch calls slow each other down many times over.
_descending = threading.Lock()
_LIVE = "Computed on this server, with the real model."
_DISAGREES = (
    "On this machine the runs came out differently from those that the explanation was checked "
    "against. Where the two disagree, trust the figures."
)


class LearnTab:
    """The Learn tab."""

    def __init__(self, tab: gr.Tab, lab: Lab) -> None:
        self.lab = lab
        # Results by title, since everyone's would be the same.
        self._live: dict[str, Shown] = {}
        self._recorded: dict[str, Shown] = {}
        first = LESSONS[0]
        titles = [(f"{number}. {lesson.title}", number) for number, lesson in _BY_NUMBER.items()]
        self.choice = switch("Lesson", titles, elem_id="lessons")
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=400, elem_classes=["diet-steps", "diet-lesson"]):
                introduction = gr.Markdown(first.introduction)
                guess = gr.Radio(list(first.options), label=first.question, elem_id="prediction")
                run = gr.Button("Run it", variant="primary")
                equation = gr.Markdown(
                    first.equation, latex_delimiters=_MATHEMATICS, elem_id="equation"
                )
            with gr.Column(min_width=340):
                figure = widget("lesson", elem_id="lesson")

        outputs = [introduction, guess, equation, figure]
        on(self.choice.change, self._open, self.choice, outputs, trigger_mode="always_last")
        on(tab.select, self._open_once, [self.choice, figure], figure)
        inputs = [self.choice, guess, figure]
        on(run.click, self._run, inputs, figure, trigger_mode="always_last", preprocess=False)

    def checked(self, number: str) -> str:
        """Return a lesson's number, and refuse one that does not exist."""
        if number not in _BY_NUMBER:
            raise DietError(f"The lessons are numbered from 1 to {len(LESSONS)}.")
        return number

    def _open(self, number: str) -> list[Any]:
        lesson = _BY_NUMBER[number]
        question = gr.update(choices=list(lesson.options), label=lesson.question, value=None)
        return [lesson.introduction, question, lesson.equation, self._opening(number)]

    def _open_once(self, number: str, shown: Shown | None) -> Any:
        return gr.skip() if shown else self._opening(number)

    def _opening(self, number: str) -> Shown:
        lesson = _BY_NUMBER[number]
        start = {"point": plane.POINT, "angles": plane.ANGLES, "farthest": plane.FARTHEST}
        figures = (
            {"sandbox": start} if lesson.is_in_the_plane else task_board(self.lab.recording.run)
        )
        return figures | {"message": "Make your prediction, then press Run it.", "lesson": number}

    @refusing
    def _run(self, number: str, guess: str | None, shown: Any, request: gr.Request) -> Shown:
        """Answer with the lesson's number, since another may be open by the time it arrives."""
        lesson = _BY_NUMBER[self.checked(number)]
        own_guess = guess if guess in lesson.options else None
        return self._answer(lesson, own_guess, shown, request) | {"lesson": number}

    def _answer(self, lesson: Lesson, guess: str | None, shown: Any, request: gr.Request) -> Shown:
        if reason := self._reason_to_replay(lesson):
            if lesson.title not in self._recorded:
                self._recorded[lesson.title] = _results(lesson, lesson.recorded())
            source = f"Recording of a real run{_seed_of(lesson)}. {reason}"
            return _shown(lesson, self._recorded[lesson.title], guess, source)
        if lesson.is_in_the_plane:
            moved = shown or {}
            with _descending:
                descent = plane.descend(
                    moved.get("point", plane.POINT), moved.get("angle", plane.ANGLES[0])
                )
            facts = {**lesson.recorded(), PLANE: PlaneFacts(descent)}
            return _shown(
                lesson, _results(lesson, facts), guess, "Computed just now, with no model."
            )
        if lesson.title in self._live:
            return _shown(lesson, self._live[lesson.title], guess, f"{_LIVE} It is from the cache.")
        job = Job(lambda _: self._work(lesson, guess), 20, "lesson")
        return {"job": self.lab.submit(self.lab.session(request), job).id}

    def _reason_to_replay(self, lesson: Lesson) -> str:
        if lesson.drawings:
            return "The Draw and Audit tabs make such drawings live."
        if self.lab.hosting.is_zero_gpu:
            return "It costs none of your GPU quota."
        if self.lab.start_up.is_active:
            return "The server is still starting."
        if lesson.is_in_the_plane or lesson.title in self._live:
            return ""
        if missing := self.lab.missing_model:
            return missing
        if self.lab.warm_up.is_active:
            return "The server is still getting the model ready."
        if loaded_backbone(DEFAULT_MODEL) is None:
            return f"Its model, {DEFAULT_MODEL}, is not loaded."
        return "The server is busy with other runs." if self.lab.scheduler.load else ""

    def _work(self, lesson: Lesson, guess: str | None) -> Work[Shown]:
        found = {}

        def keep(order: Order, outcome: Outcome) -> None:
            if outcome.run is None:
                raise DietError(outcome.error)
            found[order.label] = RunFacts(outcome.run, outcome.findings)

        experiments = {name: EXPERIMENTS[name] for name in lesson.runs}
        orders = [
            Order(each.label, live_settings(name), lesson.is_audited)
            for name, each in experiments.items()
        ]
        yield from self.lab.engine.run_series(breeds_task(), orders, keep)
        facts = {name: found[each.label] for name, each in experiments.items()}
        self._live[lesson.title] = _results(lesson, facts)
        return _shown(lesson, self._live[lesson.title], guess, _LIVE)


def _seed_of(lesson: Lesson) -> str:
    has_runs = lesson.runs and not lesson.is_in_the_plane
    return f", with seed {recorded_seed()}" if has_runs else ""


def _shown(lesson: Lesson, results: Shown, guess: str | None, source: str) -> Shown:
    answer = f"The answer: “{lesson.answer}”."
    if results["explanation"]["warning"]:
        answer = f"The usual answer: “{lesson.answer}”."
    elif guess == lesson.answer:
        answer = f"Right: “{lesson.answer}”."
    elif guess:
        answer = f"You said “{guess}”. {answer}"
    explanation = results["explanation"] | {"answer": answer}
    return results | {"message": source, "explanation": explanation}


def _results(lesson: Lesson, facts: Facts) -> Shown:
    links = {
        EXPERIMENTS[name].label: str(
            Link(carried_settings(live_settings(name), DEFAULT_MODEL), BREEDS)
        )
        for name in lesson.runs
        if not lesson.is_in_the_plane
    }
    return lesson.figures(facts) | {
        "explanation": {
            "warning": "" if lesson.holds(facts) else _DISAGREES,
            "paragraphs": lesson.explain(facts),
            "links": links,
        },
    }
