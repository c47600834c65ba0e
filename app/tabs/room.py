"""The Room tab. Students see the challenge, and the instructor sees a view for a projector."""

from typing import cast

from diet_core.course import plane
from diet_core.course.lessons import LESSONS

from ..room import views
from ..room.actions import NICKNAME_CHARACTERS, InstructorActions, StudentActions
from ..room.judge import ATTEMPT, Judge
from ..room.room import Room
from ..serving.job_status import board_state
from ..serving.jobs import LESSON
from ..serving.lab import Visitor
from ..serving.routes import PageAction, Place
from ..serving.state import Json
from .learn import DraggedPoint, LearnTab
from .page import Page, Tab
from .stage import run_choice
from .widgets import panel

# Seconds between polls. A hundred students' polls still have to leave time for the model.
_PROJECTOR_PAUSE = 0.4
_STUDENT_PAUSE = 2.5


class RoomTab(Tab):
    """The Room tab, which a server has only with --room."""

    def __init__(self, page: Page) -> None:
        self.room = Room()
        self.judge = Judge(page.lab, self.room)
        self._learn = cast(LearnTab, page.tabs["learn"])
        self._instructor = instructor = InstructorActions(self.room)
        panel("room", elem_id="room", nicknameLength=NICKNAME_CHARACTERS, start=plane.START)

        self._student = student = StudentActions(self.room)
        page.add_actions(
            predict=student.predict,
            rename=student.rename,
            delete=student.leave,
            hand_in=self.judge.hand_in,
            attempt=self.judge.search,
        )
        needing_key: dict[str, PageAction] = {
            "go_to": instructor.go_to,
            "reveal": instructor.reveal,
            "ask_again": instructor.ask_again,
            "run_lesson": self._run_lesson,
            "choose_breed": instructor.choose_breed,
            "choose_methods": instructor.choose_methods,
            "strike": instructor.strike,
            "download_class": instructor.download,
            "end_class": instructor.end,
        }
        page.add_actions(**{name: instructor.guarded(act) for name, act in needing_key.items()})

    def state(self, visitor: Visitor, place: Place) -> Json:
        state = {"challenge": views.challenge(self.room, visitor)}
        if not self.room.is_instructor(visitor):
            return state | {"runs": run_choice(visitor), ATTEMPT: board_state(visitor, ATTEMPT)}
        projector = views.projector(self.room, visitor)
        if (step := projector["step"]) in LESSONS:
            projector["lesson"] = self._learn.lesson_state(visitor, step, projector["isAnswered"])
            if projector["tally"] and projector["lesson"]["id"]:
                projector["tally"]["answer"] = LESSONS[step].answer
        return state | {"projector": projector}

    def on_every_tab(self, visitor: Visitor, place: Place, state: Json) -> Json:
        self.room.mark_present(visitor)
        # An answer reaches a page only through its state, so this cannot miss one.
        if LESSON in state["panels"] and visitor.session.latest(LESSON, place.lesson):
            self._student.note_answer_seen(visitor, place.lesson)
        membership = views.membership(self.room, visitor, place.lesson)
        pause = _PROJECTOR_PAUSE if membership["isInstructor"] else _STUDENT_PAUSE
        panels = state["panels"] | {"room": membership}
        return state | {"panels": panels, "pause": min(state["pause"], pause)}

    def _run_lesson(
        self, visitor: Visitor, /, lesson: str, moved: DraggedPoint | None = None
    ) -> None:
        self._instructor.reveal(visitor, lesson=lesson, with_answer=True)
        self._learn.run(visitor, lesson, None, moved)
