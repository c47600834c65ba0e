"""Training does not wait for the test images, and that changes nothing."""

import numpy as np
import pytest

from diet_core import Task, unlearn
from diet_core.figures.run_view import run_view
from diet_core.methods import METHODS
from diet_core.models.encoder import Encoder
from diet_core.training.pipeline import collect_run, run_events
from diet_core.training.trainer import Trainer
from diet_core.utils.progress import drain

TRAINING = [name for name, spec in METHODS.items() if spec.trains]


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))


def updates_of(task, settings):
    updates = []
    drain(collect_run(run_events(task, settings, preview=True), updates.append))
    return updates


def assert_same(run, other):
    for ours, theirs in zip(run.epoch_logs, other.epoch_logs, strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))
    assert np.array_equal(run.result.image_embeddings, other.result.image_embeddings)


@pytest.mark.parametrize(
    ("method", "depth"), [*((name, "readout") for name in TRAINING), ("diet", 1), ("ft", "all")]
)
def test_a_run_from_empty_caches_equals_one_from_full_ones(method, depth, small_task, quick):
    settings = quick(method=method, depth=depth, epochs=4 if depth == "readout" else 14)
    *earlier, cold = updates_of(small_task, settings)
    *later, warm = updates_of(small_task, settings)
    assert_same(cold, warm)
    assert sum(log.heldout_cosines is not None for log in cold.epoch_logs) > 2
    preview = [run for run in earlier if run.metadata.pending][-1]
    assert [log.losses for log in preview.epoch_logs] == [log.losses for log in warm.epoch_logs]
    pending = [score["pending"] for score in run_view(preview)["scores"]]
    assert pending == [0, cold.metadata.count("heldout"), cold.metadata.count("retained")]
    assert not any(run.metadata.pending for run in later)


def test_large_parameters_are_not_kept_for_long(small_task, quick, monkeypatch):
    monkeypatch.setattr("diet_core.training.measuring._MAX_SNAPSHOT_BYTES", 0)
    *earlier, cold = updates_of(small_task, quick(epochs=6))
    assert max(len(run.epoch_logs) for run in earlier if run.metadata.pending) == 2
    assert_same(cold, unlearn(small_task, quick(epochs=6)))


@pytest.mark.parametrize("depth", ["readout", 1, "all"])
def test_only_the_shots_are_encoded_before_training_which_is_done_once(quick, monkeypatch, depth):
    steps = []
    encode, update = Encoder.encode_pixels, Trainer._update

    def noting(self, pixels, layer):
        steps.extend(["encode"] * len(pixels))
        return encode(self, pixels, layer)

    monkeypatch.setattr(Encoder, "encode_pixels", noting)
    monkeypatch.setattr(Trainer, "_update", lambda *args: (steps.append("train"), update(*args)))
    updates_of(Task.built_in(), quick(shots=5, depth=depth))
    assert steps[:8] == ["encode"] * 5 + ["train"] * 3
    assert set(steps[8:]) == {"encode"}
