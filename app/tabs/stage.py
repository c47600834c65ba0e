"""The stage: the right side of the Unlearn tab, which shows a run. It has four phases:

recording  the visitor has no run on show       waiting  a run is under way, with nothing to draw
stored     a finished run is on show            live     a run is drawn as it trains
"""

import threading
from dataclasses import replace

from diet_core.figures.cards import button, select
from diet_core.figures.latent_map import finish_map
from diet_core.figures.run_view import map_card, run_view, thumbnails
from diet_core.io.link import Link, link_settings
from diet_core.records.run import Run
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize

from ..serving.caches import TtlCache
from ..serving.jobs import RUN
from ..serving.lab import Lab, Visitor
from ..serving.sessions import StoredRun
from ..serving.state import Json, Part, board_state, job_status, status
from .form import OWN

_DOWNLOADS = {"run": "Whole run (.zip)", "adapter": "Adapter (.zip)", "report": "Report (.html)"}
_DRAWING_MAP = "Drawing the latent map. The first one takes a minute, while UMAP compiles…"

# Keyed by id(run). Each entry holds its run, so that Python cannot reuse that id.
_shared_views = TtlCache[tuple[Run, Json]](4)
_drawing = threading.Lock()


def stage_state(visitor: Visitor) -> Json:
    """Return the run on show or under way, its status line, and all that belongs to it."""
    lab, session = visitor.lab, visitor.session
    job = session.latest(RUN)
    # Read the status first, since the scheduler may finish the job at any moment.
    line = job_status(lab, job) if job else status(state="done")
    edition, live = (job.edition, job.live_run) if job else (0, None)
    stored = visitor.on_show
    state: Json = {**session.refusal(RUN), "runs": run_choice(visitor)}
    is_active = line["state"] in ("waiting", "running")
    if is_active:
        state["stop"] = button("Stop", "stop", kind=RUN)
    if job and live:
        run = _shown(job.id, live, Part(f"{job.id} {edition}", lambda: _view(live)))
        run |= {"badge": "Under way", "isNew": True}
        return state | {"phase": "live", "status": line, "run": run}

    badge = f"Run {stored.number}" if stored.number else "Recording"
    if line["state"] == "done":
        line = _run_status(lab, stored)
    elif not is_active:
        line["text"] += f" There is no new run. Still on show: {badge.lower()}."
    is_shared = stored.is_cached or stored is lab.recording
    view = Part(stored.id, lambda: _shared_view(stored.run) if is_shared else _view(stored.run))
    run = _shown(stored.id, stored.run, view)
    return state | {
        "phase": "waiting" if is_active else "stored" if stored.number else "recording",
        "status": line,
        "run": run | {"badge": badge, "isNew": job is not None and job.id == stored.id},
        "link": _link(visitor, stored),
        "downloads": [
            button(label, "download", run=stored.id, kind=kind)
            for kind, label in _DOWNLOADS.items()
        ],
        "search": board_state(visitor, "search", stored.id),
        "trial": board_state(visitor, "trial", stored.id),
        "map": map_state(stored),
    }


def run_choice(visitor: Visitor) -> Json:
    labels = {stored.id: stored.label for stored in visitor.runs}
    return select("On show", labels, visitor.on_show.id, "show")


def run_and_concept(visitor: Visitor, may_be_all: bool) -> tuple[list[Json], int | None]:
    """Return the dropdowns for the run on show and its concept, and that concept (None: all)."""
    concepts = {str(n): name for n, name in enumerate(visitor.on_show.run.metadata.concepts)}
    if len(concepts) == 1:
        return [run_choice(visitor)], 0
    options = ({"all": "every concept"} if may_be_all else {}) | concepts
    chosen = visitor.session.choices.get("concept")
    chosen = chosen if chosen and chosen in options else next(iter(options))
    dropdown = select("Concept of the run", options, chosen, "choose", key="concept")
    return [run_choice(visitor), dropdown], None if chosen == "all" else int(chosen)


def map_state(stored: StoredRun) -> Json:
    """Return the board of a run's UMAP, which is slow, and so is drawn only on request."""
    state: Json = {"status": status(), "refusal": stored.map_error}
    if (pending := stored.pending_map) and not pending.done():
        return state | {"status": status(_DRAWING_MAP, "running")}
    if pending:
        try:
            stored.run = finish_map(stored.run, pending)
        except DietError as error:
            state["refusal"] = stored.map_error = str(error)
        stored.pending_map = None
    run = stored.run
    if run.latent_map is None:
        offer = button("Draw the latent map", "map", run=stored.id)
        return state | {"buttons": [offer] if run.metadata.images else []}

    def board() -> Json:
        return {"cards": [map_card(run)], "thumbnails": thumbnails(run.metadata.images)}

    return state | {"board": Part(f"{stored.id} map", board)}


def _shown(run_id: str, run: Run, view: Part) -> Json:
    images = run.metadata.images
    pictures = Part(f"{run_id} {len(images)} pictures", lambda: thumbnails(images))
    return {"id": run_id, "view": view, "thumbnails": pictures}


def _view(run: Run) -> Json:
    return run_view(replace(run, latent_map=None))  # the map has a board of its own


def _shared_view(run: Run) -> Json:
    """Return the view of a run that many visitors may ask for at once. It is built only once."""
    with _drawing:
        if (drawn := _shared_views.get(id(run))) is None:
            _shared_views.put(id(run), drawn := (run, _view(run)))
    return drawn[1]


def _run_status(lab: Lab, stored: StoredRun) -> Json:
    """Return how a stored run ended. Only one that the visitor made is "Finished"."""
    if stored is lab.recording:
        text = "Recording of a real run. Press Unlearn to make your own."
        if lab.is_getting_ready:
            return status(f"{text} {lab.warm_up.progress}")
        missing = lab.missing_model
        return status(f"{text} {missing} The Learn tab works without it." if missing else text)
    run = stored.run
    seconds = run.metadata.encode_seconds + run.result.train_seconds + run.result.evaluate_seconds
    word = "Stopped" if run.result.ending == "stopped" else "Finished"
    source = "from the cache of identical runs, first " if stored.is_cached else ""
    work = "no training" if run.is_closed_form else pluralize(run.epoch_logs[-1].epoch, "epoch")
    text = f"{work}, {source}computed in {seconds:.1f} s."
    return status(f"{word if stored.task else 'Loaded from your file'}: {text}", "done")


def _link(visitor: Visitor, stored: StoredRun) -> Json | None:
    """Return the link that makes this run again, with a note on what the link leaves out."""
    metadata = stored.run.metadata
    try:
        settings = link_settings(stored.settings, visitor.hosting.models[0])
    except DietError:  # a loaded run's plug-in need not be here
        return None
    link = stored.link or Link({}, OWN, metadata.concepts)
    left_out = [
        "It leaves out the run's own pictures." if link.source == OWN and metadata.images else "",
        "It leaves out the run that this one went on from." if metadata.start else "",
        "It does not stop where you did." if stored.run.result.ending == "stopped" else "",
    ]
    text = " ".join(filter(None, [f"This link carries “{stored.name}”.", *left_out]))
    return {"fragment": str(replace(link, settings=settings)), "text": text, "run": stored.id}
