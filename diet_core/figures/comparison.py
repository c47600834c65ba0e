"""Several runs as cards: a ranking in which close scores tie, and plots of their trade-offs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from diet_core.audit.verdict import judge
from diet_core.data.class_names import name_key
from diet_core.figures import trade_off
from diet_core.figures.cards import Card, button, buttons_cell, cell, plot_card, table_card
from diet_core.figures.run_view import changed_settings, disk_card, run_summary, similarity_card
from diet_core.figures.trade_off import Point
from diet_core.records.epoch_log import ACCURACY_LABELS, Accuracy
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.utils.phrasing import percent, pluralize

# How far DIET's score varies over five seeds: see docs/results.md.
_SEED_SPREAD = 0.13
_COLUMNS = [
    *("Rank", "Run", ACCURACY_LABELS["forget_heldout"], ACCURACY_LABELS["retain"], "Score"),
    *("Shots", "Retain pictures", "Steps", "Training", "Changed settings", "Do"),
]

ShotCurves = dict[str, dict[int, Point]]  # by method and settings, and then by the number of shots


@dataclass(frozen=True)
class ListedRun:
    """A finished run, with what the page calls it."""

    id: str
    label: str
    run: Run


@dataclass(frozen=True)
class TaskIdentity:
    """What runs must share to be compared. The names' letter case and order do not count."""

    key: str
    title: str = field(compare=False)

    @classmethod
    def of(cls, metadata: RunMetadata) -> "TaskIdentity":
        model = metadata.settings.model
        names = [sorted(map(name_key, group)) for group in (metadata.concepts, metadata.retain)]
        earlier = sorted(metadata.start.shots) if metadata.start else None
        title = (
            f"Forget {metadata.subject}, keep {pluralize(len(metadata.retain), 'name')}, on {model}"
            f"{', going on from an earlier run' if metadata.start else ''}"
        )
        return cls(hashlib.sha256(ascii((model, names, earlier)).encode()).hexdigest()[:16], title)


def score(run: Run) -> float | None:
    """Return the share of retained accuracy that is left, less the held-out accuracy."""
    if not run.before.retain or run.after.retain is None or run.after.forget_heldout is None:
        return None
    return run.after.retain / run.before.retain - run.after.forget_heldout


def comparison_cards(runs: Sequence[ListedRun]) -> Iterator[Card]:
    """Yield a ranking for each test set among the runs of one task, and their trade-offs."""
    by_test_set: dict[frozenset[str], list[ListedRun]] = {}
    for entry in reversed(runs):
        tested = (image.digest for image in entry.run.metadata.images if image.role != "shot")
        by_test_set.setdefault(frozenset(tested), []).append(entry)
    for place, group in enumerate(by_test_set.values()):
        metadata = group[0].run.metadata
        title = (
            f"Ranking on {'other pictures: ' if place else ''}"
            f"{metadata.count('heldout')} held-out and {metadata.count('retained')} kept pictures"
        )
        yield _ranking_card(f"runs-{place}", title, group[::-1])
    if paths := {entry.label: path for entry in runs if (path := trade_off_path(entry.run))}:
        retaining = [entry.label for entry in runs if entry.run.metadata.training_images]
        figure = trade_off.trade_off_figure(paths, retaining)
        yield plot_card("trade-off", "Forgetting against keeping", trade_off.PATHS_CAPTION, figure)


def shots_card(curves: ShotCurves) -> Card:
    figure = trade_off.shots_figure(curves)
    return plot_card("shots", "How many shots?", trade_off.SHOTS_CAPTION, figure)


def side_cards(run: Run) -> list[Card]:
    """Return the cards of one of two runs that stand side by side."""
    columns = list(ACCURACY_LABELS.values())
    rows = [_accuracy_cells(run)]
    verdict = table_card("verdict", judge(run).headline, run_summary(run), columns, rows)
    return [verdict, disk_card(run), similarity_card(run)] if run.metadata.images else [verdict]


def trade_off_point(accuracy: Accuracy) -> Point | None:
    """Return held-out and retained accuracy, if both were measured."""
    if accuracy.forget_heldout is None or accuracy.retain is None:
        return None
    return accuracy.forget_heldout, accuracy.retain


def trade_off_path(run: Run) -> list[Point]:
    """Return the points of the epochs that were measured on the whole test set."""
    points = (trade_off_point(log.accuracy) for log in run.epoch_logs if not log.retain_subset)
    return [point for point in points if point]


def _ranking_card(key: str, title: str, runs: Sequence[ListedRun]) -> Card:
    """Return the table of runs that share their test images."""
    scores = {entry.id: value for entry in runs if (value := score(entry.run)) is not None}
    if not scores:
        caption = "A score needs held-out pictures of the concept, and pictures of kept classes."
        return table_card(key, title, caption, _COLUMNS, [_row(entry, "–", None) for entry in runs])
    margin = _tie_margin(runs[0].run)
    in_order = sorted(runs, key=lambda entry: -scores[entry.id])
    ranks = [1]
    for place, (above, below) in enumerate(pairwise(scores[entry.id] for entry in in_order), 2):
        ranks.append(place if above - below > margin + 1e-9 else ranks[-1])
    rows = [
        _row(entry, f"={rank}" if ranks.count(rank) > 1 else str(rank), scores[entry.id])
        for entry, rank in zip(in_order, ranks, strict=True)
    ]
    caption = (
        "The score is the share of the kept classes' accuracy that is left, less the concept's "
        f"held-out accuracy. A run that is within {100 * margin:.0f} points of the one above is "
        "tied with it (=), since another seed or one picture could reverse that."
    )
    return table_card(key, title, caption, _COLUMNS, rows)


def _accuracy_cells(run: Run) -> list[Card]:
    """Return the change on the shots, the held-out images and the retained ones."""
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def _tie_margin(run: Run) -> float:
    """Return the most that another seed, or one picture, could change a score."""
    right_before = (run.before.retain or 0) * run.metadata.count("retained")
    return max(_SEED_SPREAD, 1 / run.metadata.count("heldout"), 1 / right_before)


def _row(listed: ListedRun, rank: str, run_score: float | None) -> list[str | Card]:
    run = listed.run
    _, heldout, retained = _accuracy_cells(run)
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
        cell("–" if run_score is None else f"{100 * run_score:.0f}", "figure"),
        str(run.metadata.count("shot")) if needs_shots else "none needed",
        str(len(run.metadata.training_images) or "none"),
        str(run.result.optimizer_steps),
        cell(f"{run.result.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings),
        buttons_cell(buttons, f"run {listed.label}"),
    ]
