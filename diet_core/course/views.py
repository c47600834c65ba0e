"""The lessons' figures, from their runs.

The Busemann value and the cosine distance, as functions of the cosine.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from diet_core.course.facts import RunFacts
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN
from diet_core.drawing.sheet import Sheet, sheet_card
from diet_core.figures import heatmaps, style, trade_off
from diet_core.figures.audit_view import STATUS_WORDS, change_text
from diet_core.figures.cards import (
    Card,
    cell,
    image_card,
    plot_card,
    sized,
    switching_card,
    table_card,
    tile,
)
from diet_core.figures.comparison import trade_off_path
from diet_core.figures.run_view import make_board, run_view, thumbnails
from diet_core.figures.style import Figure, axis, numbers, scatter
from diet_core.figures.trade_off import method_mark
from diet_core.records.run import Run
from diet_core.utils.phrasing import percent

Runs = Mapping[str, RunFacts]
Board = dict[str, Any]

_CHECKS = (
    "naming",
    "tagging",
    "search",
    "existing_index",
    "parent_search",
    "rest",
    "image_search",
    "probe",
    "relearning",
)
_MOST_RESULTS = 8


CAPTION = (
    "Each curve is moved up or down to pass through 0, which changes no gradient. The grey band "
    "holds every cosine between a shot and a kept name, in the whole of DIET's run."
)


def task_board(run: Run) -> Board:
    """Show the task that every lesson works on, without giving a result away."""
    metadata = run.metadata
    kept = [
        metadata.rows("retained", label)[0]
        for label in range(metadata.num_concepts, len(metadata.class_names))
    ]
    shots = metadata.count("shot")
    strips = {
        f"Some of the {shots} shots: pictures of {metadata.subject}, to be forgotten": [
            tile(row, metadata.class_names[0], tone="concept")
            for row in metadata.rows("shot")[:_MOST_RESULTS]
        ],
        "The names to keep. Their pictures only measure damage, and are never trained on": [
            tile(row, metadata.class_names[metadata.images[row].label], tone="kept") for row in kept
        ],
    }
    caption = f"Another {metadata.count('heldout')} pugs are held out, to test forgetting on."
    return make_board([image_card("task", "The task", caption, strips)], metadata.images)


def matching(runs: Runs) -> Board:
    """Show an image of each class against every class name."""
    metadata = runs[FIRST_RUN].run.metadata
    choices = {
        str(measure): (caption, heatmaps.matching_figure(metadata, measure))
        for measure, caption in heatmaps.MATCHING_CAPTIONS.items()
    }
    card = switching_card("matching", "A picture of each class, against every name", choices)
    return {"cards": [card], "thumbnails": thumbnails(metadata.images)}


def transport(runs: Runs) -> Board:
    """Show the transport plans, and the runs' results."""
    choices = {}
    for each in runs.values():
        if each.run.settings.targets == "transport":
            figure = heatmaps.plan_figure(each.run)
            figure["data"][0] |= {"zmin": 0, "zmax": 1}  # its own scale would hide how flat it is
            choices[f"ε = {each.run.settings.epsilon:g}"] = (heatmaps.PLAN_CAPTION, figure)
    cards = [sized(switching_card("plans", "Transport plan", choices), 7), sized(_results(runs), 5)]
    return {"cards": cards, "thumbnails": thumbnails(runs[FIRST_RUN].run.metadata.images)}


def played(runs: Runs) -> Board:
    """Show the first run, to be played."""
    run = runs[FIRST_RUN].run
    return {"view": run_view(run) | {"sections": {}}, "thumbnails": thumbnails(run.metadata.images)}


def trade_offs(runs: Runs) -> Board:
    """Show each run's path from remembering to forgetting."""
    paths = {EXPERIMENTS[name].label: trade_off_path(each.run) for name, each in runs.items()}
    figure = trade_off.trade_off_figure(paths, ())
    figure["layout"]["legend"] = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    caption = "Each line is a run's path over its epochs, and ends in a dot. Top left is best."
    card = plot_card("paths", "Forgetting against keeping", caption, figure)
    return {"cards": [sized(card, 7), sized(_results(runs), 5)]}


