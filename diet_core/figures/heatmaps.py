"""Pictures against names: similarity before and after, and the transport plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from diet_core.evaluation.accuracy import probabilities, similarity
from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, animated, axis, numbers, scatter
from diet_core.runs.record import Role, Run, Scene, Step

Measure = Literal["Cosine", "Probability", "Change"]

CAPTIONS: dict[Measure, str] = {
    "Cosine": "Each picture's cosine to each name, as in the paper. It can mislead: the "
    "concept's own cosine may rise, so long as another name's rises more.",
    "Probability": "How each picture's vote is shared among the names. Once the concept is "
    "forgotten, the first column is dark.",
    "Change": "The cosine after, less the cosine before: green is a rise and purple a fall.",
}
MATCHING_CAPTIONS: dict[Measure, str] = {
    "Cosine": "Each row is a picture, and its brightest cell is the name that the model gives it.",
    "Probability": "The same cosines after the softmax. Each row adds up to 1.",
}
PLAN_CAPTION = "How much of each shot is sent to each kept name. The dot marks its target."

_MOST_SHOTS = 16
_MOST_HELDOUT = 8
_MOST_CLASSES = 12
_MOST_NAMES = 16
_MOST_PLAN_NAMES = 24
_MOST_FRAMES = 24
_ROW_PIXELS = 22
_LABEL_PIXELS = 130


@dataclass(frozen=True)
class _Row:
    label: str
    tip: str
    pictures: list[int]  # it shows their mean
    thumbnail: int | None = None


def similarity_figure(run: Run, measure: Measure) -> Figure:
    scene = run.scene
    before = similarity(scene.embeddings, scene.name_embeddings)
    after = {step.epoch: _cosines_at(run, step) for step in style.thinned(run.steps, _MOST_FRAMES)}
    columns = _telling_names(scene, before, after[max(after)])
    rows = _rows(scene, columns)

    def table(cosines: np.ndarray) -> np.ndarray:
        means = []
        for row in rows:
            own = cosines[row.pictures] - (before[row.pictures] if measure == "Change" else 0)
            values = probabilities(own, scene.logit_scale) if measure == "Probability" else own
            means.append(values[:, columns].mean(0))
        return np.stack(means)

    tables = {epoch: table(cosines) for epoch, cosines in after.items()}
    names = [scene.names[column] for column in columns]
    tips = _tips(rows, names, measure)
    heatmap = {"type": "heatmap", "coloraxis": "coloraxis", "hoverinfo": "none"}
    heatmap |= {"xgap": 1, "ygap": 1}  # type: ignore[dict-item]
    live = animated(heatmap, {e: {"z": numbers(each)} for e, each in tables.items()}, **tips)
    shared = _row_layout(rows) | {"coloraxis": _colours(measure, list(tables.values()))}
    if measure == "Change":
        heading = [style.title("<b>After − before</b>", 0, 1)]
        return style.figure(
            [live], xaxis=_name_axis(names, scene.concepts), annotations=heading, **shared
        )
    return style.figure(
        [heatmap | {"z": numbers(table(before)), "meta": tips}, live | {"xaxis": "x2"}],
        xaxis=_name_axis(names, scene.concepts, domain=[0, 0.485]),
        xaxis2=_name_axis(names, scene.concepts, domain=[0.515, 1], anchor="y"),
        annotations=[style.title("<b>Before</b>", 0, 1), style.title("<b>After</b>", 0.515, 1)],
        **shared,
    )


def matching_figure(scene: Scene, measure: Measure) -> Figure:
    """The untouched model, on the first picture of each class."""
    _, firsts = np.unique(scene.labels, return_index=True)
    rows = [_Row(style.label(scene.names[scene.labels[i]]), "", [i], i) for i in firsts.tolist()]
    cosines = similarity(scene.embeddings[firsts], scene.name_embeddings)
    values = probabilities(cosines, scene.logit_scale) if measure == "Probability" else cosines
    heatmap = {
        "type": "heatmap",
        "coloraxis": "coloraxis",
        "hoverinfo": "none",
        "xgap": 1,
        "ygap": 1,
    }
    cells = {
        "z": numbers(values),
        "texttemplate": "%{z:.2f}",
        "meta": _tips(rows, scene.names, measure),
    }
    return style.figure(
        [heatmap | cells],
        xaxis=_name_axis(scene.names, 0),
        coloraxis=_colours(measure, [values]),
        **_row_layout(rows, 28),
    )


def plan_figure(run: Run) -> Figure:
    scene, steps = run.scene, style.thinned(run.steps, _MOST_FRAMES)
    rows = _picture_rows(scene, "shot", _MOST_SHOTS)
    shots = [row.pictures[0] for row in rows]
    plans = {step.epoch: np.asarray(step.plan) for step in steps}
    sent = {step.epoch: np.asarray(step.targets)[shots] - scene.concepts for step in steps}
    wanted = dict.fromkeys([*sent[max(sent)], *np.argsort(-plans[max(plans)].max(0))])
    columns = sorted(int(column) for column in list(wanted)[:_MOST_PLAN_NAMES])
    names = [scene.target_name(column + scene.concepts) for column in columns]
    shares = {epoch: plan[shots][:, columns] * len(plan) for epoch, plan in plans.items()}

    def dots(step: Step) -> Trace:
        place = {column: index for index, column in enumerate(columns)}
        return {"x": [place.get(target) for target in sent[step.epoch]]}

    heatmap = {
        "type": "heatmap",
        "hoverinfo": "none",
        "colorscale": [[0, "rgba(0,158,115,0.05)"], [1, style.TRANSPORT]],
        "zmin": float(min(each.min() for each in shares.values())),
        "zmax": float(max(each.max() for each in shares.values())),
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": ".2~%"},
        "xgap": 1,
        "ygap": 1,
    }
    frames = {epoch: {"z": numbers(each, 5)} for epoch, each in shares.items()}
    marker = {"color": style.CONCEPT, "size": 8, "line": {"color": "white", "width": 1}}
    targets = scatter("markers", y=list(range(len(rows))), marker=marker)
    return style.figure(
        [
            animated(heatmap, frames, **_tips(rows, names, "Share")),
            animated(targets, {step.epoch: dots(step) for step in steps}),
        ],
        xaxis=_name_axis(names, 0),
        **_row_layout(rows),
    )


def _cosines_at(run: Run, step: Step) -> np.ndarray:
    """Every picture's cosines, with NaN for those that were not measured in this epoch."""
    scene = run.scene
    if step.epoch == 0 and not scene.start:
        return similarity(scene.embeddings, scene.name_embeddings)
    if run.outcome and step is run.steps[-1]:
        return similarity(run.outcome.embeddings, scene.name_embeddings)
    known = [each for each in (step.shot_cosines, step.heldout_cosines) if each is not None]
    cosines = np.concatenate(known)
    return np.pad(
        cosines, ((0, len(scene.pictures) - len(cosines)), (0, 0)), constant_values=np.nan
    )


