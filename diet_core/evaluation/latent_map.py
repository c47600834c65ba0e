"""One UMAP of the images before, the images after and the names, so that they compare."""

import os
import warnings
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
from loky import get_reusable_executor

from diet_core.config.paths import cache_folder
from diet_core.errors import DietError, first_line
from diet_core.records.run import Run

_FEWEST_POINTS = 8
_IDLE_SECONDS = 120


def with_latent_map(run: Run) -> Run:
    """Return the run with its UMAP, which takes seconds or a minute."""
    return finish_map(run, start_map(run))


def start_map(run: Run) -> "Future[np.ndarray]":
    """Start fitting in a process of its own: UMAP compiles for a minute, and is not thread-safe."""
    before = run.metadata.image_embeddings
    after = run.result.image_embeddings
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


def _fit(points: np.ndarray, seed: int) -> np.ndarray:
    if hasattr(os, "nice"):
        os.nice(19)  # training comes first
    if len(points) < _FEWEST_POINTS:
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
