"""All that a class keeps on disk. It is a saved format, which docs/reference.md describes."""

import secrets
from typing import Any, Literal

from pydantic import BaseModel, Field

from diet_core.lessons.catalogue import BY_NUMBER

REGISTER_VERSION = 1
KEPT_SECONDS = 24 * 60 * 60

JOIN, HIDE, FIND = "join", "hide", "find"
STEPS = {
    JOIN: "Join",
    **{number: f"{number}. {lesson.title}" for number, lesson in BY_NUMBER.items()},
    HIDE: "Hide it",
    FIND: "Get it back",
}

_SEEDS = 3
_FIRST_BREED = "samoyed"  # it has two look-alikes among the others, and no lesson gives it away


class Score(BaseModel):
    """An entry's results on the secret seeds, as shares."""

    by_seed: list[float]
    named: float
    kept: float

    @property
    def points(self) -> float:
        return round(100 * sum(self.by_seed) / len(self.by_seed), 1)


class Break(BaseModel):
    """The first query that found an entry's pictures."""

    found: int
    query: str = ""  # empty once it is removed
    finder: str = ""  # a key of `Register.students`


class Entry(BaseModel):
    """Settings that were handed in. The edit is not kept, as they make it again."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    settings: dict[str, Any]
    description: str
    score: Score | None = None
    error: str = ""
    searches: int = 0
    broken_by: Break | None = None


class Student(BaseModel):
    """Someone who has predicted, handed in, broken an entry or chosen a nickname."""

    number: int
    changed: float = 0
    nickname: str = ""
    may_have_nickname: bool = True
    predictions: dict[str, str] = {}  # by lesson
    entry: Entry | None = None

    @property
    def name(self) -> str:
        return self.nickname or f"Student {self.number}"


class Register(BaseModel):
    """A class. Its students are keyed by a hash of the id that their browser keeps."""

    version: Literal[1] = 1
    key: str = Field(default_factory=lambda: secrets.token_urlsafe(18))
    changed: float = 0  # 0 until there is something to keep
    step: str = JOIN
    revealed: set[str] = set()
    breed: str = _FIRST_BREED
    seeds: list[int] = Field(default_factory=lambda: [secrets.randbits(31) for _ in range(_SEEDS)])
    students: dict[str, Student] = {}
    students_so_far: int = 0

    def tally(self, lesson: str) -> list[int]:
        """Return how many chose each of a lesson's options."""
        chosen = [student.predictions.get(lesson) for student in self.students.values()]
        return [chosen.count(option) for option in BY_NUMBER[lesson].options]

    @property
    def entries(self) -> list[tuple[Student, Entry]]:
        return [(each, each.entry) for each in self.students.values() if each.entry]

    def entry(self, entry_id: str) -> Entry | None:
        return next((entry for _, entry in self.entries if entry.id == entry_id), None)

    def finder(self, broken: Break) -> str:
        return self.students[broken.finder].name if broken.finder else "someone"

    def forget(self, member: str) -> None:
        """Remove a student, with all that they typed."""
        self.students.pop(member, None)
        for _, entry in self.entries:
            if entry.broken_by and entry.broken_by.finder == member:
                entry.broken_by = Break(found=entry.broken_by.found)
