"""Several runs as cards."""

from collections.abc import Iterator, Mapping

from diet_core.config.hyperparameters import field_title
from diet_core.config.settings import Settings
from diet_core.evaluation.verdict import judge, percent
from diet_core.records.epoch_log import ACCURACY_LABELS, Accuracy
from diet_core.records.run import Run
from diet_core.reporting.figures import disk, trade_off
from diet_core.reporting.figures.trade_off import Point
from diet_core.reporting.viewer.cards import Card, cell, plot_card, sized, table_card
from diet_core.reporting.viewer.view import run_summary, similarity_card

# These have columns of their own, or are filled in by the run.
_NOT_LISTED = {"method", "shots", "template", "precision"}


def comparison_cards(runs: Mapping[str, Run], shot_curve: Mapping[int, Point]) -> Iterator[Card]:
    """Yield the trade-off, the curve over shots and the table of finished runs, keyed by label."""
    if paths := {label: path for label, run in runs.items() if (path := trade_off_path(run))}:
        retaining = [label for label, run in runs.items() if run.metadata.training_images]
        figure = trade_off.trade_off_figure(paths, retaining)
        card = plot_card("trade-off", "Forgetting against keeping", trade_off.PATHS_CAPTION, figure)
        yield sized(card, 8 if shot_curve else 12)
    if shot_curve:
        figure = trade_off.shots_figure(shot_curve)
        yield sized(plot_card("shots", "How many shots?", trade_off.SHOTS_CAPTION, figure), 4)
    columns = ["Run", "Concept", "Shots", "Retain pictures", *ACCURACY_LABELS.values()]
    columns += ["Steps", "Training", "Changed settings"]
    rows = [_row(label, run) for label, run in runs.items()]
    yield table_card("runs", "Your runs", "Accuracy before and after each run.", columns, rows)


def side_cards(run: Run) -> list[Card]:
    """Return the cards of one of two runs that stand side by side."""
    columns = list(ACCURACY_LABELS.values())
    caption = run_summary(run)
    return [
        table_card("verdict", judge(run).headline, caption, columns, [_changes(run)]),
        *([similarity_card(run)] if run.metadata.images else []),
        plot_card("side-disk", "Poincaré disk", disk.CAPTION, disk.disk_figure(run)),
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


def _row(label: str, run: Run) -> list[str | Card]:
    metadata = run.metadata
    result = run.result
    return [
        label,
        metadata.subject,
        "none needed" if run.is_closed_form else str(metadata.count("shot")),
        str(len(metadata.training_images) or "none"),
        *_changes(run),
        str(result.optimizer_steps),
        cell(f"{result.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings),
    ]


def _changes(run: Run) -> list[Card]:
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def changed_settings(settings: Settings) -> str:
    """Return the settings that differ from the method's defaults, in words."""
    defaults = Settings(method=settings.method).used()
    defaults["learning_rate"] = settings.default_rate
    fields = Settings.model_fields | settings.method_spec.hyperparameters.model_fields
    switches = {"True": "on", "False": "off"}
    return ", ".join(
        f"{field_title(name, fields[name])}: {switches.get(str(value), value)}"
        for name, value in settings.used().items()
        if name not in _NOT_LISTED and value != defaults[name]
    )
