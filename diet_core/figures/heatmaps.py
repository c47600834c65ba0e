"""Heatmaps of images against names: similarity before and after, and the transport plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, animated, axis, numbers, scatter
from diet_core.models.zero_shot import probabilities, similarity
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import Role, RunMetadata
from diet_core.records.run import Run

Measure = Literal["Cosine", "Probability", "Change"]

CAPTIONS: dict[Measure, str] = {
    "Probability": "Each row is a picture or a kept class's mean, and its bright cell is the name "
    "that the model gives it. Once the concept is forgotten, the first column is dark.",
    "Cosine": "The raw cosines. Training can move pictures toward all names at once, so the "
    "concept's own cosine may rise. It is forgotten because another name's rises more.",
    "Change": "The cosine after, less the cosine before: green is a rise and purple a fall.",
}
MATCHING_CAPTIONS: dict[Measure, str] = {
    "Cosine": "Each row is a picture, and its brightest cell is the name that the model gives it.",
    "Probability": "The same cosines after the softmax. Each row adds up to 1.",
}
PLAN_CAPTION = "How much of each shot is sent to each kept name. The dot marks its target."

_MAX_SHOTS = 16
_MAX_ROWS = 20
_MAX_CLASSES = 11
_MAX_NAMES = 16
_MAX_PLAN_NAMES = 24
_MAX_FRAMES = 24
_ROW_PIXELS = 25
_LABEL_PIXELS = 124
_CELLS: Trace = {"type": "heatmap", "hoverinfo": "none", "xgap": 1, "ygap": 1}


@dataclass(frozen=True)
class _HeatmapRow:
    """A row of a heatmap: one image, or the mean of a class."""

    label: str
    tip: str
    images: list[int]  # it shows their mean
    thumbnail: int


def similarity_figure(run: Run, measure: Measure) -> Figure:
    """Draw images against class names before and after, or the change between the two."""
    metadata = run.metadata
    before = similarity(metadata.image_embeddings, metadata.text_embeddings)
    logs = style.subsample(run.epoch_logs, _MAX_FRAMES)
    after = {log.epoch: _cosines_at(run, log) for log in logs}
    columns = _choose_columns(metadata, before, after[max(after)])
    rows = _rows(metadata, columns)

    def table(cosines: np.ndarray) -> np.ndarray:
        means = []
        for row in rows:
            values = cosines[row.images] - (before[row.images] if measure == "Change" else 0)
            if measure == "Probability":
                values = probabilities(values, metadata.logit_scale)
            means.append(values[:, columns].mean(0))
        return np.stack(means)

    tables = {epoch: table(cosines) for epoch, cosines in after.items()}
    names = [metadata.class_names[column] for column in columns]
    tips = _tips(rows, names, measure)
    heatmap = _CELLS | {"coloraxis": "coloraxis"}
    live = animated(heatmap, {epoch: {"z": numbers(z)} for epoch, z in tables.items()}, **tips)
    shared = _row_layout(rows) | {"coloraxis": _colours(measure, list(tables.values()))}
    if measure == "Change":
        heading = [style.epoch_title("Epoch {} less the untouched model", max(after), 0)]
        xaxis = _name_axis(names, metadata.num_concepts)
        return style.figure([live], xaxis=xaxis, annotations=heading, **shared)
    return style.figure(
        [heatmap | {"z": numbers(table(before)), "meta": tips}, live | {"xaxis": "x2"}],
        xaxis=_name_axis(names, metadata.num_concepts, domain=[0, 0.485]),
        xaxis2=_name_axis(names, metadata.num_concepts, domain=[0.515, 1], anchor="y"),
        annotations=[
            style.title("<b>Before</b>", 0, 1),
            style.epoch_title("After epoch {}", max(after), 0.515),
        ],
        **shared,
    )


def matching_figure(metadata: RunMetadata, measure: Measure) -> Figure:
    """Draw the untouched model's similarities for the first image of each class."""
    _, firsts = np.unique(metadata.labels, return_index=True)
    rows = [
        _HeatmapRow(style.label(metadata.class_names[metadata.labels[i]]), "", [i], i)
        for i in firsts.tolist()
    ]
    cosines = similarity(metadata.image_embeddings[firsts], metadata.text_embeddings)
    values = probabilities(cosines, metadata.logit_scale) if measure == "Probability" else cosines
    heatmap = _CELLS | {
        "coloraxis": "coloraxis",
        "z": numbers(values),
        "texttemplate": "%{z:.2f}",
        "meta": _tips(rows, metadata.class_names, measure),
    }
    return style.figure(
        [heatmap],
        xaxis=_name_axis(metadata.class_names, 0),
        coloraxis=_colours(measure, [values]),
        **_row_layout(rows, 34),
    )


