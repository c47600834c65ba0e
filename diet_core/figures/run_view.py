"""A run as the JSON that static/run.js shows, on the page and in the report alike."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from diet_core.audit.verdict import judge
from diet_core.data.class_names import join_class_names
from diet_core.data.images import thumbnail_uri
from diet_core.figures import curves, disk, heatmaps, latent_map
from diet_core.figures.cards import (
    Card,
    cell,
    image_card,
    plot_card,
    switching_card,
    table_card,
    tile,
)
from diet_core.models.zero_shot import Prediction, predictions
from diet_core.records.metadata import ImageRecord, Role
from diet_core.records.method_registry import METHODS, field_title
from diet_core.records.run import Neighbour, Run
from diet_core.records.settings import CommonSettings, Settings
from diet_core.utils.phrasing import percent, pluralize

DRAWINGS_LABEL = "Built-in drawings"

_SCORES: dict[str, tuple[Role, str]] = {
    "forget_shots": ("shot", "Shots: trained on"),
    "forget_heldout": ("heldout", "Held out: only tested"),
    "retain": ("retained", "Kept classes"),
}
# Settings that the summary shows anyway, or that the run fills in.
_NOT_LISTED = {"method", "shots", "template", "precision"}
_MAX_TILES = 16
_MAX_WORKING = 12  # how many of the queries that still work are listed, the closest first
_RELATION_WORDS = {
    "muted": "a name to mute",
    "kind": "the name of one of its kinds",
    "spared": "spared by you",
    "kept": "a name to keep",
    "look-alike": "from the vocabulary",
    "similar words": "similar words",
    "other script": "unrelated, in another script",
}


def run_view(run: Run) -> dict[str, Any]:
    """Return all that the viewer shows of a run, which needs at least one EpochLog."""
    neighbours = run.result.neighbours if run.is_finished else ()
    has_disk = run.metadata.images or not neighbours
    return {
        "subject": run.metadata.subject,
        "lastEpoch": run.epoch_logs[-1].epoch,
        "verdict": _verdict(run) if run.is_finished else None,
        "summary": run_summary(run),
        "scores": list(_scores(run)),
        "main": disk_card(run) if has_disk else _neighbours_card(neighbours),
        "side": list(_curves(run)),
        "sections": _sections(run),
    }


def thumbnails(images: Iterable[ImageRecord]) -> list[dict[str, str]]:
    """Return the images' thumbnails, which are sent apart from the view as they never change."""
    return [{"name": image.name, "source": thumbnail_uri(image.thumbnail)} for image in images]


def make_board(cards: Sequence[Card], images: Sequence[ImageRecord]) -> dict[str, Any]:
    """Return cards, with only the thumbnails that their tiles show."""
    strips = (strip for card in cards for strip in card.get("strips", ()))
    rows = {entry["image"] for strip in strips for entry in strip["tiles"]}
    shown = thumbnails(images[row] for row in rows)
    return {"cards": cards, "thumbnails": dict(zip(map(str, rows), shown, strict=True))}


def map_card(run: Run) -> Card:
    title = f"Latent map, before and after epoch {run.epoch_logs[-1].epoch}"
    return plot_card("map", title, latent_map.CAPTION, latent_map.map_figure(run))


def disk_card(run: Run) -> Card:
    card = {"key": "disk", "title": "Poincaré disk", "caption": disk.scene_caption(run)}
    explanation = f"{disk.EXPLANATION} {disk.BALL_REMARK}"
    return card | {"scene": disk.disk_scene(run), "explanation": explanation}


def similarity_card(run: Run) -> Card:
    choices = {
        str(measure): (caption, heatmaps.similarity_figure(run, measure))
        for measure, caption in heatmaps.CAPTIONS.items()
    }
    return switching_card("similarity", "Pictures against names", choices)


def prediction_text(guess: Prediction) -> str:
    return f"{guess.name} {percent(guess.probability)}"


def run_summary(run: Run) -> str:
    """Return a run's method, model, size and times, in one line."""
    settings = run.settings
    parts = [
        run.metadata.method_title,
        settings.model,
        pluralize(run.metadata.count("shot"), "shot"),
        f"{pluralize(len(run.metadata.retain), 'name')} to keep",
        f"seed {settings.seed}",
        changed_settings(settings, Settings(model=settings.model, seed=settings.seed)),
        f"{settings.precision} on {run.metadata.environment['device']}",
    ]
    if run.is_finished:
        result = run.result
        parts.append(
            f"encoding {run.metadata.encode_seconds:.2f} s, training {result.train_seconds:.2f} s, "
            f"measuring {result.evaluate_seconds:.2f} s"
        )
    return " · ".join(filter(None, parts))


