"""What the page's scripts ask the server. They poll, so a lost connection loses nothing."""

import base64
import re
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

from diet_core.api import save_run
from diet_core.errors import DietError
from diet_core.evaluation.latent_map import finish_map, start_map
from diet_core.evaluation.verdict import pluralize
from diet_core.io.edit_files import write_edit
from diet_core.progress import Progress
from diet_core.records.run import Run
from diet_core.reporting.viewer.comparison import side_cards
from diet_core.reporting.viewer.report import report_html
from diet_core.reporting.viewer.view import map_card, run_view, thumbnails

from .jobs import Job
from .lab import GONE, Lab
from .sessions import StoredRun
from .ttl_cache import TtlCache

Json = dict[str, Any]

_UNDISTURBED_SECONDS = 2

# With its run, which keeps the key from being reused.
_shared_views = TtlCache[tuple[Run, Json]](4, lambda _: 1)
_drawing = threading.Lock()


class BrowserApi:
    """The functions that the page's scripts call. Each takes and returns JSON."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.job_calls = (self.poll, self.stop)

    def poll(self, request: Json) -> Json:
        """Return a job's state, with its run if that has changed since the version `seen`."""
        job = self._job(request)
        # The state first: the worker sets it last, so the rest is at least as new.
        state = job.state
        run = job.run
        result = job.result
        answer = {"state": state, **self.status(job, state)}
        # Drawing would slow a quick run down, and its end is only a moment away.
        if (
            run
            and run.epoch_logs
            and (run.is_finished or job.seconds_training > _UNDISTURBED_SECONDS)
        ):
            version = len(run.epoch_logs) + int(run.is_finished)
            if version != request.get("seen"):
                is_shared = isinstance(result, StoredRun) and result.is_cached
                answer |= {"version": version, "view": _view(run, is_shared)}
            if not request.get("seen"):
                answer["thumbnails"] = thumbnails(run.metadata.images)
        if isinstance(result, StoredRun):
            return answer | {"run": result.id, "status": f"{_ending(result)} {job.remark}".strip()}
        return answer | {"board": result}

    def stop(self, request: Json) -> Json:
        self._job(request).stop()
        return {}

    def open_run(self, request: Json) -> Json:
        """Return a stored run's view."""
        stored = self.lab.stored_run(request.get("run"))
        view = _view(stored.run, is_shared=stored is self.lab.recording)
        return {"view": view, "thumbnails": thumbnails(stored.run.metadata.images)}

    def open_side(self, request: Json) -> Json:
        """Return a stored run's cards for the Compare tab."""
        run = self.lab.stored_run(request.get("run")).run
        return {"cards": side_cards(run), "thumbnails": thumbnails(run.metadata.images)}

    def readiness(self, _: Json) -> Json:
        """Return how far the server has come with loading its model."""
        job = self.lab.warm_up
        if job.state == "running" or self.lab.start_up.is_stepping:
            return {"state": "running", "status": f"Getting ready. {job.progress}"}
        if missing := self.lab.missing_model:
            return {"state": "failed", "status": f"{missing} The Learn tab works without it."}
        return {"state": "done", "status": ""}

    def latent_map(self, request: Json) -> Json:
        """Start a run's UMAP, or return it once it is done."""
        stored = self.lab.stored_run(request.get("run"))
        if stored.run.latent_map is None:
            mapping = stored.mapping = stored.mapping or start_map(stored.run)
            if not mapping.done():
                return {"state": "running"}
            stored.mapping = None
            stored.run = finish_map(stored.run, mapping)
        return {"state": "done", "card": map_card(stored.run)}

    def download(self, request: Json) -> Json:
        """Return a file in the answer itself, so that no copy lies where others could fetch it."""
        run = self.lab.stored_run(request.get("run")).run
        kind = request.get("kind")
        stem = "diet-" + (
            re.sub(r"\W+", "-", run.metadata.class_names[0]).strip("-")[:40] or "concept"
        )
        if kind == "report":
            name = f"{stem}.html"
            content = report_html(run).encode()
        elif kind == "adapter":
            name = f"{stem}-adapter.zip"
            content = _zipped(run, whole=False)
        else:
            name = f"{stem}.zip"
            content = _zipped(run, whole=True)
        return {"name": name, "content": base64.b64encode(content).decode()}

    def _job(self, request: Json) -> Job:
        job = self.lab.sessions.job(request.get("job"))
        if job is None:
            raise DietError(GONE)
        return job

    def status(self, job: Job, state: str) -> Json:
        """Return the status line of a job in this state."""
        if state == "failed":
            return {"status": job.error}
        if state == "cancelled":
            return {"status": f"Stopped. {job.remark}".strip()}
        progress = job.progress
        ahead = 0
        if state == "waiting":
            ahead = self.lab.scheduler.ahead_of(job)
            loading = self.lab.warm_up.progress.phase if self.lab.warm_up.is_stepping else "Waiting"
            progress = Progress(f"Waiting: number {ahead} in the queue" if ahead else loading)
        return {
            "status": "Stopping…" if job.stop_requested else str(progress),
            "ahead": ahead,
            "progress": progress.done / progress.total if progress.total else None,
        }


def _view(run: Run, is_shared: bool) -> Json:
    """Return a run's view. One that a whole room may ask for at once is drawn only once."""
    if not is_shared:
        return run_view(run)
    with _drawing:
        if (drawn := _shared_views.get(id(run))) is None:
            _shared_views.put(id(run), drawn := (run, run_view(run)))
    return drawn[1]


def _ending(stored: StoredRun) -> str:
    run = stored.run
    result = stored.run.result
    seconds = run.metadata.encode_seconds + result.train_seconds + result.evaluate_seconds
    word = "Stopped" if result.ending == "stopped" else "Finished"
    source = "from the cache of identical runs, first " if stored.is_cached else ""
    epochs = pluralize(run.epoch_logs[-1].epoch, "epoch")
    return f"{word}: {epochs}, {source}computed in {seconds:.1f} s."


def _zipped(run: Run, whole: bool) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        folder.mkdir()
        if whole:
            save_run(run, folder)
        else:
            write_edit(run.result.edit, run.settings.model, folder)
        return Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()
