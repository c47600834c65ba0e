"""What a job's status line says."""

from typing import Any

from diet_core.evaluation.verdict import pluralize
from diet_core.progress import Progress

from .jobs import Job
from .lab import Lab
from .sessions import StoredRun


def job_status(lab: Lab, job: Job, state: str) -> dict[str, Any]:
    """Return the status line of a job in this state, with its place and progress."""
    if state == "failed":
        return {"status": job.error}
    if state == "cancelled":
        ending = "Stopped before it was measured, so it is not kept." if job.preview else "Stopped."
        return {"status": f"{ending} {job.remark}".strip()}
    progress = job.progress
    ahead = 0
    if state == "waiting":
        ahead = lab.scheduler.ahead_of(job)
        loading = lab.warm_up.progress.phase if lab.warm_up.is_stepping else "Waiting"
        progress = Progress(f"Waiting: number {ahead} in the queue" if ahead else loading)
    status = str(progress)
    if job.preview and (job.run or progress.phase != "Training"):
        status = f"Measuring on the test pictures. {'' if job.run else status}".strip()
    return {
        "status": "Stopping…" if job.stop_requested else status,
        "ahead": ahead,
        "progress": progress.done / progress.total if progress.total else None,
    }


def run_status(stored: StoredRun) -> str:
    """Return how a stored run ended. Only one that the visitor made is "Finished"."""
    run = stored.run
    seconds = run.metadata.encode_seconds + run.result.train_seconds + run.result.evaluate_seconds
    word = "Stopped" if run.result.ending == "stopped" else "Finished"
    if stored.is_loaded:
        word = "Loaded from your file"
    source = "from the cache of identical runs, first " if stored.is_cached else ""
    epochs = pluralize(run.epoch_logs[-1].epoch, "epoch")
    return f"{word}: {epochs}, {source}computed in {seconds:.1f} s."
