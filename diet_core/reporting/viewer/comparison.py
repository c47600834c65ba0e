"""Several runs as cards."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from diet_core.config.hyperparameters import field_title
from diet_core.config.registry import METHODS
from diet_core.config.settings import Settings
from diet_core.evaluation.verdict import judge, percent, pluralize, retained_accuracy
from diet_core.records.epoch_log import ACCURACY_LABELS, Accuracy
from diet_core.records.metadata import RunMetadata, quoted_list
from diet_core.records.run import Run
from diet_core.reporting.figures import trade_off
from diet_core.reporting.figures.trade_off import Point
from diet_core.reporting.viewer.cards import Card, buttons_cell, cell, plot_card, table_card
from diet_core.reporting.viewer.view import disk_card, run_summary, similarity_card

ShotCurves = dict[str, dict[int, Point]]  # by method, and then by the number of shots

# These have columns of their own, or are filled in by the run.
_NOT_LISTED = {"method", "shots", "template", "precision"}
_RANKING_CAPTION = (
    "Best first. The score is the share of the kept classes' accuracy that is left, less the "
    "concept's held-out accuracy. One picture moves it by several points."
)


@dataclass(frozen=True)
class TaskIdentity:
    """What runs must share to be ranked together: the model, classes and retained images."""

    model: str
    concepts: tuple[str, ...]
    retain: tuple[str, ...]
    retained_digests: tuple[str, ...]
    earlier_shots: tuple[str, ...]  # of the runs that it goes on from

    @classmethod
    def of(cls, metadata: RunMetadata) -> "TaskIdentity":
        digests = tuple(metadata.images[row].digest for row in metadata.rows("retained"))
        earlier = tuple(sorted(metadata.start.shots)) if metadata.start else ()
        return cls(metadata.settings.model, metadata.concepts, metadata.retain, digests, earlier)

    @property
    def key(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:16]

    @property
    def title(self) -> str:
        return (
            f"Forget {quoted_list(self.concepts)}, keep {pluralize(len(self.retain), 'name')} "
            f"({pluralize(len(self.retained_digests), 'test picture')}), on {self.model}"
            f"{', going on from an earlier run' if self.earlier_shots else ''}"
        )


@dataclass(frozen=True)
class ListedRun:
    """A finished run, with what the page calls it."""

    id: str
    label: str
    run: Run


def comparison_cards(runs: Sequence[ListedRun], curves: ShotCurves) -> Iterator[Card]:
    """Yield the ranking, the trade-off and the curves over shots, for the runs of one task."""
    if runs:
        yield _ranking(runs)
    paths: Mapping[str, list[Point]] = {
        each.label: path for each in runs if (path := trade_off_path(each.run))
    }
    if paths:
        retaining = [each.label for each in runs if each.run.metadata.training_images]
        figure = trade_off.trade_off_figure(paths, retaining)
        yield plot_card("trade-off", "Forgetting against keeping", trade_off.PATHS_CAPTION, figure)
    if curves:
        figure = trade_off.shots_figure(curves)
        yield plot_card("shots", "How many shots?", trade_off.SHOTS_CAPTION, figure)


def side_cards(run: Run) -> list[Card]:
    """Return the cards of one of two runs that stand side by side."""
    columns = list(ACCURACY_LABELS.values())
    caption = run_summary(run)
    return [
        table_card("verdict", judge(run).headline, caption, columns, [_changes(run)]),
        *([similarity_card(run)] if run.metadata.images else []),
        disk_card(run, "side-disk"),
    ]


def trade_off_point(accuracy: Accuracy) -> Point | None:
    """Return held-out and retained accuracy, if both were measured."""
    if accuracy.forget_heldout is None or accuracy.retain is None:
        return None
    return accuracy.forget_heldout, accuracy.retain


def trade_off_path(run: Run) -> list[Point]:
    """Return the points of the epochs that were measured on the whole test set."""
    points = (trade_off_point(log.accuracy) for log in run.epoch_logs if not log.retain_subset)
    return [point for point in points if point]


def score(run: Run) -> float | None:
    """Return the share of retained accuracy that is left, less the held-out accuracy."""
    before, after = retained_accuracy(run)
    if not before or after is None or run.after.forget_heldout is None:
        return None
    return after / before - run.after.forget_heldout


def _ranking(runs: Sequence[ListedRun]) -> Card:
    scores = [score(each.run) for each in runs]
    known = [each for each in scores if each is not None]
    rows = []
    for listed, own in zip(runs, scores, strict=True):
        rank = len(runs) + 1 if own is None else 1 + sum(each > own + 1e-9 for each in known)
        rows.append((rank, _row(listed, rank, own)))
    deciding = [
        "Rank",
        "Run",
        ACCURACY_LABELS["forget_heldout"],
        ACCURACY_LABELS["retain"],
        "Score",
    ]
    details = ["Shots", "Retain pictures", "Steps", "Training", "Changed settings"]
    in_order = [row for _, row in sorted(rows, key=lambda ranked: ranked[0])]
    return table_card("runs", "Ranking", _RANKING_CAPTION, [*deciding, *details, "Do"], in_order)


def _row(listed: ListedRun, rank: int, own_score: float | None) -> list[str | Card]:
    run = listed.run
    _, heldout, retained = _changes(run)
    return [
        "–" if own_score is None else str(rank),
        listed.label,
        heldout,
        retained,
        cell("–" if own_score is None else f"{100 * own_score:.0f}", "figure"),
        "none needed"
        if run.is_closed_form and not run.metadata.training_images
        else str(run.metadata.count("shot")),
        str(len(run.metadata.training_images) or "none"),
        str(run.result.optimizer_steps),
        cell(f"{run.result.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings),
        buttons_cell(["Show", "Download", "Remove"], listed.id, listed.label),
    ]


def _changes(run: Run) -> list[Card]:
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def changed_settings(settings: Settings) -> str:
    """Return the settings that differ from the method's defaults, in words."""
    if settings.method not in METHODS:  # a loaded run's plug-in need not be here
        return "unknown"
    defaults = Settings(method=settings.method).used()
    defaults["learning_rate"] = settings.default_rate
    fields = Settings.model_fields | settings.method_spec.hyperparameters.model_fields
    switches = {"True": "on", "False": "off"}
    return ", ".join(
        f"{field_title(name, fields[name])}: {switches.get(str(value), value)}"
        for name, value in settings.used().items()
        if name not in _NOT_LISTED and value != defaults[name]
    )
