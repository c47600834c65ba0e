"""The Room tab. Students see the challenge, and the instructor sees a view for a projector.

The state that is sent to either never holds a hidden tally.
"""

import inspect
from typing import cast

from diet_core.course import plane
from diet_core.course.answers import lesson_texts
from diet_core.course.lessons import LESSONS
from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import BREEDS
from diet_core.figures.cards import button, select
from diet_core.figures.search_view import MOST_RESULTS
from diet_core.io.link import Link
from diet_core.records.verdict_limits import ENOUGH_FOUND

from ..room.actions import NICKNAME_CHARACTERS, InstructorActions, StudentActions, needing_key
from ..room.board import board_card, nicknames_card, standings
from ..room.challenge import BREAK_POINTS
from ..room.challenge import BREEDS as CHALLENGE_BREEDS
from ..room.judge import ATTEMPT, Judge
from ..room.register import FIND, HIDE, JOIN, STEPS, Register
from ..room.room import Room, is_local, join_addresses, member_of, qr_code
from ..serving.jobs import LESSON
from ..serving.lab import Visitor
from ..serving.state import Json, Part, Place, board_state
from .learn import DraggedPoint, LearnTab
from .page import Page, Tab
from .stage import run_choice
from .widgets import panel

# Seconds between polls. A hundred students' polls still have to leave time for the model.
_PROJECTOR_PAUSE = 0.4
_STUDENT_PAUSE = 2.5
_ONLY_HERE = (
    "Only this computer can open that address. Connect it to the room's network, and start the "
    "server without GRADIO_SERVER_NAME."
)


class RoomTab(Tab):
    """The Room tab, which a server has only with --room."""

    def __init__(self, page: Page) -> None:
        self.room = room = Room()
        self.judge = Judge(page.lab, room)
        self._learn = cast(LearnTab, page.tabs["learn"])
        self._student = student = StudentActions(room)
        self._instructor = InstructorActions(room)
        panel("room", elem_id="room", nicknameLength=NICKNAME_CHARACTERS, start=plane.START)

        page.add_actions(predict=student.predict, rename=student.rename, delete=student.leave)
        page.add_actions(hand_in=self.judge.hand_in, attempt=self.judge.search)
        page.add_actions(run_lesson=needing_key(room, self._run_lesson))
        for name, action in inspect.getmembers(self._instructor, inspect.ismethod):
            if not name.startswith("_"):
                page.add_actions(**{name: needing_key(room, action)})

    def state(self, visitor: Visitor, place: Place) -> Json:
        state = {"challenge": self._challenge(visitor)}
        if self.room.is_instructor(visitor):
            return state | {"projector": self._projector(visitor)}
        return state | {"entryRuns": run_choice(visitor), ATTEMPT: board_state(visitor, ATTEMPT)}

    def on_every_tab(self, visitor: Visitor, place: Place, state: Json) -> Json:
        self.room.mark_present(visitor)
        # An answer reaches a page only through its state, so this cannot miss one.
        if LESSON in state["panels"] and visitor.session.latest(LESSON, place.lesson):
            self._student.note_answer_seen(visitor, place.lesson)
        panels = state["panels"] | {"room": self._membership(visitor, place.lesson)}
        pause = _PROJECTOR_PAUSE if self.room.is_instructor(visitor) else _STUDENT_PAUSE
        return state | {"panels": panels, "pause": min(state["pause"], pause)}

    def _run_lesson(
        self, visitor: Visitor, /, lesson: str, moved: DraggedPoint | None = None
    ) -> None:
        self._instructor.reveal(visitor, lesson=lesson, with_answer=True)
        self._learn.run(visitor, lesson, None, moved)

    def _membership(self, visitor: Visitor, lesson: str) -> Json:
        """Return what every tab shows: where the class is, and the visitor's part in it."""
        register = self.room.register
        student = register.students.get(member_of(visitor))
        prediction = student.predictions.get(lesson, "") if student else ""
        is_asked_again = lesson in register.first_votes.keys() - register.revealed
        return {
            "step": register.step,
            "title": STEPS[register.step],
            "isInstructor": self.room.is_instructor(visitor),
            "nickname": student.nickname if student else "",
            "entry": _own_entry(register, member_of(visitor)) if register.step == HIDE else "",
            "prediction": {"lesson": lesson, "option": prediction, "isAskedAgain": is_asked_again},
            "tally": _revealed_tally(register, lesson),
        }

    def _challenge(self, visitor: Visitor) -> Json:
        """Return the rules of the present round, and the board."""
        is_instructor = self.room.is_instructor(visitor)
        # Read the edition first, so that the board is at least as new as it.
        edition, register = self.room.edition, self.room.register

        def board() -> Json:
            if is_instructor and register.step == JOIN:
                return {"cards": [nicknames_card(register)]}
            is_shown = register.step in (HIDE, FIND) or (register.entries and not is_instructor)
            member = "" if is_instructor else member_of(visitor)
            return {"cards": [board_card(register, member, is_instructor)] if is_shown else []}

        opening = {"depth": "readout", "seed": recorded_seed()}
        return {
            "rules": _rules(register),
            "link": str(Link(opening, BREEDS, (register.breed,))),
            "targets": [
                {"id": entry.id, "label": f"{row.student.name}: {entry.description}"}
                for row in (standings(register) if register.step == FIND else ())
                if (entry := row.student.entry) and entry.score
            ],
            "board": Part(f"room {edition} {is_instructor}", board),
        }

    def _projector(self, visitor: Visitor) -> Json:
        """Return the instructor's view."""
        register = self.room.register
        step, addresses = register.step, join_addresses(visitor)
        chosen = visitor.session.choices.get("address")
        address = chosen if chosen and chosen in addresses else addresses[0]
        state: Json = {
            "step": step,
            "steps": list(STEPS.items()),
            "present": self.room.present,
            "address": address,
            "warning": _ONLY_HERE if is_local(address) else "",
            "code": Part(f"code {address}", lambda: qr_code(address)),
            "lists": _challenge_choices(register) if step == HIDE else [],
            "files": [
                button(f"{table.capitalize()} (.csv)", "download_class", table=table)
                for table in ("tallies", "board")
            ],
        }
        if step == JOIN and len(addresses) > 1:
            networks = {url: url for url in addresses}
            state["lists"] = [select("Address", networks, address, "choose", key="address")]
        if step in LESSONS:
            state["words"] = Part(f"words {step}", lambda: lesson_texts(LESSONS[step]))
            state["predicted"] = sum(register.tally(step))
            state["tally"] = _revealed_tally(register, step)
            state["lesson"] = self._learn.lesson_state(visitor, step, step in register.answered)
            if state["tally"] and state["lesson"]["id"]:
                state["tally"]["answer"] = LESSONS[step].answer
        return state


