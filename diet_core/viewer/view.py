"""A run as the JSON that viewer/viewer.js shows, on the page and in the report alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from diet_core.data.pictures import thumbnail_uri
from diet_core.evaluation.predictions import Guess, predictions
from diet_core.evaluation.verdict import counted, judge, percent
from diet_core.figures import curves, disk, heatmaps, latent_map
from diet_core.runs.record import ACCURACY_LABELS, PictureRecord, Role, Run
from diet_core.viewer.cards import Card, picture_card, plot_card, switching_card, tile

_ROLES: dict[str, Role] = {
    "forget_shots": "shot",
    "forget_heldout": "heldout",
    "retain": "retained",
}
_GALLERY_ROW = 16


def view_of(run: Run) -> dict[str, Any]:
    """The run needs at least one Step."""
    return {
        "subject": run.scene.subject,
        "lastEpoch": run.steps[-1].epoch,
        "finished": run.outcome is not None,
        "verdict": asdict(judge(run)) if run.outcome else None,
        "summary": summary_of(run),
        "scores": [_score(run, field) for field in ACCURACY_LABELS],
        "cards": list(_cards(run)),
    }


def pictures_of(pictures: Iterable[PictureRecord]) -> list[dict[str, str]]:
    """Apart from the view, since they do not change while a run goes on."""
    return [{"name": each.name, "source": thumbnail_uri(each.thumbnail)} for each in pictures]


def board_of(cards: Sequence[Card], pictures: Sequence[PictureRecord]) -> dict[str, Any]:
    """Cards, with only the pictures that their tiles show."""
    rows = {each["picture"] for c in cards for s in c.get("strips", ()) for each in s["tiles"]}
    shown = pictures_of(pictures[row] for row in rows)
    return {"cards": cards, "pictures": dict(zip(map(str, rows), shown, strict=True))}


def map_card(run: Run) -> Card:
    return plot_card("map", "Latent map", latent_map.CAPTION, latent_map.map_figure(run))


def guess_text(guess: Guess) -> str:
    return f"{guess.name} {percent(guess.probability)}"


def summary_of(run: Run) -> str:
    settings = run.settings
    parts = [
        settings.entry.title,
        settings.model,
        f"depth {settings.depth}",
        counted(run.scene.count("shot"), "shot"),
        f"{counted(len(run.scene.names) - run.scene.concepts, 'name')} to keep",
        f"seed {settings.seed}",
        f"{settings.precision} on {run.scene.environment['device']}",
    ]
    if outcome := run.outcome:
        parts.append(
            f"encoding {run.scene.encode_seconds:.2f} s, training {outcome.train_seconds:.2f} s, "
            f"measuring {outcome.evaluate_seconds:.2f} s"
        )
    return " · ".join(parts)


def _score(run: Run, field: str) -> dict[str, Any]:
    values = ((step.epoch, getattr(step.accuracy, field)) for step in run.steps)
    return {
        "key": field,
        "label": ACCURACY_LABELS[field],
        "pictures": run.scene.count(_ROLES[field]),
        "before": getattr(run.before, field),
        "values": [[epoch, value] for epoch, value in values if value is not None],
    }


def similarity_card(run: Run) -> Card:
    choices = {
        str(measure): (caption, heatmaps.similarity_figure(run, measure))
        for measure, caption in heatmaps.CAPTIONS.items()
    }
    return switching_card("similarity", "Pictures against names", choices)


def _cards(run: Run) -> Iterator[Card]:
    """Only those that the method and the pictures give something to show."""
    first = run.steps[0]
    yield plot_card("disk", "Poincaré disk", disk.CAPTION, disk.disk_figure(run))
    if first.losses:
        yield plot_card("losses", "Losses", curves.LOSS_CAPTION, curves.loss_figure(run))
    if not run.scene.pictures:
        return
    yield plot_card("accuracy", "Accuracy", curves.ACCURACY_CAPTION, curves.accuracy_figure(run))
    yield similarity_card(run)
    if first.plan is not None:
        yield plot_card("plan", "Transport plan", heatmaps.PLAN_CAPTION, heatmaps.plan_figure(run))
        distances = curves.busemann_figure(run)
        yield plot_card("busemann", "Distance to target", curves.BUSEMANN_CAPTION, distances)
    if run.outcome:
        yield _gallery(run)
    if run.latent_map is not None:
        yield map_card(run)


def _gallery(run: Run) -> Card:
    strips: dict[str, list[Card]] = {
        "Held-out pictures of the concept": [],
        "Shots": [],
        "Pictures of kept classes whose name changed": [],
    }
    heldout, shots, changed = strips.values()
    for index, (before, after) in enumerate(predictions(run)):
        picture = run.scene.pictures[index]
        still_right = after.name == run.scene.names[picture.label]
        lines = guess_text(before), f"→ {guess_text(after)}"
        if picture.role != "retained":
            row = shots if picture.role == "shot" else heldout
            row.append(tile(index, *lines, tone="concept" if still_right else ""))
        elif before.name != after.name:
            changed.append(tile(index, *lines, tone="kept" if still_right else "harm"))
    caption = (
        "The model's best guess before and after. An orange frame is a picture still seen as "
        "the concept, and a dashed one is a kept class's picture that is now misnamed."
    )
    shown = {}
    for heading, row in strips.items():
        part = f" ({_GALLERY_ROW} of {len(row)})" if len(row) > _GALLERY_ROW else ""
        shown[heading + part] = row[:_GALLERY_ROW]
    return picture_card("gallery", "Predictions", caption, shown)
