"""Each lesson's figures, built from its runs as a board: the cards that the viewer shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from diet_core.course.facts import RunFacts
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN
from diet_core.drawing.sheet import Sheet, sheet_card
from diet_core.figures import cards, disk, heatmaps, style, trade_off
from diet_core.figures.audit_view import badge, change_text
from diet_core.figures.cards import Card, sized, tile
from diet_core.figures.comparison import trade_off_path, verdict_cell
from diet_core.figures.run_view import make_board, run_view, thumbnails
from diet_core.figures.style import Figure, axis, numbers, scatter
from diet_core.records.run import Run
from diet_core.utils.phrasing import percent

LessonRuns = Mapping[str, RunFacts]
LessonBoard = dict[str, Any]

_CHECKS = (
    "naming",
    "tagging",
    "search",
    "existing_index",
    "parent_search",
    "kept",
    "image_search",
    "probe",
    "relearning",
)
_PICTURES_IN_A_ROW = 8
_DISTANCES_CAPTION = (
    "Each curve is moved up or down to pass through 0, so that the slopes can be compared. The "
    "grey band holds every cosine between a shot and a kept name, in the whole of DIET's run."
)


def task_board(run: Run) -> LessonBoard:
    """Show the task that every lesson works on, without giving a result away."""
    metadata = run.metadata
    kept = [
        metadata.rows("retained", label)[0]
        for label in range(metadata.num_concepts, len(metadata.class_names))
    ]
    shots = metadata.count("shot")
    strips = {
        f"Some of the {shots} shots: pictures of {metadata.subject}, to be forgotten": [
            tile(row, metadata.class_names[0], tone="concept") for row in metadata.rows("shot")[:6]
        ],
        "The names to keep. Their pictures only measure damage, and are never trained on": [
            tile(row, metadata.class_names[metadata.images[row].label], tone="kept") for row in kept
        ],
    }
    caption = f"Another {metadata.count('heldout')} pugs are held out, to test forgetting on."
    return make_board([cards.image_card("task", "The task", caption, strips)], metadata.images)


def matching(runs: LessonRuns) -> LessonBoard:
    """Show an image of each class against every class name."""
    metadata = runs[FIRST_RUN].run.metadata
    choices = {
        str(measure): (caption, heatmaps.matching_figure(metadata, measure))
        for measure, caption in heatmaps.MATCHING_CAPTIONS.items()
    }
    card = cards.switching_card("matching", "A picture of each class, against every name", choices)
    return {"cards": [card], "thumbnails": thumbnails(metadata.images)}


def transport(runs: LessonRuns) -> LessonBoard:
    """Show the transport plans, and the runs' results."""
    choices = {}
    for facts in runs.values():
        if facts.run.settings.targets == "transport":
            figure = heatmaps.plan_figure(facts.run)
            figure["data"][0] |= {"zmin": 0, "zmax": 1}  # its own scale would hide how flat it is
            choices[f"ε = {facts.run.settings.epsilon:g}"] = (heatmaps.PLAN_CAPTION, figure)
    card = cards.switching_card("plans", "Transport plan", choices)
    images = runs[FIRST_RUN].run.metadata.images
    return _beside_results(card, runs) | {"thumbnails": thumbnails(images)}


def playback(runs: LessonRuns) -> LessonBoard:
    """Show the first run in the viewer, which plays it epoch by epoch."""
    run = runs[FIRST_RUN].run
    view = run_view(run)
    # The losses and the ball have not been explained yet.
    circle = {"title": "Pictures and names", "explanation": disk.EXPLANATION}
    view["main"] |= circle | {"scene": disk.disk_scene(run, with_ball=False)}
    view |= {"side": [card for card in view["side"] if card["key"] != "losses"], "sections": {}}
    return {"view": view, "thumbnails": thumbnails(run.metadata.images)}


def trade_offs(runs: LessonRuns) -> LessonBoard:
    """Show each run's path from remembering to forgetting."""
    paths = {EXPERIMENTS[name].label: trade_off_path(facts.run) for name, facts in runs.items()}
    figure = trade_off.trade_off_figure(paths, ())
    figure["layout"]["legend"] = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    caption = "Each line is a run's path over its epochs, and ends in a dot. Top left is best."
    card = cards.plot_card("paths", "Forgetting against keeping", caption, figure)
    return _beside_results(card, runs)


