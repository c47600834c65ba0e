"""The UMAP of images and names, before and after."""

from typing import Any

import numpy as np

from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.reporting.figures import style
from diet_core.reporting.figures.style import Figure, Trace, numbers, scatter

CAPTION = (
    "One UMAP of all pictures (dots) and names (stars), so the panels compare. Pictures and "
    "names lie in two separate cones, which are laid over each other here. Training can turn the "
    "pictures toward the names' cone. Then all cosines rise, even the concept's own, and it is "
    "still forgotten if another name's rises more. Distances on a UMAP are only a guide."
)

# Cool colours only: warm ones mean the concept.
_KEPT_COLOURS = ("#1C86C8", "#56B4E9", "#5B5FC7", "#2A9D9F", "#8A8F98", "#9A8BD8", "#2F5F8F")
_MOST_LABELS = 40


def map_figure(run: Run) -> Figure:
    """Draw the UMAP before and after, side by side."""
    metadata = run.metadata
    count = len(run.metadata.images)
    points = np.asarray(run.latent_map)
    before, after, names = np.split(points, [count, 2 * count])
    low = points.min(0)
    high = points.max(0)
    padding = 0.1 * (high - low) + 1e-3
    x_range, y_range = numbers(np.stack([low - padding, high + padding], axis=1))
    frame = {"showticklabels": False, "showgrid": False, "zeroline": False, "showline": True}
    framed: dict[str, Any] = {**frame, "mirror": True, "linecolor": style.GRID}
    return style.figure(
        [
            *_panel(metadata, before, names),
            *(trace | {"xaxis": "x2", "yaxis": "y2"} for trace in _panel(metadata, after, names)),
        ],
        xaxis=framed | {"domain": [0, 0.49], "range": x_range},
        xaxis2=framed | {"domain": [0.51, 1], "range": x_range, "matches": "x", "anchor": "y2"},
        yaxis=framed | {"range": y_range},
        yaxis2=framed | {"range": y_range, "matches": "y", "anchor": "x2"},
        annotations=[
            style.title(_heading("Before", metadata, metadata.image_embeddings), 0, 1),
            style.title(_heading("After", metadata, run.result.image_embeddings), 0.51, 1),
        ],
        margin={"l": 4, "r": 4, "t": 56, "b": 4},
        height=460,
        dragmode="zoom",
    )


def _heading(side: str, metadata: RunMetadata, embeddings: np.ndarray) -> str:
    own = (embeddings * metadata.text_embeddings[metadata.labels]).sum(-1)
    is_concept = metadata.labels < metadata.num_concepts
    groups = {"concept": own[is_concept], "kept": own[~is_concept]}
    means = ", ".join(f"{word} {each.mean():.3f}" for word, each in groups.items() if len(each))
    return f"<b>{side}</b><br>mean cosine to own name:<br>{means}"


def _panel(metadata: RunMetadata, images: np.ndarray, names: np.ndarray) -> list[Trace]:
    labels = metadata.labels
    concepts = metadata.num_concepts
    labelled = list(dict.fromkeys([*range(concepts), *labels.tolist(), *range(len(names))]))[
        :_MOST_LABELS
    ]
    texts = [style.label(metadata.class_names[label]) for label in labelled]
    texts[:concepts] = map("<b>{}</b>".format, texts[:concepts])

    def marks(places: np.ndarray, classes: np.ndarray, size: int, symbol: str) -> Trace:
        # Reversed, so that the concept is drawn last, on top.
        marker = {
            "color": [_colour(label - concepts) for label in classes[::-1]],
            "size": [size if label >= concepts else 1.4 * size for label in classes[::-1]],
            "symbol": symbol,
            "line": {"color": "white", "width": 0.6},
        }
        tips = [
            [index if symbol == "circle" else None, metadata.class_names[label]]
            for index, label in enumerate(classes)
        ]
        x, y = numbers(places[::-1].T)
        return scatter("markers", x=x, y=y, marker=marker, customdata=tips[::-1])

    return [
        marks(images, labels, 7, "circle"),
        marks(names, np.arange(len(names)), 14, "star"),
        scatter(
            "text",
            x=numbers(names[labelled, 0]),
            y=numbers(names[labelled, 1] + 0.03 * np.ptp(names[:, 1])),
            text=texts,
            textposition="top center",
        ),
    ]


def _colour(kept: int) -> str:
    return _KEPT_COLOURS[kept % len(_KEPT_COLOURS)] if kept >= 0 else style.CONCEPT
