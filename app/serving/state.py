"""The state that a page polls for. Every answer is complete, so a page cannot miss an update.

Of a job it holds a status line and a board. A board is the area of a tab that shows a job's result,
as a list of cards (figures and tables).
"""

import json
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from diet_core.course.lessons import FIRST_LESSON
from diet_core.figures.cards import button
from diet_core.utils.progress import Progress

from .jobs import Job
from .lab import Lab, Visitor

Json = dict[str, Any]


class Place(BaseModel):
    """The tab and the lesson that a visitor has open."""

    tab: str = "unlearn"
    lesson: str = FIRST_LESSON


@dataclass(frozen=True)
class Part:
    """A large value in the state, such as figures. It is sent only to a page that lacks it."""

    version: str  # changes whenever the value does
    build: Callable[[], Any]


def encode_state(state: Json, held_versions: Set[str]) -> str:
    """Return the state as JSON, leaving out the values of the parts that the page already has."""

    def encode(part: Part) -> Json:
        return {"part": part.version} | (
            {} if part.version in held_versions else {"value": part.build()}
        )

    return json.dumps(state, default=encode, allow_nan=False, separators=(",", ":"))


def status(text: str = "", state: str = "idle", progress: float | None = None) -> Json:
    return {"state": state, "text": text, "progress": progress}


def job_status(lab: Lab, job: Job) -> Json:
    """Return a job's status line, with its place in the queue or its progress."""
    state, progress = job.state, job.progress
    if state == "done":
        return status(state=state)
    if state == "failed":
        return status(job.error, state)
    if state == "cancelled":
        return status(f"Stopped. {job.remark}".strip(), state)
    if state == "waiting":
        ahead = lab.scheduler.ahead_of(job)
        loading = lab.warm_up.progress.phase if lab.warm_up.is_stepping else "Waiting"
        progress = Progress(f"Waiting: number {ahead} in the queue" if ahead else loading)
    text, run = str(progress), job.run
    if run and job.has_two_epochs and run.metadata.pending and progress.phase != "Training":
        text = f"Measuring what was trained. {text}"
    text = f"Stopping. {text}" if job.stop_requested else text
    return status(text, state, progress.done / progress.total if progress.total else None)


def board_state(visitor: Visitor, kind: str, about: str | None = None) -> Json:
    """Return the board of the job that `Session.latest` finds, with its status and buttons.

    The job's result holds `cards`, `thumbnails` and a `message`. Its `files` map a button's label
    to a function that returns the file.
    """
    job = visitor.session.latest(kind, about)
    state: Json = {"status": status(), **visitor.session.refusal(kind)}
    if job is None:
        return state
    # Read the result last, so that it is at least as new as the status and the edition.
    line, edition, result = job_status(visitor.lab, job), job.edition, dict(job.result or {})
    files = result.pop("files", {})
    if line["state"] == "done":
        line["text"] = result.get("message", "")
    state |= {"status": line, "board": Part(f"{job.id} {edition}", lambda: result)}
    if line["state"] in ("waiting", "running"):
        return state | {"stop": button("Stop", "stop", kind=kind), "isOutdated": not edition}
    buttons = (button(label, "save", kind=kind, about=job.about, label=label) for label in files)
    return state | {"buttons": list(buttons)}


def session_state(visitor: Visitor) -> Json:
    """Return the state that all tabs share. Polls renew a session only while a job is active."""
    session = visitor.session
    for job in session.active_jobs:
        session.keep_alive()
        job.renew()
    return {
        "session": session.token,
        "hasWork": bool(session.runs or session.uploads or session.active_jobs),
        "upload": session.newest_upload.id,
        "pause": _seconds_to_wait(visitor),
    }


def _seconds_to_wait(visitor: Visitor) -> float:
    """Return the time until the page's next poll. An idle one polls only to notice a restart."""
    session = visitor.session
    if session.awaits_second_epoch:
        return 0
    if positions := [visitor.lab.scheduler.ahead_of(job) for job in session.active_jobs]:
        return 0.3 if min(positions) <= 1 else 1
    return 1 if visitor.lab.is_getting_ready or any(run.pending_map for run in visitor.runs) else 5