def audits(runs: LessonRuns) -> LessonBoard:
    """Show the runs' audits side by side, and what a search finds."""
    first = runs[FIRST_RUN]
    labels = [EXPERIMENTS[name].label for name in runs]
    rows: list[list[str | Card]] = []
    for check in _CHECKS:
        findings = [facts.audit[check] for facts in runs.values()]
        cells = [
            cards.cell(f"{badge(finding)}, {change_text(finding)}", finding.status)
            for finding in findings
        ]
        rows.append([findings[0].question, *cells])
    caption = "The share of pictures found, or rightly named, before and after each method."
    table = cards.table_card("audits", "The audit", caption, ["Check", *labels], rows)

    metadata = first.run.metadata
    strips = {}
    for label, facts in list(zip(labels, runs.values(), strict=True))[:3]:
        _, ranking = facts.audit["search"].rankings or ([], [])
        hits = ((row, metadata.images[row].label) for row in ranking[:_PICTURES_IN_A_ROW])
        strips[f"After {label}"] = [
            tile(row, metadata.class_names[k], tone="concept" if k == 0 else "") for row, k in hits
        ]
    caption = "Best first, with the pugs framed in orange."
    search = cards.image_card("searches", f"A search for {metadata.subject}", caption, strips)
    return make_board([table, search], metadata.images)


def drawings(sheets: Mapping[str, Sheet]) -> LessonBoard:
    """Show each row of drawings, without the measurements that the Draw tab explains."""
    rows = [sheet_card(name, sheet) for name, sheet in sheets.items()]
    for row in rows:
        row |= {"caption": "", "verdict": ""}
        row["panels"] = [panel | {"reading": ""} for panel in row["panels"]]
    rows[-1]["panels"][1]["label"] = "Painters' directions removed"
    return {"cards": rows}


def geometries(runs: LessonRuns) -> LessonBoard:
    """Show the distances that the runs minimise, and their results."""
    first = runs[FIRST_RUN]
    radii = sorted({facts.run.metadata.details.ball_radius for facts in runs.values()})
    figure = _distances_figure(radii, (first.lowest_cosine, first.highest_cosine))
    card = cards.plot_card("distances", "Distance to a name", _DISTANCES_CAPTION, figure)
    return _beside_results(card, runs)


def _beside_results(card: Card, runs: LessonRuns) -> LessonBoard:
    """Show a card, and beside it a table of the runs' accuracies."""
    before = runs[FIRST_RUN].run.before
    untouched = [percent(before.forget_heldout or 0), percent(before.retain or 0)]
    rows: list[list[str | Card]] = [["Before", *untouched, "–", "–"]]
    rows += [
        [
            EXPERIMENTS[name].label,
            percent(facts.heldout),
            percent(facts.kept),
            str(facts.epochs),
            verdict_cell(facts.verdict),
        ]
        for name, facts in runs.items()
    ]
    columns = ["Run", "Pugs, held out", "Kept classes", "Epochs", "Verdict"]
    caption = (
        "Accuracy after each run. With one seed, a difference of a few points can be luck. "
        "The verdict wants at most 5% of the pugs named. With just one or two of the 16 named, a "
        "miss could be bad luck, and it is “Not settled”."
    )
    results = cards.table_card("results", "Results", caption, columns, rows)
    return {"cards": [sized(card, 6), sized(results, 6)]}


def _distances_figure(radii: Sequence[float], band: tuple[float, float]) -> Figure:
    """Plot the Busemann value at each radius, and the cosine distance, against the cosine."""
    cosines = np.linspace(-1, 0.98, 100)
    curves = {
        f"Busemann, radius {radius:.3g}": np.log1p(-2 * radius * cosines / (1 + radius**2))
        for radius in radii
    }
    curves["Cosine distance"] = -cosines
    traces = []
    for index, (name, values) in enumerate(curves.items()):
        line = {"color": trade_off.method_mark(index)[0], "width": 2.5}
        line["dash"] = ("solid", "dot", "dash")[index % 3]
        traces.append(scatter("lines", name=name, x=numbers(cosines), y=numbers(values), line=line))
    shade = {"type": "rect", "fillcolor": style.GRID, "line": {"width": 0}, "layer": "below"}
    return style.figure(
        traces,
        xaxis=axis(title={"text": "cosine to the prototype"}, range=[-1, 1]),
        yaxis=axis(title={"text": "distance"}, range=[-2.5, 1.1]),
        shapes=[shade | {"x0": band[0], "x1": band[1], "yref": "paper", "y0": 0, "y1": 1}],
        height=340,
    )
