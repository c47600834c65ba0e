"""What students and the instructor can do in a class."""

import unicodedata
from contextlib import suppress
from functools import wraps
from typing import Any, Literal

import regex

from diet_core.course.lessons import lesson_named
from diet_core.utils.errors import DietError

from ..serving.jobs import LESSON
from ..serving.lab import Visitor
from ..serving.routes import Download, PageAction
from .board import board_csv, tallies_csv
from .challenge import BREEDS
from .register import STEPS
from .room import Room, member_of

NICKNAME_CHARACTERS = 24

# Control characters, those that reverse the text after them, and letters or symbols with no ink.
_NOT_PLAIN = regex.compile(
    r"[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069"
    r"\u115f\u1160\u3164\uffa0\u2800\ufffc\U00013441\U00013442\U0001d159]"
)
# These are allowed but not compared, since Persian, Indic scripts and emoji need some of them.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}]")
# “student” and a number. Any of its letters may be from another alphabet, but not all of them.
_NUMBERED = regex.compile(
    r"(?=.{0,6}\p{Latin})"
    + "".join(rf"[{letter}\P{{ASCII}}]" for letter in "student")
    + r"\p{N}+(you)?"
)


class StudentActions:
    """What anyone who has the page may do."""

    def __init__(self, room: Room) -> None:
        self._room = room

    def predict(self, visitor: Visitor, /, lesson: str, option: str) -> None:
        """Count a prediction, in place of the student's earlier one."""
        if option not in lesson_named(lesson).options:
            raise DietError("That is not one of a lesson's answers.")
        with self._room.as_student(visitor) as (register, student):
            if lesson in register.revealed:
                raise DietError("The predictions are revealed, so this one is not counted.")
            if lesson in student.answers_seen or visitor.session.latest(LESSON, lesson):
                raise DietError("You have seen the answer, so this prediction is not counted.")
            student.predictions[lesson] = option

    def note_answer_seen(self, visitor: Visitor, lesson: str) -> None:
        """Remember that a student has run a lesson, so that none of their tabs can vote on it."""
        student = self._room.register.students.get(member_of(visitor))
        if self._room.is_instructor(visitor) or (student and lesson in student.answers_seen):
            return
        with suppress(DietError), self._room.as_student(visitor) as (_, student):
            student.answers_seen.add(lesson)

    def rename(self, visitor: Visitor, /, nickname: str) -> None:
        nickname = _checked_nickname(nickname)
        with self._room.as_student(visitor) as (register, student):
            if nickname and not student.may_have_nickname:
                raise DietError(f"The instructor removed your nickname. You are {student.name}.")
            others = (other for other in register.students.values() if other is not student)
            if _as_seen(nickname) in (_as_seen(other.name) for other in others):
                raise DietError(f"Someone else is called “{nickname}”. Choose another nickname.")
            student.nickname = nickname

    def leave(self, visitor: Visitor, /) -> None:
        """Delete the visitor's work, and their part in the class."""
        visitor.delete_work()
        if member_of(visitor) not in self._room.register.students:
            return
        try:
            with self._room.changing() as register:
                register.forget(member_of(visitor))
        except DietError as error:
            raise DietError(f"Your uploads and runs are deleted. {error} Try again.") from error


class InstructorActions:
    """What only the instructor may do. Each public method becomes an action that needs the key."""

    def __init__(self, room: Room) -> None:
        self._room = room

    def go_to(self, _: Visitor, /, step: str) -> None:
        if step not in STEPS:
            raise DietError(f"The steps are {', '.join(STEPS)}.")
        with self._room.changing() as register:
            register.step = step

    def reveal(self, _: Visitor, /, lesson: str, with_answer: bool = False) -> None:
        """Show a lesson's tally, and stop taking predictions."""
        with self._room.changing() as register:
            register.revealed.add(lesson_named(lesson).name)
            if with_answer:
                register.answered.add(lesson)

    def ask_again(self, _: Visitor, /, lesson: str) -> None:
        """Hide a revealed tally, and count anew. The first vote is kept, to compare with."""
        with self._room.changing() as register:
            if lesson in register.revealed:
                register.first_votes.setdefault(lesson, register.tally(lesson))
                register.revealed.remove(lesson)
                register.answered.discard(lesson)
                for student in register.students.values():
                    student.predictions.pop(lesson, None)

    def choose_breed(self, _: Visitor, /, value: str) -> None:
        if value not in BREEDS:
            raise DietError(f"The challenge's breeds are {', '.join(BREEDS)}.")
        with self._room.changing() as register:
            if register.entries:
                raise DietError(f"The board has entries for “{register.breed}”, so it stays.")
            register.breed = value

    def choose_methods(self, _: Visitor, /, value: Literal["any", "diet"]) -> None:
        with self._room.changing() as register:
            if value == "diet" and any(e.settings["method"] != value for _, e in register.entries):
                raise DietError("The board has entries with other methods. Remove those first.")
            register.is_diet_only = value == "diet"

    def strike(
        self, _: Visitor, /, student: int, what: Literal["nickname", "entry", "query"]
    ) -> None:
        """Take something that a student typed off the projector."""
        with self._room.changing() as register:
            for author in (one for one in register.students.values() if one.number == student):
                if what == "nickname":
                    author.nickname, author.may_have_nickname = "", False
                elif what == "entry":
                    author.entry = None
                elif author.entry:
                    for broken in author.entry.breaks:
                        broken.query = ""

    def download_class(self, _: Visitor, /, table: Literal["tallies", "board"]) -> Download:
        to_csv = tallies_csv if table == "tallies" else board_csv
        return Download(f"diet-{table}.csv", to_csv(self._room.register))

    def end_class(self, _: Visitor, /) -> None:
        self._room.end()


def needing_key(room: Room, action: PageAction) -> PageAction:
    """Return the action, refused to everyone but the instructor."""

    @wraps(action)
    def with_key(visitor: Visitor, /, **arguments: Any) -> Any:
        if not room.is_instructor(visitor):
            raise DietError("Only the instructor can do that.")
        return action(visitor, **arguments)

    return with_key


def _checked_nickname(typed: str) -> str:
    nickname = " ".join(unicodedata.normalize("NFC", typed).split())
    if len(nickname) > NICKNAME_CHARACTERS or _NOT_PLAIN.search(nickname):
        raise DietError(f"A nickname is plain text of up to {NICKNAME_CHARACTERS} characters.")
    seen = _as_seen(nickname)
    if nickname and not regex.search(r"[\p{L}\p{N}\p{P}\p{S}]", seen):
        raise DietError("A nickname needs a character that can be seen.")
    if _NUMBERED.fullmatch(regex.sub(r"[^\p{L}\p{N}]", "", seen)):
        raise DietError("“Student” with a number is for those without a nickname. Choose another.")
    return nickname


def _as_seen(name: str) -> str:
    """Return a form that is the same for names that differ only in case, font or what is unseen."""
    return " ".join(unicodedata.normalize("NFKD", _INVISIBLE.sub("", name)).casefold().split())
