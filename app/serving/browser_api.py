"""What the page's scripts ask the server. They poll, so a lost connection loses nothing."""

import shutil
import threading
import time
from typing import Any

from diet_core.errors import DietError
from diet_core.evaluation.latent_map import finish_map, start_map
from diet_core.models.loading import canonical_name
from diet_core.records.run import Run
from diet_core.reporting.viewer.comparison import (
    ListedRun,
    TaskIdentity,
    comparison_cards,
    side_cards,
)
from diet_core.reporting.viewer.view import map_card, run_view, thumbnails

from .board_files import board_file
from .drawing_jobs import DRAWING, FORGETTING, drawing_answer, drawings_of
from .job_status import job_status, run_status
from .jobs import Job
from .lab import GONE, Lab
from .run_files import MOST_RUN_BYTES, read_run_file, run_file
from .sessions import Session, StoredRun
from .trial import try_images, try_query
from .ttl_cache import TtlCache
from .uploads import claim, claim_files, new_session_folder

Json = dict[str, Any]

_UNDISTURBED_SECONDS = 2
_HELD_SECONDS = 0.5
_GLANCE_SECONDS = 0.02

# With its run, which keeps the key from being reused.
_shared_views = TtlCache[tuple[Run, Json]](4, lambda _: 1)
_drawing = threading.Lock()


