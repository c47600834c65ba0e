"""The actions behind the buttons and dropdowns that the page's scripts draw."""

import shutil
from typing import Literal

from diet_core.figures.latent_map import start_map
from diet_core.models.loading import canonical_name
from diet_core.utils.errors import DietError

from ..serving.caches import PrivateFeatureCache
from ..serving.jobs import RUN, Job
from ..serving.lab import Visitor
from ..serving.routes import Download, PageAction
from ..serving.run_archive import MOST_RUN_BYTES, read_run_file, run_file
from ..serving.sessions import StoredRun
from ..serving.state import Json
from ..serving.trial import try_images, try_query
from ..serving.uploads import NamedPaths, Names, claim, image_files, new_session_folder
from .form import link_to_loaded


def _stop(visitor: Visitor, /, kind: str) -> None:
    if job := visitor.session.latest(kind):
        job.stop()


def _save(visitor: Visitor, /, kind: str, about: str, label: str) -> Download:
    job = visitor.session.latest(kind, about) if kind != RUN else None
    if not (job and job.result and label in job.result.get("files", {})):
        raise DietError("The server no longer has that file.")
    return job.result["files"][label]()


def _choose(
    visitor: Visitor, /, key: Literal["concept", "task", "left", "right", "address"], value: str
) -> None:
    visitor.session.choices[key] = value[:100]


def _show(visitor: Visitor, /, value: str) -> None:
    stored = visitor.stored_run(value)
    _clear_stage(visitor)
    visitor.put_on_show(stored)


def _open(visitor: Visitor, /, run: str) -> Json:
    _show(visitor, run)
    return {"fragment": "#tab=unlearn"}


def _remove(visitor: Visitor, /, run: str) -> None:
    if (stored := visitor.stored_run(run)).number:
        visitor.session.drop(stored)


def _download(visitor: Visitor, /, run: str, kind: Literal["run", "adapter", "report"]) -> Download:
    drawings = [sheet for (run_id, _), sheet in visitor.session.drawings.items() if run_id == run]
    return Download(*run_file(visitor.stored_run(run).run, kind, drawings))


def _map(visitor: Visitor, /, run: str) -> None:
    stored = visitor.stored_run(run)
    if stored.run.metadata.images and stored.run.latent_map is None:
        stored.map_error = ""
        stored.pending_map = stored.pending_map or start_map(stored.run)


def _search(visitor: Visitor, /, run: str, query: str, backwards: bool) -> None:
    stored = visitor.usable(visitor.stored_run(run))
    query = query.strip() or stored.run.metadata.concepts[0]
    work = try_query(stored.run, query, backwards, PrivateFeatureCache())
    visitor.submit(Job(lambda _: work, kind="search", about=run))


def _try_pictures(
    visitor: Visitor, /, purpose: Literal["trial"], batch: str, names: Names, run: str
) -> Json:
    def take(uploaded: NamedPaths) -> Json:
        stored = visitor.usable(visitor.stored_run(run))
        for earlier in visitor.session.folder.glob("trial-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        folder = new_session_folder(visitor.session, "trial-")
        files = image_files(uploaded, folder, visitor.hosting.upload_bytes)
        visitor.submit(Job(lambda _: try_images(stored.run, files), kind="trial", about=run))
        return {}

    return claim(visitor.session, purpose, batch, names, take)


def _load(
    visitor: Visitor, /, purpose: Literal["run"], batch: str, names: Names, model: str = ""
) -> Json:
    """Add a downloaded run to the visitor's own. `model` is the one that their form names."""
    hosting = visitor.hosting

    def take(uploaded: NamedPaths) -> Json:
        models = [*hosting.models, *([model] if model and not hosting.is_public else [])]
        allowed = dict.fromkeys(map(canonical_name, models))
        run = read_run_file(*uploaded[0], min(hosting.upload_bytes, MOST_RUN_BYTES), allowed)
        _clear_stage(visitor)
        visitor.keep(StoredRun(run, run.settings, link=link_to_loaded(run.metadata)))
        return {}

    return claim(visitor.session, purpose, batch, names, take)


def _clear_stage(visitor: Visitor) -> None:
    """Remove the last run's status and refusal, because another run is about to be shown."""
    job = visitor.session.latest(RUN)
    if job and job.is_active:
        raise DietError("Another run can be shown once this one has ended, or is stopped.")
    visitor.session.jobs.pop((RUN, ""), None)
    visitor.session.refusals.pop(RUN, None)


ACTIONS: dict[str, PageAction] = {
    "stop": _stop,
    "save": _save,
    "choose": _choose,
    "delete": Visitor.delete_work,
    "show": _show,
    "open": _open,
    "remove": _remove,
    "download": _download,
    "map": _map,
    "search": _search,
    "trial": _try_pictures,
    "run": _load,
}
