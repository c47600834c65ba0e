"""What the page's scripts ask the server. They poll, so a lost connection loses nothing."""

import base64
import re
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

from diet_core.data.passing import PassingMemory
from diet_core.errors import DietError
from diet_core.evaluation.latent_map import finish_map, start_map
from diet_core.evaluation.verdict import counted
from diet_core.runs.edit_files import write_edit
from diet_core.runs.record import Progress, Run
from diet_core.runs.storage import save_run
from diet_core.viewer.comparison import side_cards
from diet_core.viewer.report import report_html
from diet_core.viewer.view import map_card, pictures_of, view_of

from .jobs import Job
from .lab import GONE, Lab
from .visitors import KeptRun

Json = dict[str, Any]

_UNDISTURBED_SECONDS = 2

# With its run, which keeps the key from being reused.
_shared_views = PassingMemory[tuple[Run, Json]](4, lambda _: 1)
_drawing = threading.Lock()


class Feed:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.job_calls = (self.poll, self.stop)

    def poll(self, asked: Json) -> Json:
        """A job's state, with its run if that has changed since the version `seen`."""
        job = self._job(asked)
        # The state first: the worker sets it last, so the rest is at least as new.
        state, run, result = job.state, job.run, job.result
        answer = {"state": state, **self.status(job, state)}
        # Drawing would slow a quick run down, and its end is only a moment away.
        if run and run.steps and (run.outcome or job.seconds_training > _UNDISTURBED_SECONDS):
            version = len(run.steps) + (run.outcome is not None)
            if version != asked.get("seen"):
                is_shared = isinstance(result, KeptRun) and result.is_cached
                answer |= {"version": version, "view": _view(run, is_shared)}
            if not asked.get("seen"):
                answer["pictures"] = pictures_of(run.scene.pictures)
        if isinstance(result, KeptRun):
            return answer | {"run": result.id, "status": f"{_ending(result)} {job.remark}".strip()}
        return answer | {"board": result}

    def stop(self, asked: Json) -> Json:
        self._job(asked).stop()
        return {}

    def open_run(self, asked: Json) -> Json:
        kept = self.lab.kept(asked.get("run"))
        view = _view(kept.run, is_shared=kept is self.lab.recording)
        return {"view": view, "pictures": pictures_of(kept.run.scene.pictures)}

    def open_side(self, asked: Json) -> Json:
        run = self.lab.kept(asked.get("run")).run
        return {"cards": side_cards(run), "pictures": pictures_of(run.scene.pictures)}

    def readiness(self, _: Json) -> Json:
        job = self.lab.warm_up
        if job.state == "running" or self.lab.start_up.is_stepping:
            return {"state": "running", "status": f"Getting ready. {job.progress}"}
        if missing := self.lab.missing_model:
            return {"state": "failed", "status": f"{missing} The Learn tab works without it."}
        return {"state": "done", "status": ""}

    def latent_map(self, asked: Json) -> Json:
        kept = self.lab.kept(asked.get("run"))
        if kept.run.latent_map is None:
            mapping = kept.mapping = kept.mapping or start_map(kept.run)
            if not mapping.done():
                return {"state": "running"}
            kept.mapping = None
            kept.run = finish_map(kept.run, mapping)
        return {"state": "done", "card": map_card(kept.run)}

    def download(self, asked: Json) -> Json:
        """The file travels in the answer, so that no copy lies where others could fetch it."""
        run, kind = self.lab.kept(asked.get("run")).run, asked.get("kind")
        stem = "diet-" + (re.sub(r"\W+", "-", run.scene.names[0]).strip("-")[:40] or "concept")
        if kind == "report":
            name, content = f"{stem}.html", report_html(run).encode()
        elif kind == "adapter":
            name, content = f"{stem}-adapter.zip", _zipped(run, whole=False)
        else:
            name, content = f"{stem}.zip", _zipped(run, whole=True)
        return {"name": name, "content": base64.b64encode(content).decode()}

    def _job(self, asked: Json) -> Job:
        job = self.lab.visitors.job(asked.get("job"))
        if job is None:
            raise DietError(GONE)
        return job

    def status(self, job: Job, state: str) -> Json:
        if state == "failed":
            return {"status": job.error}
        if state == "cancelled":
            return {"status": f"Stopped. {job.remark}".strip()}
        progress, ahead = job.progress, 0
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
    """A run that a whole room may ask for at once is drawn only once."""
    if not is_shared:
        return view_of(run)
    with _drawing:
        if (drawn := _shared_views.get(id(run))) is None:
            _shared_views.put(id(run), drawn := (run, view_of(run)))
    return drawn[1]


def _ending(kept: KeptRun) -> str:
    run, outcome = kept.run, kept.run.result
    seconds = run.scene.encode_seconds + outcome.train_seconds + outcome.evaluate_seconds
    word = "Stopped" if outcome.ending == "stopped" else "Finished"
    source = "from the cache of identical runs, first " * kept.is_cached
    return f"{word}: {counted(run.steps[-1].epoch, 'epoch')}, {source}computed in {seconds:.1f} s."


def _zipped(run: Run, whole: bool) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        folder.mkdir()
        if whole:
            save_run(run, folder)
        else:
            write_edit(run.result.edit, run.settings.model, folder)
        return Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()