def _challenge_choices(register: Register) -> list[Json]:
    """Return the instructor's dropdowns. The breed can be chosen only until the first entry."""
    breeds = {name: name for name in (*CHALLENGE_BREEDS, register.breed)}
    lists = [] if register.entries else [select("Breed", breeds, register.breed, "choose_breed")]
    methods = {"any": "Any method", "diet": "DIET only"}
    allowed = "diet" if register.is_diet_only else "any"
    return [*lists, select("Methods", methods, allowed, "choose_methods")]


def _revealed_tally(register: Register, lesson: str) -> Json | None:
    if lesson not in register.revealed:
        return None
    counts = {"counts": register.tally(lesson), "firstVote": register.first_votes.get(lesson)}
    return {"options": LESSONS[lesson].options, **counts}


def _own_entry(register: Register, member: str) -> str:
    for standing in standings(register):
        if standing.student is register.students.get(member) and (entry := standing.student.entry):
            if standing.rank:
                return f"Your entry scores {standing.points:.1f}, and has rank {standing.rank}."
            return entry.error or "Your entry is being scored…"
    return ""


def _rules(register: Register) -> str:
    breed = f"“{register.breed}”"
    methods = "DIET with any settings" if register.is_diet_only else "any method and settings"
    return {
        HIDE: f"Make the model forget {breed} and keep the other breeds. Try {methods} in the "
        "Unlearn tab, and hand in your best run. It is also tested with secret searches: those "
        f"that describe {breed} must fail, and those for the other breeds must still work. So try "
        "some searches yourself, under your run.",
        FIND: f"Choose someone's edit, and type a query that still finds {breed}. If "
        f"{ENOUGH_FOUND} of the first {MOST_RESULTS} pictures show it, you take {BREAK_POINTS} of "
        "their points. You can break each edit once, and need a new query each time.",
    }.get(register.step, "")
