"""Turn a lesson into the JSON that the browser shows: its question, figures and explanation."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert

from diet_core.course.lessons import LESSONS, Facts, Lesson
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN, live_settings, recorded_run
from diet_core.course.views import task_board
from diet_core.data.dataset import BREEDS
from diet_core.io.link import Link, link_settings
from diet_core.records.model_names import DEFAULT_MODEL

LessonAnswer = dict[str, Any]

PLAYER_FOLDER = Path(__file__).parent / "static"  # the scripts that play a lesson

DISAGREES = (
    "On this machine the runs came out differently from those that the explanation was checked "
    "against. Where the two disagree, trust the figures."
)


def as_markup(text: str) -> str:
    """Return a lesson's text as HTML. $…$ and $$…$$ become MathML, which works offline."""

    def as_mathml(formula: re.Match[str]) -> str:
        return convert(formula[2], display="block" if formula[1] == "$$" else "inline")

    paragraphs = (re.sub(r"(?s)(\$\$?)(.+?)\1", as_mathml, part) for part in text.split("\n\n"))
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def lesson_texts(lesson: Lesson) -> dict[str, Any]:
    """Return the texts that are shown before the run. The introduction and equation are HTML."""
    return {
        "title": lesson.heading,
        "introduction": as_markup(lesson.introduction),
        "question": lesson.question,
        "options": lesson.options,
        "equation": as_markup(lesson.equation),
    }


def opening_board(lesson: Lesson) -> dict[str, Any]:
    """Return the figures that are shown before the run."""
    return {"isSandbox": True} if lesson.is_in_the_plane else task_board(recorded_run(FIRST_RUN))


def answer_from(lesson: Lesson, facts: Facts, source: str) -> LessonAnswer:
    """Return the figures and the explanation. `source` says where the facts come from."""
    links = {}
    if not lesson.is_in_the_plane:
        for name in lesson.runs:  # a link opens the run in the Unlearn tab
            settings = link_settings(live_settings(name), DEFAULT_MODEL)
            links[EXPERIMENTS[name].label] = str(Link(settings, BREEDS))
    following = list(LESSONS.values())[lesson.number :][:1]
    explanation = {
        "warning": "" if lesson.holds(facts) else DISAGREES,
        "paragraphs": lesson.explain(facts),
        "links": links,
        "onward": lesson.onward,
        "next": {f"Next: {after.heading}": f"#lesson={after.name}" for after in following},
    }
    return lesson.figures(facts) | {"explanation": explanation, "message": source}


@cache
def recorded_answer(name: str) -> LessonAnswer:
    lesson = LESSONS[name]
    return answer_from(lesson, lesson.recorded(), "Recording of a real run.")


def reply_to(lesson: Lesson, answer: LessonAnswer, guess: str | None) -> str:
    """Return the heading of an explanation, for a student who made this prediction."""
    if answer["explanation"]["warning"]:
        return usual_answer(lesson)
    if guess == lesson.answer:
        return f"Right: “{lesson.answer}”."
    return (f"You said “{guess}”. " if guess else "") + f"The answer: “{lesson.answer}”."


def usual_answer(lesson: Lesson) -> str:
    return f"The usual answer: “{lesson.answer}”."


def with_reply(
    lesson: Lesson, answer: LessonAnswer, guess: str | None, remark: str = ""
) -> LessonAnswer:
    """Return the answer with a heading that replies to the student's guess."""
    explanation = answer["explanation"] | {"answer": reply_to(lesson, answer, guess)}
    return answer | {"message": f"{answer['message']} {remark}".strip(), "explanation": explanation}
