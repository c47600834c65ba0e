from dataclasses import replace

import numpy as np
import pytest

from diet_core import Task, unlearn
from diet_core.figures.latent_map import with_latent_map


@pytest.mark.slow
def test_unchanged_images_land_in_the_same_place_in_both_panels(recording):
    embeddings = recording.metadata.image_embeddings[::6]
    unchanged = replace(
        recording,
        metadata=replace(recording.metadata, image_embeddings=embeddings),
        result_if_finished=replace(recording.result, image_embeddings=embeddings),
    )
    points = with_latent_map(unchanged).latent_map
    before, after, names = np.split(points, np.array([1, 2]) * len(embeddings))
    assert len(names) == len(recording.metadata.class_names)
    assert np.median(np.linalg.norm(before - after, axis=1)) < 0.1 * np.ptp(points, axis=0).max()


@pytest.mark.slow
def test_a_single_image_has_a_map(birds, quick):
    run = with_latent_map(unlearn(Task.from_pictures(birds[0], "bird", "flag"), quick()))
    assert run.latent_map.shape == (4, 2)
    assert np.isfinite(run.latent_map).all()
