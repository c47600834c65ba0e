"""What a page is told of a drawing: each frame, and at the end its files."""

from typing import Any

from diet_core.records.sheet import Frame, Sheet
from diet_core.reporting.drawing_files import npy_bytes, png_bytes
from diet_core.reporting.figures.contact_sheet import sheet_image
from diet_core.reporting.viewer.drawing_view import sheet_card

from .board_files import board_file, run_download
from .jobs import Job
from .sessions import Session

DRAWING = "drawing"
FORGETTING = "forgetting"  # a job of this kind is about "<run id> <concept index>"


def drawing_answer(job: Job, state: str, seen: object) -> dict[str, Any]:
    """Return the frame if it is new, or the last board. A stopped drawing stays as it stands."""
    progress = job.progress
    sheet = job.result or (progress.sheet if isinstance(progress, Frame) else None)
    if sheet is None or state == "failed":
        return {}
    if state in ("done", "cancelled"):
        return {"board": _last_board(job, sheet, is_finished=state == "done")}
    version = str(sheet.steps_done)
    return {} if version == seen else {"version": version, "frame": [sheet_card(job.kind, sheet)]}


def drawings_of(session: Session, run_id: str) -> list[Sheet]:
    """Return the finished pictures of a run's forgetting that this visitor asked for."""
    return [
        job.result
        for job in list(session.jobs.values())
        if job.kind == FORGETTING and job.about.startswith(run_id) and job.state == "done"
    ]


def _last_board(job: Job, sheet: Sheet, is_finished: bool) -> dict[str, Any]:
    image = board_file("diet-drawing.png", png_bytes(sheet_image(sheet), sheet))
    files = {"Download the row (.png)": image}
    if job.kind == DRAWING:
        for panel in sheet.panels:
            name = "-".join(panel.label.split("(")[0].replace(":", "").lower().split())
            embedding = board_file(f"diet-{name}.npy", npy_bytes(panel.embedding))
            files[f"Embedding (.npy): {panel.label}"] = embedding
    elif is_finished:
        run_id, _, _ = job.about.partition(" ")
        files["Download the report with it (.html)"] = run_download(run_id, "report")
    stopped = f"Stopped at step {sheet.steps_done} of {sheet.steps}. {job.remark}".strip()
    message = f"Drawn in {job.seconds:.0f} s." if is_finished else stopped
    return {"cards": [sheet_card(job.kind, sheet)], "files": files, "message": message}
