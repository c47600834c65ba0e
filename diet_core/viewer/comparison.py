"""Several runs as cards."""

from collections.abc import Iterator, Mapping

from diet_core.evaluation.verdict import judge, percent
from diet_core.figures import disk, trade_off
from diet_core.figures.trade_off import Point
from diet_core.runs.record import ACCURACY_LABELS, Accuracy, Run
from diet_core.runs.settings import Settings, has_default_rate
from diet_core.viewer.cards import Card, cell, plot_card, sized, table_card
from diet_core.viewer.view import similarity_card, summary_of

# These have columns of their own, or are filled in by the run.
_NOT_LISTED = {"method", "shots", "template", "precision", "learning_rate"}


def comparison_cards(runs: Mapping[str, Run], shot_curve: Mapping[int, Point]) -> Iterator[Card]:
    """`runs` are finished, and keyed by their labels."""
    if paths := {label: path for label, run in runs.items() if (path := path_of(run))}:
        retaining = [label for label, run in runs.items() if run.scene.training_pictures]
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
    columns, caption = list(ACCURACY_LABELS.values()), summary_of(run)
    return [
        table_card("verdict", judge(run).headline, caption, columns, [_changes(run)]),
        *([similarity_card(run)] if run.scene.pictures else []),
        plot_card("side-disk", "Poincaré disk", disk.CAPTION, disk.disk_figure(run)),
    ]


def point_of(accuracy: Accuracy) -> Point | None:
    if accuracy.forget_heldout is None or accuracy.retain is None:
        return None
    return accuracy.forget_heldout, accuracy.retain


def path_of(run: Run) -> list[Point]:
    return [point for step in run.steps if (point := point_of(step.accuracy))]


def _row(label: str, run: Run) -> list[str | Card]:
    scene, outcome = run.scene, run.result
    return [
        label,
        scene.subject,
        str(scene.count("shot")) if run.settings.entry.rates else "none needed",
        str(len(scene.training_pictures) or "none"),
        *_changes(run),
        str(outcome.optimiser_steps),
        cell(f"{outcome.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings),
    ]


def _changes(run: Run) -> list[Card]:
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def changed_settings(settings: Settings) -> str:
    defaults = Settings(method=settings.method)
    changed = {
        name: value
        for name, value in settings.model_dump(exclude=_NOT_LISTED).items()
        if value != getattr(defaults, name) and settings.entry.uses(name)
    }
    if not has_default_rate(settings):
        changed["learning_rate"] = settings.learning_rate
    switches = {"True": "on", "False": "off"}
    return ", ".join(
        f"{Settings.model_fields[name].title}: {switches.get(str(value), value)}"
        for name, value in changed.items()
    )
