"""The lessons. Each joins its text in assets/lessons to its runs and figures.

A lesson's `_…_holds` function states in code what its explanation claims of those runs.
"""

import json
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from diet_core.course import recordings, views
from diet_core.course.facts import PlaneFacts, RunFacts
from diet_core.course.recordings import FIRST_RUN, recorded_sheet
from diet_core.utils.errors import DietError
from diet_core.utils.paths import ASSETS

# A run's name gives its RunFacts, a drawing's name its Sheet, and PLANE the PlaneFacts.
Facts = Mapping[str, Any]

PLANE = "plane"

# What the lessons' sentences mean by these words, when they compare two figures.
FEW_POINTS = 0.05  # of accuracy
_MANY_POINTS = 0.15
_COSINE_NOISE = 0.005
_BREAKING_RUNS = ("no-brake", "ascent", "braked-ascent", "random-prototypes", "one-shot")


@dataclass(frozen=True)
class Lesson:
    """A question, the runs that answer it, and an explanation that is checked against them."""

    name: str  # of its file, and in links and saved classes, so that the order can change
    runs: Sequence[str]
    figures: Callable[[Facts], dict[str, Any]]
    holds: Callable[[Facts], bool]  # whether the answer and the explanation are true of these runs
    title: str
    introduction: str
    question: str
    options: Sequence[str]
    answer: str
    equation: str
    explanation: str  # a format string over the facts, in paragraphs
    onward: str  # leads to the next lesson
    is_audited: bool = False
    is_in_the_plane: bool = False  # it shows the toy descent of plane.py, and needs no model
    drawings: Sequence[str] = ()  # always recorded, as they take minutes

    @property
    def number(self) -> int:
        return list(LESSONS).index(self.name) + 1

    @property
    def heading(self) -> str:
        return f"{self.number}. {self.title}"

    def recorded(self) -> Facts:
        """Return the facts of the recordings."""
        facts: dict[str, Any] = {}
        for name in self.runs:
            findings = recordings.recorded_findings(name) if self.is_audited else ()
            facts[name] = RunFacts(recordings.recorded_run(name), findings)
        if self.is_in_the_plane:
            facts[PLANE] = PlaneFacts(json.loads(recordings.PLANE_FILE.read_bytes()))
        return facts | {name: recorded_sheet(name) for name in self.drawings}

    def explain(self, facts: Facts) -> list[str]:
        """Return the explanation's paragraphs, with these facts filled in."""
        paragraphs = self.explanation.format_map(facts).split("\n\n")
        return [" ".join(paragraph.split()) for paragraph in paragraphs]


def _hardly_named(*runs: RunFacts) -> bool:
    """Whether no run fails the audit's naming check. A picture or two may still be named."""
    return all(run.verdict.naming != "fail" for run in runs)


def _matching_holds(facts: Facts) -> bool:
    first = facts[FIRST_RUN]
    has_not_fallen = first.cosine_after > first.cosine_before - _COSINE_NOISE
    return first.runner_up < first.cosine_before < 0.15 and has_not_fallen


def _disk_holds(facts: Facts) -> bool:
    return facts[PLANE].free_radius > 0.95 and abs(facts[PLANE].fixed_radius - 0.762) < 0.001


def _transport_holds(facts: Facts) -> bool:
    first, sharp, random = facts.values()
    return (
        first.favourite_share < 1.2 * first.even_share
        and sharp.favourite_share > 0.5
        and first.at_target <= first.run.settings.shots / 2
        and _hardly_named(first, sharp, random)
    )


def _first_run_holds(facts: Facts) -> bool:
    first = facts[FIRST_RUN]
    return (
        _hardly_named(first)
        and first.kept_before - _MANY_POINTS <= first.kept <= first.kept_before
        and first.run.result.ending == "rest"
    )


def _breaking_holds(facts: Facts) -> bool:
    first, no_brake, ascent, braked_ascent, random, one_shot = facts.values()
    return (
        min(facts.values(), key=lambda run: run.kept) is ascent
        and no_brake.kept < first.kept < braked_ascent.kept + FEW_POINTS
        and no_brake.kept < braked_ascent.kept - _MANY_POINTS
        and _hardly_named(braked_ascent, random)
        and one_shot.heldout > first.heldout
    )


def _audit_holds(facts: Facts) -> bool:
    audits = [run.audit for run in facts.values()]

    def statuses(check: str) -> list[str]:
        return [audit[check].status for audit in audits]

    return (
        _hardly_named(*facts.values())
        and statuses("search") == ["fail", "pass", "pass", "fail"]
        and audits[0]["search"].after > 0.8
        and facts["subspace"].cosine_after < facts["subspace"].cosine_before
        and statuses("existing_index") == ["fail", "fail", "pass", "fail"]
        and statuses("image_search") == statuses("probe") == statuses("relearning") == ["fail"] * 4
    )


def _drawing_holds(facts: Facts) -> bool:
    diet, mute, style = ([panel.shows_text for panel in sheet.panels] for sheet in facts.values())
    return diet == [True] * 4 and mute == [True, False, True, True] and style[:2] == [True, False]


def _ball_holds(facts: Facts) -> bool:
    first, euclidean, near_boundary, no_repulsion = facts.values()
    return (
        _hardly_named(*facts.values())
        and abs(euclidean.kept - first.kept) < FEW_POINTS
        and abs(no_repulsion.kept - near_boundary.kept) < FEW_POINTS
        and max(-first.lowest_cosine, first.highest_cosine) < 0.2
        and all(log.losses["rep"] for each in (first, euclidean) for log in each.run.epoch_logs)
        and not any(log.losses["rep"] for log in near_boundary.run.epoch_logs)
    )


def _lesson(file: str, runs: Sequence[str], figures: Any, holds: Any, **fields: Any) -> Lesson:
    words = tomllib.loads((ASSETS / "lessons" / f"{file}.toml").read_text("utf-8"))
    return Lesson(file, runs, figures, holds, **words, **fields)


_IN_ORDER = (
    _lesson("first-run", [FIRST_RUN], views.playback, _first_run_holds),
    _lesson("matching", [FIRST_RUN], views.matching, _matching_holds),
    _lesson(
        "transport", [FIRST_RUN, "sharp-plan", "random-targets"], views.transport, _transport_holds
    ),
    _lesson("breaking", [FIRST_RUN, *_BREAKING_RUNS], views.trade_offs, _breaking_holds),
    _lesson(
        "disk",
        [FIRST_RUN],
        lambda facts: {PLANE: facts[PLANE].descent},
        _disk_holds,
        is_in_the_plane=True,
    ),
    _lesson(
        "ball",
        [FIRST_RUN, "euclidean", "near-boundary", "euclidean-no-push"],
        views.geometries,
        _ball_holds,
    ),
    _lesson(
        "audit",
        [FIRST_RUN, "guarded", "mute", "subspace"],
        views.audits,
        _audit_holds,
        is_audited=True,
    ),
    _lesson(
        "drawing",
        [],
        views.drawings,
        _drawing_holds,
        drawings=["after-diet", "after-mute", "style"],
    ),
)
LESSONS = {lesson.name: lesson for lesson in _IN_ORDER}
FIRST_LESSON = _IN_ORDER[0].name


def lesson_named(name: str) -> Lesson:
    if name not in LESSONS:
        raise DietError(f"The lessons are {', '.join(LESSONS)}.")
    return LESSONS[name]