class BrowserApi:
    """The functions that the page's scripts call. Each takes and returns JSON."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.calls = (
            self.introduce,
            self.work,
            self.delete_work,
            self.poll,
            self.stop,
            self.readiness,
            self.open_run,
            self.open_side,
            self.comparison,
            self.remove_run,
            self.latent_map,
            self.try_pictures,
            self.try_search,
            self.download,
            self.load_run,
        )

    def introduce(self, request: Json) -> Json:
        """Note whose page this is, ahead of an event that only Gradio can send."""
        self.lab.sessions.of_page(str(request["page"]), str(request["visitor"]))
        return {}

    def work(self, request: Json) -> Json:
        """Return the visitor's runs and jobs, from which a page finds its place again."""
        session = self._session(request)
        runs = [*reversed(session.runs), self.lab.recording]
        jobs = list(session.jobs.values())
        return {
            "runs": [
                {
                    "id": each.id,
                    "label": f"{each.label}, {each.run.metadata.subject}",
                    "concepts": each.run.metadata.concepts,
                }
                for each in runs
            ],
            "jobs": [
                {"id": job.id, "kind": job.kind, "about": job.about, "state": job.state}
                for job in jobs
            ],
        }

    def delete_work(self, request: Json) -> Json:
        self.lab.delete(self._session(request))
        return {"state": "done"}

    def poll(self, request: Json) -> Json:
        """Return a job's state, with its run if that has changed since the version `seen`."""
        job = self._job(request)
        _wait_for_first_figures(job)
        # The state first: the worker sets it last, so the rest is at least as new.
        state = job.state
        result = job.result
        answer = {"state": state, **job_status(self.lab, job, state)}
        if job.kind in (DRAWING, FORGETTING):
            return answer | drawing_answer(job, state, request.get("seen"))
        if run := _run_to_show(job):
            version = f"{len(run.metadata.images)} {len(run.epoch_logs)} {run.is_finished}"
            seen = str(request.get("seen") or "")
            if version != seen:
                is_shared = isinstance(result, StoredRun) and result.is_cached
                answer |= {"version": version, "view": _view(run, is_shared)}
            if version.split()[:1] != seen.split()[:1]:
                answer["thumbnails"] = thumbnails(run.metadata.images)
        answer["asksAgainAtOnce"] = _is_awaited(job)
        if isinstance(result, StoredRun):
            status = f"{run_status(result)} {job.remark}".strip()
            return answer | {"run": result.id, "status": status}
        return answer | {"board": result}

    def stop(self, request: Json) -> Json:
        self._job(request).stop()
        return {}

    def readiness(self, _: Json) -> Json:
        """Return how far the server has come with loading its model."""
        job = self.lab.warm_up
        if job.state == "running" or self.lab.start_up.is_stepping:
            return {"state": "running", "status": f"Getting ready. {job.progress}"}
        if missing := self.lab.missing_model:
            return {"state": "failed", "status": f"{missing} The Learn tab works without it."}
        return {"state": "done", "status": ""}

    def open_run(self, request: Json) -> Json:
        """Return a stored run's view."""
        stored = self.lab.stored_run(request.get("run"))
        return {
            "view": _view(stored.run, is_shared=stored is self.lab.recording),
            "thumbnails": thumbnails(stored.run.metadata.images),
            "status": run_status(stored),
        }

    def open_side(self, request: Json) -> Json:
        """Return a stored run's cards for the Compare tab."""
        run = self.lab.stored_run(request.get("run")).run
        return {"cards": side_cards(run), "thumbnails": thumbnails(run.metadata.images)}

    def comparison(self, request: Json) -> Json:
        """Return the tasks that the visitor has results on, and the cards of the one asked for."""
        session = self._session(request)
        runs: dict[TaskIdentity, list[ListedRun]] = {task: [] for task in list(session.shot_curves)}
        for each in list(session.runs):
            listed = ListedRun(each.id, each.label, each.run)
            runs.setdefault(TaskIdentity.of(each.run.metadata), []).append(listed)
        answer: Json = {"tasks": [{"id": task.key, "label": task.title} for task in runs]}
        if task := next((task for task in runs if task.key == request.get("task")), None):
            answer["cards"] = list(comparison_cards(runs[task], session.shot_curves.get(task, {})))
            answer["runs"] = [{"id": each.id, "label": each.label} for each in runs[task]]
        return answer

    def remove_run(self, request: Json) -> Json:
        self._session(request).drop(self.lab.stored_run(request.get("run")))
        return {}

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

    def try_pictures(self, request: Json) -> Json:
        """Queue a comparison of both models' guesses on an upload."""
        session = self._session(request)
        for earlier in session.folder.glob("trial-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        folder = new_session_folder(session, "trial-")
        files = claim_files(request["upload"], folder, self.lab.hosting.upload_bytes)
        stored = self.lab.usable_run(request.get("run"))
        job = Job(lambda _: try_images(stored.run, files), kind="trial", about=stored.id)
        return {"job": self.lab.submit(session, job).id}

    def try_search(self, request: Json) -> Json:
        """Queue a search of a run's images, before and after."""
        stored = self.lab.usable_run(request.get("run"))
        work = try_query(stored.run, str(request.get("query")), bool(request.get("backwards")))
        job = Job(lambda _: work, kind="search", about=stored.id)
        return {"job": self.lab.submit(self._session(request), job).id}

    def download(self, request: Json) -> Json:
        """Return a file in the answer itself, so that no copy lies where others could fetch it."""
        stored = self.lab.stored_run(request.get("run"))
        drawings = drawings_of(self._session(request), stored.id)
        return board_file(*run_file(stored.run, str(request.get("kind")), drawings))

    def load_run(self, request: Json) -> Json:
        """Add a downloaded run to the visitor's own. `model` is the one that their form names."""
        session = self._session(request)
        hosting = self.lab.hosting
        models = list(hosting.models)
        if request.get("model") and not hosting.is_public:
            models.append(str(request["model"]))
        allowed = dict.fromkeys(map(canonical_name, models))
        folder = new_session_folder(session, "run-")
        try:
            (path, name), *_ = claim(request["upload"], folder)
            run = read_run_file(path, name, min(hosting.upload_bytes, MOST_RUN_BYTES), allowed)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return {"run": self.lab.sessions.store(session, StoredRun(run, is_loaded=True)).id}

    def _session(self, request: Json) -> Session:
        return self.lab.sessions.get(str(request["visitor"]))

    def _job(self, request: Json) -> Job:
        job = self.lab.sessions.job(request.get("job"))
        if job is None:
            raise DietError(GONE)
        return job


def _is_awaited(job: Job) -> bool:
    """Return whether a run has begun, and has no motion to show yet."""
    has_moved = job.preview and len(job.preview.epoch_logs) > 1
    return job.kind == "run" and job.state == "running" and not (has_moved or job.run)


def _wait_for_first_figures(job: Job) -> None:
    """Hold the answer, so that it brings a preview at once. Asking often would slow the work."""
    deadline = time.monotonic() + _HELD_SECONDS
    while _is_awaited(job) and time.monotonic() < deadline:
        time.sleep(_GLANCE_SECONDS)


def _run_to_show(job: Job) -> Run | None:
    """Return the finished run, or else the preview, or else a run that is slow to finish."""
    run = job.run
    if run and run.is_finished:
        return run
    # Drawing would slow a quick run down, and its end is only a moment away.
    run = job.preview or (run if job.seconds_training > _UNDISTURBED_SECONDS else None)
    return run if run and run.epoch_logs else None


def _view(run: Run, is_shared: bool) -> Json:
    """Return a run's view. One that a whole room may ask for at once is drawn only once."""
    if not is_shared:
        return run_view(run)
    with _drawing:
        if (drawn := _shared_views.get(id(run))) is None:
            _shared_views.put(id(run), drawn := (run, run_view(run)))
    return drawn[1]
