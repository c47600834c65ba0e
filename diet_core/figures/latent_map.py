"""One UMAP of the images before, the images after and the names, so that they can be compared.

The worker process that fits it imports this module, which therefore must not import torch.
"""

import os
import warnings
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np
from loky import get_reusable_executor

from diet_core.figures import style
from diet_core.figures.style import Figure, Trace, numbers, scatter
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.paths import cache_folder

CAPTION = (
    "One UMAP of all pictures (dots) and names (stars), so the panels compare. Pictures and "
    "names lie in two separate cones, which are laid over each other here. Training can turn the "
    "pictures toward the names' cone. Then all cosines rise, even the concept's own, and it is "
    "still forgotten if another name's rises more. Distances on a UMAP are only a guide."
)
_MIN_UMAP_POINTS = 8
_IDLE_SECONDS = 120  # after which the worker exits
# Cool colours only: warm ones mean the concept.
_KEPT_COLOURS = ("#1C86C8", "#56B4E9", "#5B5FC7", "#2A9D9F", "#8A8F98", "#9A8BD8", "#2F5F8F")
_MAX_LABELS = 40


def with_latent_map(run: Run) -> Run:
    """Return the run with its UMAP, which takes seconds or a minute."""
    return finish_map(run, start_map(run))


def start_map(run: Run) -> "Future[np.ndarray]":
    """Start fitting in a process of its own: UMAP compiles for a minute, and is not thread-safe."""
    before, after = run.metadata.image_embeddings, run.result.image_embeddings
    names = run.metadata.text_embeddings
    # Images and texts lie in separate cones. Centring each lets a name land among its images.
    points = np.concatenate(
        [before - before.mean(0), after - before.mean(0), names - names.mean(0)]
    )
    numba_cache = os.environ.get("NUMBA_CACHE_DIR") or str(cache_folder() / "numba")
    worker = get_reusable_executor(1, timeout=_IDLE_SECONDS, env={"NUMBA_CACHE_DIR": numba_cache})
    return worker.submit(_fit, points, run.settings.seed)


def finish_map(run: Run, fitting: "Future[np.ndarray]") -> Run:
    """Wait for the fit, and return the run with its map."""
    if error := fitting.exception():
        raise DietError(f"The map could not be drawn: {first_line(error)}") from error
    return replace(run, latent_map=fitting.result())


def map_figure(run: Run) -> Figure:
    """Draw the UMAP before and after, side by side."""
    metadata = run.metadata
    count = len(run.metadata.images)
    points = np.asarray(run.latent_map)
    before, after, names = np.split(points, [count, 2 * count])
    low, high = points.min(0), points.max(0)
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


def _fit(points: np.ndarray, seed: int) -> np.ndarray:
    if hasattr(os, "nice"):
        os.nice(19)  # training comes first
    if len(points) < _MIN_UMAP_POINTS:
        # Too few for neighbourhoods, where UMAP gives NaN: take the two main directions.
        left, lengths, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        return (left * lengths)[:, :2].astype(np.float32)
    import umap

    warnings.simplefilter("ignore")  # UMAP warns of its future defaults at every fit
    mapper = umap.UMAP(
        n_neighbors=min(15, len(points) - 1),
        min_dist=0.6,
        metric="cosine",
        init="pca",
        random_state=seed,
        n_jobs=1,
    )
    return mapper.fit_transform(points)


def _heading(side: str, metadata: RunMetadata, embeddings: np.ndarray) -> str:
    cosines = (embeddings * metadata.text_embeddings[metadata.labels]).sum(-1)
    is_concept = metadata.labels < metadata.num_concepts
    groups = {"concept": cosines[is_concept], "kept": cosines[~is_concept]}
    means = ", ".join(f"{word} {group.mean():.3f}" for word, group in groups.items() if len(group))
    return f"<b>{side}</b><br>mean cosine to own name:<br>{means}"


def _panel(metadata: RunMetadata, images: np.ndarray, names: np.ndarray) -> list[Trace]:
    labels, concepts = metadata.labels, metadata.num_concepts
    by_priority = dict.fromkeys([*range(concepts), *labels.tolist(), *range(len(names))])
    labelled = list(by_priority)[:_MAX_LABELS]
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
    """Return the colour of the kept class with this index. A negative one is a concept."""
    return _KEPT_COLOURS[kept % len(_KEPT_COLOURS)] if kept >= 0 else style.CONCEPT