def audits(runs: Runs) -> Board:
    """Show the runs' audits side by side, and what a search finds."""
    first = runs[FIRST_RUN]
    labels = [EXPERIMENTS[name].label for name in runs]
    rows: list[list[str | Card]] = []
    for check in _CHECKS:
        findings = [each.audit[check] for each in runs.values()]
        cells = (cell(f"{STATUS_WORDS[f.status]}, {change_text(f)}", f.status) for f in findings)
        rows.append([findings[0].question, *cells])
    caption = "Each check's figure for the untouched model, and for the edited one."
    table = table_card("audits", "The audit", caption, ["Check", *labels], rows)

    metadata = first.run.metadata
    strips = {}
    for label, each in list(zip(labels, runs.values(), strict=True))[:3]:
        _, best = each.audit["search"].rankings or ([], [])
        found = ((row, metadata.images[row].label) for row in best[:_MOST_RESULTS])
        strips[f"After {label}"] = [
            tile(row, metadata.class_names[k], tone="concept" if k == 0 else "") for row, k in found
        ]
    caption = "Best first, with the concept framed in orange."
    search = image_card("searches", f"A search for {metadata.subject}", caption, strips)
    return make_board([table, search], metadata.images)


def drawings(sheets: Mapping[str, Sheet]) -> Board:
    """Show each row of drawings."""
    return {"cards": [sheet_card(name, sheet) for name, sheet in sheets.items()]}


def geometries(runs: Runs) -> Board:
    """Show the distances that the runs minimise, and their results."""
    first = runs[FIRST_RUN]
    radii = sorted({each.run.metadata.details.ball_radius for each in runs.values()})
    figure = distances_figure(radii, (first.lowest_cosine, first.highest_cosine))
    card = plot_card("distances", "Distance to a name", CAPTION, figure)
    return {"cards": [sized(card, 7), sized(_results(runs), 5)]}


def _results(runs: Runs) -> Card:
    before = runs[FIRST_RUN].run.before
    rows = [["Untouched", percent(before.forget_heldout or 0), percent(before.retain or 0), "–"]]
    rows += [
        [EXPERIMENTS[name].label, percent(each.heldout), percent(each.kept), str(each.epochs)]
        for name, each in runs.items()
    ]
    columns = ["Run", "Pugs, held out", "Kept classes", "Epochs"]
    caption = "Accuracy after each run. One seed, so a difference of a few points can be chance."
    return table_card("results", "Results", caption, columns, rows)


def distances_figure(radii: Sequence[float], band: tuple[float, float]) -> Figure:
    """Draw the Busemann value at each radius, and the cosine distance."""
    cosines = np.linspace(-1, 0.98, 100)
    curves = {
        f"Busemann, radius {radius:.3g}": np.log1p(-2 * radius * cosines / (1 + radius**2))
        for radius in radii
    }
    curves["Cosine distance"] = -cosines
    traces = []
    for place, (name, values) in enumerate(curves.items()):
        line = {"color": method_mark(place)[0], "width": 2.5}
        line["dash"] = ("solid", "dot", "dash")[place % 3]
        traces.append(scatter("lines", name=name, x=numbers(cosines), y=numbers(values), line=line))
    shade = {"type": "rect", "fillcolor": style.GRID, "line": {"width": 0}, "layer": "below"}
    return style.figure(
        traces,
        xaxis=axis(title={"text": "cosine to the prototype"}, range=[-1, 1]),
        yaxis=axis(title={"text": "distance"}, range=[-2.5, 1.1]),
        shapes=[shade | {"x0": band[0], "x1": band[1], "yref": "paper", "y0": 0, "y1": 1}],
        height=340,
    )