def _telling_names(scene: Scene, before: np.ndarray, after: np.ndarray) -> list[int]:
    """The concept, then by turns the names nearest to the shots and those that gained most."""
    if len(scene.names) <= _MOST_NAMES:
        return list(range(len(scene.names)))
    shots = scene.count("shot") or scene.count("heldout") or len(scene.pictures)
    nearest = np.argsort(-before[:shots].mean(0))
    gained = np.argsort(-probabilities(after[:shots], scene.logit_scale).sum(0))
    ranked = dict.fromkeys(
        [*range(scene.concepts), *np.stack([nearest, gained], axis=1).ravel().tolist()]
    )
    return list(ranked)[:_MOST_NAMES]


def _picture_rows(scene: Scene, role: Role, most: int) -> list[_Row]:
    word = "held out" if role == "heldout" else role
    rows = style.thinned(scene.rows(role), most) if scene.concepts > 1 else scene.rows(role)[:most]
    return [_Row(f"{word} {number}", "", [row], row) for number, row in enumerate(rows, 1)]


def _rows(scene: Scene, columns: list[int]) -> list[_Row]:
    labels = scene.labels
    classes = [label for label in columns[scene.concepts :] if label in labels][:_MOST_CLASSES]
    means = []
    for label in classes:
        pictures, name = np.flatnonzero(labels == label).tolist(), scene.names[label]
        means.append(_Row(style.label(name), f"{name}: the mean of {len(pictures)}\n", pictures))
    return [
        *_picture_rows(scene, "shot", _MOST_SHOTS),
        *_picture_rows(scene, "heldout", _MOST_HELDOUT),
        *means,
    ]


def _tips(rows: Sequence[_Row], names: Sequence[str], measure: str) -> dict[str, Any]:
    return {
        "rows": [[row.thumbnail, row.tip] for row in rows],
        "columns": [f"{measure} for {name}: " for name in names],
    }


def _row_layout(rows: Sequence[_Row], row_pixels: int = _ROW_PIXELS) -> dict[str, Any]:
    # The viewer fills in each image's source from its name, so that thumbnails travel once.
    images = [
        {"name": str(row.thumbnail), "xref": "paper", "x": -0.004, "xanchor": "right"}
        | {"yref": "y", "y": place, "yanchor": "middle", "sizex": 0.2, "sizey": 0.94}
        for place, row in enumerate(rows)
        if row.thumbnail is not None
    ]
    yaxis = axis(
        tickvals=list(range(len(rows))),
        ticktext=[row.label for row in rows],
        range=[len(rows) - 0.5, -0.5],
        ticks="outside",
        ticklen=row_pixels + 4,
        tickcolor="rgba(0,0,0,0)",
        showgrid=False,
    )
    height = len(rows) * row_pixels + _LABEL_PIXELS
    margin = {"l": 8, "r": 8, "t": 24, "b": _LABEL_PIXELS - 24}
    return {"yaxis": yaxis, "images": images, "height": height, "margin": margin}


def _name_axis(names: Sequence[str], concepts: int, **attributes: Any) -> dict[str, Any]:
    """Numbered columns, because Plotly merges those whose labels are equal."""
    texts = [style.label(name) for name in names]
    emphasis = f'<span style="color:{style.CONCEPT}"><b>{{}}</b></span>'
    texts[:concepts] = map(emphasis.format, texts[:concepts])
    ticks = {"tickvals": list(range(len(names))), "ticktext": texts, "tickangle": -55}
    return axis(range=[-0.5, len(names) - 0.5], showgrid=False, ticks="", **ticks, **attributes)


def _colours(measure: Measure, tables: list[np.ndarray]) -> dict[str, Any]:
    low, high = float(np.nanmin(tables)), float(np.nanmax(tables))
    scale: Any = "Viridis"
    if measure == "Probability":
        low, high = 0, 1
    if measure == "Change":
        high = max(-low, high, 1e-3)
        low, scale = -high, [[0, "#762A83"], [0.5, "#F4F4F4"], [1, "#1B7837"]]
    bar = {"thickness": 10, "outlinewidth": 0}
    return {"cmin": low, "cmax": high, "colorscale": scale, "colorbar": bar}
