"""Several runs as cards: a table that says which won, and plots of their trade-offs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from diet_core.audit.verdict import Contest, Verdict, contest, judge, score
from diet_core.data.class_names import name_key
from diet_core.figures import trade_off
from diet_core.figures.cards import (
    Card,
    answering,
    button,
    buttons_cell,
    cell,
    plot_card,
    table_card,
)
from diet_core.figures.run_view import changed_settings, disk_card, run_summary, similarity_card
from diet_core.figures.trade_off import Point
from diet_core.records.epoch_log import ACCURACY_LABELS, Accuracy
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.phrasing import percent, pluralize, quoted_list

_MAX_NAMED_LEADERS = 3
_COLUMNS = [
    *("Run", "Verdict", ACCURACY_LABELS["forget_heldout"], ACCURACY_LABELS["retain"], "Score"),
    *("Shots", "Kept pictures used", "Steps", "Training", "Changed settings", "Do"),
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
        yield _ranking_card(f"runs-{place}", title, group[::-1], runs[0].run.settings.seed)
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


def _ranking_card(key: str, title: str, runs: Sequence[ListedRun], first_seed: int) -> Card:
    """Return the table of runs that share their test images. Only other seeds count as changed."""
    verdicts = {entry.id: judge(entry.run) for entry in runs}
    in_order = sorted(
        runs, key=lambda entry: (verdicts[entry.id].has_failed, -(score(entry.run) or 0))
    )
    rows = [_row(entry, verdicts[entry.id], first_seed) for entry in in_order]
    if any(score(entry.run) is None for entry in runs):
        caption = "A score needs held-out pictures of the concept, and pictures of kept classes."
        table = table_card(key, title, caption, _COLUMNS, rows)
        return answering(table, "No run can win here, as there is no score." if runs[1:] else "")
    outcome = contest({entry.label: entry.run for entry in runs})
    caption = (
        "The verdict says whether the name is gone without damage. It does not test searches. The "
        "score is the share of the kept classes' accuracy that is left, less the concept's "
        f"held-out accuracy. A winner needs a lead of over {100 * outcome.margin:.0f} points on "
        "every run that has not failed, since another seed or one picture could undo a smaller one."
    )
    table = table_card(key, title, caption, _COLUMNS, rows)
    return answering(table, _who_won(outcome) if runs[1:] else "")


def _who_won(outcome: Contest) -> str:
    if outcome.winner:
        return (
            f"“{outcome.winner}” won. It forgot the name, and the others failed or lag far behind."
        )
    if len(outcome.leaders) > _MAX_NAMED_LEADERS:
        return f"No run won: the first {len(outcome.leaders)} are too close to tell apart."
    if outcome.leaders:
        return (
            f"No run won: the scores of {quoted_list(outcome.leaders)} are too close to tell apart."
        )
    return "No run won: none was shown to forget the name without damage to other classes."


def verdict_cell(verdict: Verdict) -> Card:
    """Return a run's own verdict, which does not depend on the other runs."""
    if verdict.naming == "fail":
        return cell("✗ Name not gone", "fail")
    if verdict.damage == "fail":
        return cell("✗ Did damage", "fail")
    return (
        cell("✓ Name gone", "pass")
        if verdict.has_succeeded
        else cell("? Not settled", "unmeasured")
    )


def _accuracy_cells(run: Run) -> list[Card]:
    """Return the change on the shots, the held-out images and the retained ones."""
    pairs = ((getattr(run.before, name), getattr(run.after, name)) for name in ACCURACY_LABELS)
    return [
        cell("not measured" if old is None else f"{percent(old)} → {percent(new)}", "figure")
        for old, new in pairs
    ]


def _row(listed: ListedRun, verdict: Verdict, first_seed: int) -> list[str | Card]:
    run, run_score = listed.run, score(listed.run)
    _, heldout, retained = _accuracy_cells(run)
    needs_shots = run.metadata.training_images or not run.is_closed_form
    buttons = [
        button("Show", "open", run=listed.id),
        button("Download", "download", run=listed.id, kind="run"),
        button("Remove", "remove", run=listed.id),
    ]
    return [
        listed.label,
        verdict_cell(verdict),
        heldout,
        retained,
        cell("–" if run_score is None else f"{100 * run_score:.0f}", "figure"),
        str(run.metadata.count("shot")) if needs_shots else "none needed",
        str(len(run.metadata.training_images) or "none"),
        str(run.result.optimizer_steps),
        cell(f"{run.result.train_seconds:.1f} s", "figure"),
        changed_settings(run.settings, Settings(seed=first_seed)),
        buttons_cell(buttons, f"run {listed.label}"),
    ]