def plan_figure(run: Run) -> Figure:
    """Draw the transport plan, with a dot on each shot's target."""
    metadata = run.metadata
    logs = style.subsample(run.epoch_logs, _MAX_FRAMES)
    rows = _image_rows(metadata, "shot", _MAX_SHOTS)
    shots = [row.images[0] for row in rows]
    plans = {log.epoch: np.asarray(log.plan) for log in logs}
    targets_at = {log.epoch: np.asarray(log.targets)[shots] - metadata.num_concepts for log in logs}
    by_priority = dict.fromkeys(
        [*targets_at[max(targets_at)], *np.argsort(-plans[max(plans)].max(0))]
    )
    columns = sorted(int(column) for column in list(by_priority)[:_MAX_PLAN_NAMES])
    names = [metadata.target_name(column + metadata.num_concepts) for column in columns]
    shares = {epoch: plan[shots][:, columns] * len(plan) for epoch, plan in plans.items()}
    place = {column: index for index, column in enumerate(columns)}
    dots = {epoch: {"x": list(map(place.get, targets))} for epoch, targets in targets_at.items()}
    heatmap = _CELLS | {
        "colorscale": [[0, "rgba(0,158,115,0.05)"], [1, style.TRANSPORT]],
        "zmin": float(min(table.min() for table in shares.values())),
        "zmax": float(max(table.max() for table in shares.values())),
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": ".2~%"},
    }
    frames = {epoch: {"z": numbers(table, 5)} for epoch, table in shares.items()}
    marker = {"color": style.CONCEPT, "size": 8, "line": {"color": "white", "width": 1}}
    markers = scatter("markers", y=list(range(len(rows))), marker=marker)
    return style.figure(
        [animated(heatmap, frames, **_tips(rows, names, "Share")), animated(markers, dots)],
        xaxis=_name_axis(names, 0),
        annotations=[style.epoch_title("At epoch {}", logs[-1].epoch, 0)],
        **_row_layout(rows),
    )


def _cosines_at(run: Run, log: EpochLog) -> np.ndarray:
    """Return every image's cosines, with NaN for those that were not measured in this epoch."""
    metadata = run.metadata
    if log.epoch == 0 and not metadata.start:
        return similarity(metadata.image_embeddings, metadata.text_embeddings)
    if run.is_finished and log is run.epoch_logs[-1]:
        return similarity(run.result.image_embeddings, run.texts_after)
    known = [group for group in (log.shot_cosines, log.heldout_cosines) if group is not None]
    cosines = np.concatenate(known)
    missing = len(metadata.images) - len(cosines)
    return np.pad(cosines, ((0, missing), (0, 0)), constant_values=np.nan)


def _choose_columns(metadata: RunMetadata, before: np.ndarray, after: np.ndarray) -> list[int]:
    """Take the concepts, then by turns the nearest classes before and the likeliest after."""
    if len(metadata.class_names) <= _MAX_NAMES:
        return list(range(len(metadata.class_names)))
    shots = metadata.count("shot") or metadata.count("heldout") or len(metadata.images)
    nearest = np.argsort(-before[:shots].mean(0))
    gained = np.argsort(-probabilities(after[:shots], metadata.logit_scale).sum(0))
    in_turn = np.stack([nearest, gained], axis=1).ravel().tolist()
    return list(dict.fromkeys([*range(metadata.num_concepts), *in_turn]))[:_MAX_NAMES]


def _image_rows(metadata: RunMetadata, role: Role, most: int) -> list[_HeatmapRow]:
    word = "held out" if role == "heldout" else role
    rows = metadata.rows(role)
    rows = style.subsample(rows, most) if metadata.num_concepts > 1 else rows[:most]
    return [_HeatmapRow(f"{word} {number}", "", [row], row) for number, row in enumerate(rows, 1)]


def _rows(metadata: RunMetadata, columns: list[int]) -> list[_HeatmapRow]:
    labels = metadata.labels
    classes = [label for label in columns[metadata.num_concepts :] if label in labels]
    means = []
    for label in classes[:_MAX_CLASSES]:
        images = np.flatnonzero(labels == label).tolist()
        name = metadata.class_names[label]
        tip = f"{name}: the mean of {len(images)}\n"
        means.append(_HeatmapRow(style.label(name), tip, images, images[0]))
    room = _MAX_ROWS - len(means)
    heldout = _image_rows(metadata, "heldout", room // 2)
    return [*_image_rows(metadata, "shot", room - len(heldout)), *heldout, *means]


def _tips(rows: Sequence[_HeatmapRow], names: Sequence[str], measure: str) -> dict[str, Any]:
    return {
        "rows": [[row.thumbnail, row.tip] for row in rows],
        "columns": [f"{measure} for {name}: " for name in names],
    }


def _row_layout(rows: Sequence[_HeatmapRow], row_pixels: int = _ROW_PIXELS) -> dict[str, Any]:
    # The viewer fills in each image's source from its name, so that thumbnails are sent once.
    images = [
        {"name": str(row.thumbnail), "xref": "paper", "x": -0.004, "xanchor": "right"}
        | {"yref": "y", "y": place, "yanchor": "middle", "sizing": "fill", "sizey": 0.94}
        for place, row in enumerate(rows)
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
    """Return an axis of numbered columns, because Plotly merges those whose labels are equal."""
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
        low = -high
        scale = [[0, "#762A83"], [0.5, "#F4F4F4"], [1, "#1B7837"]]
    bar = {"thickness": 10, "outlinewidth": 0}
    return {"cmin": low, "cmax": high, "colorscale": scale, "colorbar": bar}
