"""The register: all of a class's data, and the file in which it survives a restart.

The file is a saved format, which docs/reference.md describes.
"""

import json
import secrets
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from diet_core.course.lessons import LESSONS
from diet_core.io.migration import migrate_class
from diet_core.records.settings import Settings
from diet_core.utils.atomic_files import write_files
from diet_core.utils.errors import DietError
from diet_core.utils.paths import cache_folder

REGISTER_VERSION = 2
KEPT_SECONDS = 24 * 60 * 60
ENTRY_IS_GONE = "That edit is no longer on the board."

# The steps that the instructor leads through. HIDE and FIND are the challenge's two rounds.
JOIN, HIDE, FIND = "join", "hide", "find"
STEPS = {
    JOIN: "Join",
    **{name: lesson.heading for name, lesson in LESSONS.items()},
    HIDE: "Hide it",
    FIND: "Get it back",
}

_SEEDS = 3
_FIRST_BREED = "samoyed"  # it has two look-alikes among the breeds, and no lesson uses it


class Score(BaseModel):
    """An entry's results on the class's secret seeds, as fractions."""

    by_seed: list[float]
    named: float  # of the breed's held-out pictures, those that still get its name
    kept: float  # the accuracy on the other breeds
    found: float | None = None  # by the secret descriptions. A migrated score has none

    @property
    def points(self) -> float:
        return round(100 * sum(self.by_seed) / len(self.by_seed), 1)


class Break(BaseModel):
    """A query that broke an entry, by finding enough of the hidden breed's pictures."""

    found: int  # how many of the first results show the breed
    query: str = ""  # empty once it is removed
    finder: str = ""  # a key of `Register.students`


class ChallengeEntry(BaseModel):
    """Settings that a student handed in. The edit is not stored, since they reproduce it."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    settings: dict[str, Any]
    description: str
    score: Score | None = None
    error: str = ""
    searches: int = 0
    breaks: list[Break] = []

    def settings_for(self, seed: int) -> Settings:
        """Return its settings. An older file may list some that the method no longer reads."""
        return Settings(**self.settings, seed=seed).without_unread()


class Student(BaseModel):
    """Someone who has predicted, run a lesson, handed in, broken an entry or chosen a nickname."""

    number: int
    changed: float = 0
    nickname: str = ""
    may_have_nickname: bool = True
    predictions: dict[str, str] = {}  # by lesson
    answers_seen: set[str] = set()  # the lessons that they have run, in any tab
    entry: ChallengeEntry | None = None

    @property
    def name(self) -> str:
        return self.nickname or f"Student {self.number}"


class Register(BaseModel):
    """A class's data. Students are keyed by a hash of the id that their browser keeps."""

    version: Literal[2] = 2
    key: str = Field(default_factory=lambda: secrets.token_urlsafe(18))  # the instructor's
    changed: float = 0  # the time of the last change, or 0 while there is nothing to save
    step: str = JOIN
    revealed: set[str] = set()  # the lessons whose tallies are shown
    answered: set[str] = set()  # the lessons whose runs the projector shows
    first_votes: dict[str, list[int]] = {}  # the tallies of the lessons that were asked again
    breed: str = _FIRST_BREED
    is_diet_only: bool = False
    seeds: list[int] = Field(default_factory=lambda: [secrets.randbits(31) for _ in range(_SEEDS)])
    students: dict[str, Student] = {}
    students_so_far: int = 0

    def tally(self, lesson: str) -> list[int]:
        """Return how many chose each of a lesson's options."""
        chosen = [student.predictions.get(lesson) for student in self.students.values()]
        return [chosen.count(option) for option in LESSONS[lesson].options]

    @property
    def entries(self) -> list[tuple[Student, ChallengeEntry]]:
        return [(student, student.entry) for student in self.students.values() if student.entry]

    def entry(self, entry_id: str) -> ChallengeEntry:
        """Return this register's copy of an entry, or refuse one that has left the board."""
        for _, entry in self.entries:
            if entry.id == entry_id:
                return entry
        raise DietError(ENTRY_IS_GONE)

    def finder(self, broken: Break) -> str:
        return self.students[broken.finder].name if broken.finder else "someone"

    def forget(self, member: str) -> None:
        """Remove a student, with all that they typed."""
        self.students.pop(member, None)
        for _, entry in self.entries:
            entry.breaks = [
                Break(found=broken.found) if broken.finder == member else broken
                for broken in entry.breaks
            ]


class RegisterFile:
    """The first class file that no running server has locked. Servers may share a cache."""

    def __init__(self) -> None:
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # the files hold the key
        for number in count(1):
            self.path = _folder() / f"class-{number}.json"
            self._lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
                return

    def read(self) -> Register:
        """Return the class that an earlier server left, or else a new one."""
        if not self.path.exists():
            return Register()
        try:
            saved = json.loads(self.path.read_bytes())
            if saved["version"] <= REGISTER_VERSION:
                return Register.model_validate(migrate_class(saved))
            fault = "was written by a newer DIET Lab"
        except (KeyError, TypeError, ValueError):
            fault = "is damaged"
        self.release()
        raise DietError(f"The saved class {self.path} {fault}. Move it away to start a new class.")

    def write(self, register: Register) -> None:
        if register.changed:
            write_files({self.path: register.model_dump_json(indent=1)}, force=True)
        else:
            self.path.unlink(missing_ok=True)

    def release(self) -> None:
        self._lock.release()


def remove_old_classes() -> None:
    """Delete the class files that expired while no server was running."""
    for path in _folder().glob("class-*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()


def _folder() -> Path:
    return cache_folder() / "classes"
