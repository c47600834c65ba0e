"""The lessons' figures, from their runs."""

from collections.abc import Mapping
from typing import Any

from diet_core.evaluation.verdict import percent
from diet_core.figures import heatmaps, trade_off
from diet_core.lessons.facts import RunFacts
from diet_core.lessons.recordings import EXPERIMENTS, FIRST_RUN
from diet_core.runs.record import Run
from diet_core.viewer.audit_view import OUTCOME_WORDS, change_text
from diet_core.viewer.cards import (
    Card,
    cell,
    picture_card,
    plot_card,
    sized,
    switching_card,
    table_card,
    tile,
)
from diet_core.viewer.comparison import path_of
from diet_core.viewer.view import board_of, pictures_of, view_of

Runs = Mapping[str, RunFacts]
Board = dict[str, Any]

_CHECKS = ("heldout", "wordings", "search", "probe", "relearning", "rest")
_MOST_RESULTS = 8


def task_board(run: Run) -> Board:
    """What every lesson works on. It gives no result away."""
    scene = run.scene
    kept = [scene.rows("retained", label)[0] for label in range(scene.concepts, len(scene.names))]
    strips = {
        f"Some of the {scene.count('shot')} shots: pictures of {scene.subject}, to be forgotten": [
            tile(row, scene.names[0], tone="concept") for row in scene.rows("shot")[:_MOST_RESULTS]
        ],
        "The names to keep. Their pictures only measure damage, and are never trained on": [
            tile(row, scene.names[scene.pictures[row].label], tone="kept") for row in kept
        ],
    }
    caption = f"Another {scene.count('heldout')} birds are held out, to test forgetting on."
    return board_of([picture_card("task", "The task", caption, strips)], scene.pictures)


def matching(runs: Runs) -> Board:
    scene = runs[FIRST_RUN].run.scene
    choices = {
        str(measure): (caption, heatmaps.matching_figure(scene, measure))
        for measure, caption in heatmaps.MATCHING_CAPTIONS.items()
    }
    card = switching_card("matching", "A picture of each class, against every name", choices)
    return {"cards": [card], "pictures": pictures_of(scene.pictures)}


def transport(runs: Runs) -> Board:
    choices = {}
    for each in runs.values():
        if each.run.settings.targets == "transport":
            figure = heatmaps.plan_figure(each.run)
            figure["data"][0] |= {"zmin": 0, "zmax": 1}  # its own scale would hide how flat it is
            choices[f"ε = {each.run.settings.epsilon:g}"] = (heatmaps.PLAN_CAPTION, figure)
    cards = [sized(switching_card("plans", "Transport plan", choices), 7), sized(_results(runs), 5)]
    return {"cards": cards, "pictures": pictures_of(runs[FIRST_RUN].run.scene.pictures)}


def played(runs: Runs) -> Board:
    run = runs[FIRST_RUN].run
    view = view_of(run)
    view["cards"] = [
        card for card in view["cards"] if card["key"] in ("disk", "losses", "accuracy")
    ]
    return {"view": view, "pictures": pictures_of(run.scene.pictures)}


def trade_offs(runs: Runs) -> Board:
    paths = {EXPERIMENTS[name].label: path_of(each.run) for name, each in runs.items()}
    figure = trade_off.trade_off_figure(paths, ())
    figure["layout"]["legend"] = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    caption = "Each line is a run's path over its epochs, and ends in a dot. Top left is best."
    card = plot_card("paths", "Forgetting against keeping", caption, figure)
    return {"cards": [sized(card, 7), sized(_results(runs), 5)]}


def audits(runs: Runs) -> Board:
    first, labels = runs[FIRST_RUN], [EXPERIMENTS[name].label for name in runs]
    rows: list[list[str | Card]] = []
    for check in _CHECKS:
        findings = [each.audit[check] for each in runs.values()]
        cells = (cell(f"{OUTCOME_WORDS[f.outcome]}, {change_text(f)}", f.outcome) for f in findings)
        rows.append([findings[0].question, *cells])
    caption = "Each check's figure for the untouched model, and for the edited one."
    table = table_card("audits", "The audit", caption, ["Check", *labels], rows)

    scene, strips = first.run.scene, {}
    for label, each in list(zip(labels, runs.values(), strict=True))[:2]:
        _, best = each.audit["search"].rankings or ([], [])
        found = ((row, scene.pictures[row].label) for row in best[:_MOST_RESULTS])
        strips[f"After {label}"] = [
            tile(row, scene.names[k], tone="concept" * (k == 0)) for row, k in found
        ]
    caption = "Best first, with the concept framed in orange."
    search = picture_card("searches", f"A search for {scene.subject}", caption, strips)
    return board_of([table, search], scene.pictures)


def _results(runs: Runs) -> Card:
    before = runs[FIRST_RUN].run.before
    rows = [["Untouched", percent(before.forget_heldout or 0), percent(before.retain or 0), "–"]]
    rows += [
        [EXPERIMENTS[name].label, percent(each.heldout), percent(each.kept), str(each.epochs)]
        for name, each in runs.items()
    ]
    columns = ["Run", "Birds, held out", "Kept classes", "Epochs"]
    caption = "Accuracy after each run. One seed, so a difference of a few points can be chance."
    return table_card("results", "Results", caption, columns, rows)
