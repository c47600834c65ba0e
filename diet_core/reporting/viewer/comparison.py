"""Several runs as cards."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from diet_core.data.class_names import name_key
from diet_core.evaluation.verdict import judge
from diet_core.phrasing import pluralize
from diet_core.records.epoch_log import ACCURACY_LABELS, Accuracy
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.reporting.figures import trade_off
from diet_core.reporting.figures.trade_off import Point
from diet_core.reporting.viewer.cards import Card, plot_card, table_card
from diet_core.reporting.viewer.ranking import ListedRun, accuracy_cells, ranking_card
from diet_core.reporting.viewer.view import disk_card, run_summary, similarity_card

ShotCurves = dict[str, dict[int, Point]]  # by method and settings, and then by the number of shots


@dataclass(frozen=True)
class TaskIdentity:
    """What runs must share to stand together. The names' letter case and order do not count."""

    key: str
    title: str = field(compare=False)

    @classmethod
    def of(cls, metadata: RunMetadata) -> "TaskIdentity":
        model = metadata.settings.model
        names = [sorted(map(name_key, each)) for each in (metadata.concepts, metadata.retain)]
        earlier = sorted(metadata.start.shots) if metadata.start else None
        title = (
            f"Forget {metadata.subject}, keep {pluralize(len(metadata.retain), 'name')}, on {model}"
            f"{', going on from an earlier run' if metadata.start else ''}"
        )
        return cls(hashlib.sha256(ascii((model, names, earlier)).encode()).hexdigest()[:16], title)


def comparison_cards(runs: Sequence[ListedRun]) -> Iterator[Card]:
    """Yield a ranking for each test set among the runs of one task, and their trade-offs."""
    by_test_set: dict[frozenset[str], list[ListedRun]] = {}
    for each in reversed(runs):
        tested = (image.digest for image in each.run.metadata.images if image.role != "shot")
        by_test_set.setdefault(frozenset(tested), []).append(each)
    for place, own in enumerate(by_test_set.values()):
        metadata = own[0].run.metadata
        title = (
            f"Ranking on {'other pictures: ' if place else ''}"
            f"{metadata.count('heldout')} held-out and {metadata.count('retained')} kept pictures"
        )
        yield ranking_card(f"runs-{place}", title, own[::-1])
    if paths := {each.label: path for each in runs if (path := trade_off_path(each.run))}:
        retaining = [each.label for each in runs if each.run.metadata.training_images]
        figure = trade_off.trade_off_figure(paths, retaining)
        yield plot_card("trade-off", "Forgetting against keeping", trade_off.PATHS_CAPTION, figure)


def shots_card(curves: ShotCurves) -> Card:
    figure = trade_off.shots_figure(curves)
    return plot_card("shots", "How many shots?", trade_off.SHOTS_CAPTION, figure)


def side_cards(run: Run) -> list[Card]:
    """Return the cards of one of two runs that stand side by side."""
    columns = list(ACCURACY_LABELS.values())
    rows = [accuracy_cells(run)]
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
