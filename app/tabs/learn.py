"""The Learn tab. A lesson runs live if the server is idle, or else plays its recording."""

import threading
from functools import partial
from typing import Annotated

import gradio as gr
from pydantic import Field

from diet_core.bench.series import RunRequest
from diet_core.course import answers, plane
from diet_core.course.facts import PlaneFacts
from diet_core.course.lessons import FIRST_LESSON, LESSONS, PLANE, Lesson, lesson_named
from diet_core.course.recordings import EXPERIMENTS, live_settings
from diet_core.data.task import breeds_task
from diet_core.models.loading import loaded_backbone
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import Work

from ..serving.jobs import LESSON, Job
from ..serving.lab import Visitor
from ..serving.state import Json, Part, Place, board_state, status
from .page import Page, Tab, Values
from .widgets import markup, panel, switch

# The point that a student dragged, and the angle of its prototype, as x, y, angle.
DraggedPoint = Annotated[
    list[Annotated[float, Field(ge=-7, le=7)]], Field(min_length=3, max_length=3)
]

# Threads that all make tiny torch calls slow each other down many times over.
_descending = threading.Lock()
_LIVE = "Computed on this server, so the figures can differ a little from a recording's."


class LearnTab(Tab):
    """The Learn tab. Each lesson has controls of its own, so the form keeps every prediction."""

    def __init__(self, page: Page) -> None:
        self.lab = page.lab
        self._live: dict[str, Json] = {}  # live answers by lesson, shared by all visitors
        titles = [(lesson.heading, name) for name, lesson in LESSONS.items()]
        page.name("lesson", switch("Lesson", titles, elem_id="lesson", interactive=True))
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=400, elem_classes="diet-steps"):
                for name, lesson in LESSONS.items():
                    column = gr.Column(visible=name == FIRST_LESSON, elem_classes="diet-lesson")
                    with page.name(f"lesson {name}", column):
                        self._add_lesson(page, name, lesson)
            with gr.Column(min_width=340):
                page.control("figure", panel("lesson", start=plane.START), DraggedPoint | None)

    def _add_lesson(self, page: Page, name: str, lesson: Lesson) -> None:
        markup(answers.as_markup(lesson.introduction))
        question = gr.Radio(list(lesson.options), label=lesson.question, elem_classes="diet-guess")
        page.control(f"prediction-{name}", question)
        if self.lab.hosting.has_room:
            panel("prediction", lesson=name)
        run = gr.Button("Run it", variant="primary")
        markup(answers.as_markup(lesson.equation), elem_classes="diet-equation")
        page.on_press(run.click, partial(self._pressed, name), LESSON)

    def state(self, visitor: Visitor, place: Place) -> Json:
        state = self.lesson_state(visitor, lesson_named(place.lesson).name)
        if not visitor.session.latest(LESSON, place.lesson):
            state["status"] = status("Make your prediction, then press Run it.")
        return {LESSON: state}

    def lesson_state(self, visitor: Visitor, name: str, with_answer: bool = True) -> Json:
        """Return a lesson's status and board: its result, or its opening figure until it is run."""
        state: Json = board_state(visitor, LESSON, name) if with_answer else {"status": status()}
        job = visitor.session.latest(LESSON, name) if with_answer else None
        if not (job and job.result):
            lesson = LESSONS[name]
            opening = partial(answers.opening_board, lesson)
            state["board"] = Part(f"task {lesson.is_in_the_plane}", opening)
        return state | {"id": job.id if job and job.edition else "", "name": name}

    def _pressed(self, name: str, visitor: Visitor, values: Values) -> None:
        self.run(visitor, name, values[f"prediction-{name}"], values["figure"])

    def run(
        self, visitor: Visitor, name: str, guess: str | None, moved: DraggedPoint | None
    ) -> None:
        """Show a lesson's answer: live, from the cache, or from its recording."""
        lesson = LESSONS[name]
        if remark := self._reason_to_replay(name):
            answer = answers.recorded_answer(name)
        elif lesson.is_in_the_plane:
            x, y, angle = moved or (*plane.POINT, plane.ANGLES[0])
            with _descending:
                descent = plane.descend([(float(x), float(y))], float(angle))
            facts = {**lesson.recorded(), PLANE: PlaneFacts(descent)}
            answer = answers.answer_from(lesson, facts, "Computed just now, with no model.")
        elif name in self._live:
            answer, remark = self._live[name], "It is from the cache."
        else:
            visitor.submit(Job(lambda _: self._work(name, guess), 20, LESSON, name))
            return
        visitor.answer(LESSON, answers.with_reply(lesson, answer, guess, remark), name)

    def _reason_to_replay(self, name: str) -> str:
        lesson = LESSONS[name]
        if lesson.drawings:
            return "The Draw tab makes such drawings live."
        if self.lab.hosting.is_zero_gpu:
            return "It costs none of your GPU quota."
        if self.lab.start_up.is_active:
            return "The server is still starting."
        if lesson.is_in_the_plane or name in self._live:
            return ""
        if missing := self.lab.missing_model:
            return missing
        if self.lab.warm_up.is_active:
            return "The server is still getting the model ready."
        if loaded_backbone(DEFAULT_MODEL) is None:
            return f"Its model, {DEFAULT_MODEL}, is not loaded."
        return "The server is busy with other runs." if self.lab.scheduler.load else ""

    def _work(self, name: str, guess: str | None) -> Work[Json]:
        lesson = LESSONS[name]
        requests = [
            RunRequest(EXPERIMENTS[key].label, live_settings(key), lesson.is_audited)
            for key in lesson.runs
        ]
        made = yield from self.lab.engine.run_all(breeds_task(), requests)
        facts = dict(zip(lesson.runs, made, strict=True))
        self._live[name] = answers.answer_from(lesson, facts, _LIVE)
        return answers.with_reply(lesson, self._live[name], guess)