def changed_settings(settings: Settings, base: Settings | None = None) -> str:
    """Return the settings that differ from `base`, or from the method's defaults, in words."""
    if settings.method not in METHODS:  # a loaded run's plug-in need not be here
        return "unknown"
    defaults = (base or Settings()).for_method(settings.method).used()
    defaults["learning_rate"] = settings.default_rate
    fields = CommonSettings.model_fields | settings.method_spec.hyperparameters.model_fields
    switches = {"True": "on", "False": "off"}
    return ", ".join(
        f"{field_title(name, fields[name])}: {switches.get(str(value), value)}"
        for name, value in settings.used().items()
        if name not in _NOT_LISTED and value != defaults[name]
    )


def _verdict(run: Run) -> dict[str, Any]:
    verdict = judge(run)
    return {
        "headline": verdict.headline,
        "warnings": verdict.warnings,
        "notes": verdict.notes,
        "lead": _lead(run) + _why_it_ended(run),
    }


def _lead(run: Run) -> str:
    """Return what a newcomer reads first: what the concept's pictures are called now."""
    metadata = run.metadata
    rows = metadata.rows("heldout") or metadata.rows("shot")
    if not rows:
        return ""
    guesses = list(predictions(run))
    pairs = ((guesses[row][1].name, metadata.class_names[metadata.labels[row]]) for row in rows)
    mistakes = Counter(name for name, true_name in pairs if name != true_name)
    pictures = pluralize(len(rows), "new picture" if metadata.count("heldout") else "picture")
    if not mistakes:
        return f"It misnames none of {pictures}."
    ((commonest, _),) = mistakes.most_common(1)
    return f"It now misnames {mistakes.total()} of {pictures}, most often as “{commonest}”."


def _why_it_ended(run: Run) -> str:
    if run.result.ending != "rest":
        return ""
    epochs = f"{run.epoch_logs[-1].epoch} of {run.settings.epochs} epochs"
    return f" Training stopped itself after {epochs}, as no shot had its name any more."


def _scores(run: Run) -> Iterator[dict[str, Any]]:
    """Yield the rows of accuracies. The damage check replaces that of unmeasured kept classes."""
    *of_concept, kept = (_score(run, field) for field in _SCORES)
    yield from of_concept
    labels = run.metadata.check_labels
    if kept["images"] or kept["pending"] or not labels:
        yield kept
    if labels:
        values = [[epoch, value, None] for epoch, value in curves.check_accuracies(run).items()]
        before = run.metadata.check_accuracy
        row = {"role": "check", "label": DRAWINGS_LABEL, "before": before, "values": values}
        yield row | {"images": len(labels), "pending": len(labels) if before is None else 0}


def _score(run: Run, field: str) -> dict[str, Any]:
    """Return one row of accuracies. A value is [epoch, accuracy, its subset's size or None]."""
    values = [
        [log.epoch, getattr(log.accuracy, field), log.retain_subset if field == "retain" else None]
        for log in run.epoch_logs
        if getattr(log.accuracy, field) is not None
    ]
    role, label = _SCORES[field]
    return {
        "role": role,
        "label": label,
        "images": run.metadata.count(role),
        "pending": run.metadata.pending.get(role, 0),
        "before": getattr(run.before, field),
        "values": values,
    }


def _curves(run: Run) -> Iterator[Card]:
    if run.epoch_logs[0].losses:
        yield plot_card("losses", "Losses", curves.loss_caption(run), curves.loss_figure(run))
    if run.metadata.images:
        caption = curves.accuracy_caption(run)
        yield plot_card("accuracy", "Accuracy", caption, curves.accuracy_figure(run))


