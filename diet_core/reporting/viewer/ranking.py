"""Runs that were measured on the same pictures, ranked as far as their scores can be told apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from diet_core.phrasing import percent
from diet_core.records.epoch_log import ACCURACY_LABELS
from diet_core.records.run import Run
from diet_core.reporting.viewer.cards import Card, button, buttons_cell, cell, table_card
from diet_core.reporting.viewer.view import changed_settings

# What the seed alone does to DIET's score, over the five of the lessons: see docs/results.md.
_SEED_SPREAD = 0.13
_COLUMNS = [
    *("Rank", "Run", ACCURACY_LABELS["forget_heldout"], ACCURACY_LABELS["retain"], "Score"),
    *("Shots", "Retain pictures", "Steps", "Training", "Changed settings", "Do"),
]


@dataclass(frozen=True)
class ListedRun:
    """A finished run, with what the page calls it."""

    id: str
    label: str
    run: Run


def score(run: Run) -> float | None:
    """Return the share of retained accuracy that is left, less the held-out accuracy."""
    if not run.before.retain or run.after.retain is None or run.after.forget_heldout is None:
        return None
    return run.after.retain / run.before.retain - run.after.forget_heldout


def ranking_card(key: str, title: str, runs: Sequence[ListedRun]) -> Card:
    """Return the table of runs that share their test images."""
    scores = {each.id: own for each in runs if (own := score(each.run)) is not None}
    if not scores:
        caption = "A score needs held-out pictures of the concept, and pictures of kept classes."
        return table_card(key, title, caption, _COLUMNS, [_row(each, "–", None) for each in runs])
    margin = _margin(runs[0].run)
    in_order = sorted(runs, key=lambda each: -scores[each.id])
    ranks = [1]
    for place, (above, own) in enumerate(pairwise(scores[each.id] for each in in_order), 2):
        ranks.append(place if above - own > margin + 1e-9 else ranks[-1])
    rows = [
        _row(each, f"={rank}" if ranks.count(rank) > 1 else str(rank), scores[each.id])
        for each, rank in zip(in_order, ranks, strict=True)
    ]
    caption = (
        "The score is the share of the kept classes' accuracy that is left, less the concept's "
        f"held-out accuracy. A run that is within {100 * margin:.0f} points of the one above is "
        "tied with it (=), since another seed or one picture could reverse that."
    )
    return table_card(key, title, caption, _COLUMNS, rows)


def accuracy_cells(run: Run) -> list[Card]:
    """Return the change on the shots, the held-out images and the retained ones."""
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def _margin(run: Run) -> float:
    right_before = (run.before.retain or 0) * run.metadata.count("retained")
    return max(_SEED_SPREAD, 1 / run.metadata.count("heldout"), 1 / right_before)


def _row(listed: ListedRun, rank: str, own_score: float | None) -> list[str | Card]:
    run = listed.run
    _, heldout, retained = accuracy_cells(run)
    needs_shots = run.metadata.training_images or not run.is_closed_form
    buttons = [
        button("Show", "open", run=listed.id),
        button("Download", "download", run=listed.id, kind="run"),
        button("Remove", "remove", run=listed.id),
    ]
    return [
        rank,
        listed.label,
        heldout,
        retained,
        cell("–" if own_score is None else f"{100 * own_score:.0f}", "figure"),
        str(run.metadata.count("shot")) if needs_shots else "none needed",
        str(len(run.metadata.training_images) or "none"),
        str(run.result.optimizer_steps),
        cell(f"{run.result.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings),
        buttons_cell(buttons, f"run {listed.label}"),
    ]
