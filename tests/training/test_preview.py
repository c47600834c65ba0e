"""Training is shown before the test images are encoded, and that changes nothing."""

import numpy as np
import pytest

from diet_core import Task, unlearn
from diet_core.models.encoder import Encoder
from diet_core.progress import drain
from diet_core.reporting.viewer.view import run_view
from diet_core.training.pipeline import collect_run, run_events


def updates_of(settings):
    updates = []
    drain(collect_run(run_events(Task.built_in(), settings, preview=True), updates.append))
    return updates


@pytest.mark.parametrize("method", ["diet", "guarded", "gs-lora", "salun"])
def test_the_run_repeats_its_preview_and_equals_one_from_full_caches(
    method, quick, monkeypatch, tmp_path
):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    settings = quick(method=method, epochs=4)
    *earlier, cold = updates_of(settings)
    preview = [run for run in earlier if run.metadata.pending][-1]
    warm = unlearn(Task.built_in(), settings)
    losses = [[log.losses for log in run.epoch_logs] for run in (preview, cold, warm)]
    assert losses[0] == losses[1] == losses[2]
    assert np.array_equal(cold.result.image_embeddings, warm.result.image_embeddings)
    pending = [score["pending"] for score in run_view(preview)["scores"]]
    assert pending == [0, cold.metadata.count("heldout"), cold.metadata.count("retained")]
    assert not any(run.metadata.pending for run in updates_of(settings))


def test_only_the_shots_are_encoded_before_the_first_epoch(quick, monkeypatch, tmp_path):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    encoded, encode = [], Encoder.encode_pixels

    def counting(self, pixels, layer):
        encoded.append(len(pixels))
        return encode(self, pixels, layer)

    monkeypatch.setattr(Encoder, "encode_pixels", counting)
    events = run_events(Task.built_in(), quick(shots=5), preview=True)
    next(event for event in events if hasattr(event, "losses"))
    assert sum(encoded) == 5