def _sections(run: Run) -> dict[str, list[Card]]:
    """Return the further cards, of which the reader sees one section at a time."""
    if not run.metadata.images:
        return {}
    sections = {}
    if run.is_finished and run.result.neighbours:
        card = _neighbours_card(run.result.neighbours)
        sections[card["title"]] = [card]
    sections["Heatmaps"] = [similarity_card(run)]
    if run.is_finished:
        sections["Predictions"] = [_gallery(run)]
    if run.epoch_logs[0].plan is not None:
        distances = curves.busemann_figure(run)
        sections["Transport"] = [
            plot_card("plan", "Transport plan", heatmaps.PLAN_CAPTION, heatmaps.plan_figure(run)),
            plot_card("busemann", "Distance to target", curves.BUSEMANN_CAPTION, distances),
        ]
    if run.latent_map is not None:
        sections["Latent map"] = [map_card(run)]
    return sections


def _gallery(run: Run) -> Card:
    strips: dict[str, list[Card]] = {
        "Held-out pictures of the concept": [],
        "Shots": [],
        "Pictures of kept classes whose name changed": [],
    }
    heldout, shots, changed = strips.values()
    guesses = list(predictions(run))
    for index in _classes_in_turn(run.metadata.images):
        image, (before, after) = run.metadata.images[index], guesses[index]
        still_right = after.name == run.metadata.class_names[image.label]
        lines = prediction_text(before), f"→ {prediction_text(after)}"
        if image.role != "retained":
            row = shots if image.role == "shot" else heldout
            row.append(tile(index, *lines, tone="concept" if still_right else "", bold=1))
        elif before.name != after.name:
            changed.append(tile(index, *lines, tone="kept" if still_right else "harm", bold=1))
    caption = (
        "The model's best guess before and after. An orange frame is a picture still seen as "
        "the concept, and a dashed one is a kept class's picture that is now misnamed."
    )
    shown, most = {}, max(_MAX_TILES, run.metadata.num_concepts)
    for heading, row in strips.items():
        part = f" ({most} of {len(row)})" if len(row) > most else ""
        shown[heading + part] = sorted(row[:most], key=lambda shown_tile: shown_tile["image"])
    title = f"Predictions, before and after epoch {run.epoch_logs[-1].epoch}"
    return image_card("gallery", title, caption, shown)


def _classes_in_turn(images: Sequence[ImageRecord]) -> list[int]:
    """Return the rows with each class's first picture first, so that a short list has them all."""
    counts: Counter[tuple[str, int]] = Counter()
    turns = []
    for image in images:
        turns.append(counts[image.role, image.label])
        counts[image.role, image.label] += 1
    return np.argsort(turns, kind="stable").tolist()


def _neighbours_card(neighbours: Sequence[Neighbour]) -> Card:
    """Return the table of Guarded's names or of Mute's queries. Only the latter have a gate."""
    make_card = _held_names_card if neighbours[0].gate is None else _muted_queries_card
    return make_card(neighbours)


def _held_names_card(neighbours: Sequence[Neighbour]) -> Card:
    def listed(concept: str, relation: str) -> str:
        held = (name for name in neighbours if (name.concept, name.relation) == (concept, relation))
        return join_class_names(name.text for name in held) or "none"

    concepts = dict.fromkeys(name.concept for name in neighbours)
    relations = ("parent", "look-alike", "well-known")
    rows = [[name, *(listed(name, relation) for relation in relations)] for name in concepts]
    caption = (
        "Guarded found these in its vocabulary, by the shots, and held their scores. To hold "
        "another name more firmly, add it to the names to keep."
    )
    columns = ["Concept", "Parent", "Look-alikes, the nearest first", "Well-known names"]
    return table_card("neighbours", "Held names", caption, columns, rows)


def _muted_queries_card(neighbours: Sequence[Neighbour]) -> Card:
    ranked = sorted(neighbours, key=lambda query: -(query.gate or 0))
    closest = [query for query in ranked if not query.is_caught][:_MAX_WORKING]
    rows: list[list[str | Card]] = [
        [
            query.text,
            cell("Muted", "fail") if query.is_caught else cell("Works", "unmeasured"),
            cell(f"{query.gate:.2f} for “{query.concept}”", "long"),
            _RELATION_WORDS[query.relation],
        ]
        for query in ranked
        if query.is_caught or query.relation in ("spared", "kind") or query in closest
    ]
    caption = (
        "A gate gives about 1 for its name and 0 for other text, and opens about halfway. To let "
        "a query or a kind through, add it to the names to spare and run again."
    )
    columns = ["Query", "Now", "Gate", "What it is"]
    return table_card("neighbours", "Nearby queries", caption, columns, rows)
