import math
import pickle

import numpy as np
import pytest
import torch

from diet_core import DietError, Settings, Task, unlearn
from diet_core.figures.curves import accuracy_caption
from diet_core.methods.diet import DietLoss
from diet_core.models.encoder import Encoder
from diet_core.training.pipeline import collect_run, run_events
from diet_core.training.trainer import Schedule
from diet_core.utils.progress import drain


def run_of(events):
    return drain(collect_run(events))


def test_rate_is_cosine_decay_divided_by_the_brakes():
    expected = 2e-5 + (1e-3 - 2e-5) * (1 + math.cos(math.pi * 0.3)) / 2
    assert Schedule(1e-3, 10).rate == pytest.approx(1e-3)
    assert Schedule(1e-3, 10, steps=3, brakes=2).rate == pytest.approx(expected / 100)
    assert Schedule(1e-6, 10, steps=10).rate == pytest.approx(1e-6)


@pytest.mark.parametrize("depth", ["readout", "all"])
def test_the_seed_alone_decides_a_run(small_task, quick, depth):
    first = unlearn(small_task, quick(depth=depth))
    torch.manual_seed(123)
    state = torch.get_rng_state()
    again, other = (unlearn(small_task, quick(depth=depth, seed=seed)) for seed in (0, 1))
    assert np.array_equal(first.result.image_embeddings, again.result.image_embeddings)
    assert first.epoch_logs[-1].losses != other.epoch_logs[-1].losses
    assert torch.equal(torch.get_rng_state(), state)


def test_interleaved_runs_equal_runs_made_alone(small_task, quick, tiny_run):
    other = run_events(small_task, quick(seed=5, epochs=50, depth="all"))
    run = run_of((next(other), event)[1] for event in run_events(small_task, quick()))
    assert np.array_equal(run.result.image_embeddings, tiny_run.result.image_embeddings)


def test_images_of_kept_classes_have_no_say(birds, small_task, quick, tiny_run):
    task = Task.from_pictures(birds, "bird", small_task.retain)
    run = unlearn(task, quick(template=small_task.template))
    assert [log.losses for log in run.epoch_logs] == [
        pytest.approx(log.losses) for log in tiny_run.epoch_logs
    ]
    assert run.after.retain is None
    assert run.result.damage_check.pictures > 0


def test_events_survive_pickling(small_task, quick, tiny_run):
    run = run_of(pickle.loads(pickle.dumps(event)) for event in run_events(small_task, quick()))
    assert run.after == tiny_run.after


def test_stopping_keeps_the_model_as_it_stands(small_task, quick):
    answers = iter([False, False, True])
    run = run_of(run_events(small_task, quick(epochs=9), lambda: next(answers)))
    assert (run.result.ending, run.result.optimizer_steps, run.epoch_logs[-1].epoch) == (
        "stopped",
        2,
        2,
    )


def test_one_image_and_one_name(birds, quick):
    run = unlearn(Task.from_pictures(birds[0], "bird", "flag"), quick())
    assert run.after.forget_heldout is None
    assert run.epoch_logs[-1].losses["rep"] == 0
    assert run.epoch_logs[-1].losses["total"] < run.epoch_logs[0].losses["total"]


def test_more_shots_than_a_batch_take_several_steps(birds, quick):
    flags = birds[0].parent.with_name("flag")
    run = unlearn(Task.from_pictures([*birds, flags], "bird", "fruit, house"), quick(shots=40))
    assert run.result.optimizer_steps == 6
    assert run.epoch_logs[0].plan.sum() == pytest.approx(1)


@pytest.mark.parametrize("epochs", [3, 10, 30])
def test_evaluation_between_epochs_costs_no_more_than_training_and_is_labelled(quick, epochs):
    run = unlearn(Task.built_in(), quick(depth=1, shots=16, epochs=epochs, per_class=8))
    first, *between, last = run.epoch_logs
    subsets = [log.retain_subset for log in between if log.accuracy.retain is not None]
    assert subsets == [48] * len(subsets)
    assert bool(subsets) == (epochs > 3)
    assert len(subsets) * (48 + 16) <= 2 * 16 * epochs
    assert (first.retain_subset, last.retain_subset) == (None, None)
    assert ("48 of 88" in accuracy_caption(run)) == bool(subsets)
    assert between[0].accuracy.retain is None


def test_a_loss_that_is_not_finite_is_explained(small_task, quick, monkeypatch):
    monkeypatch.setattr(DietLoss, "as_cost", lambda _, distances: distances * math.nan)
    with pytest.raises(DietError, match="Lower the learning rate"):
        unlearn(small_task, quick())


def test_exhausted_memory_is_explained(small_task, quick, monkeypatch):
    monkeypatch.setattr(Encoder, "image_features", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(DietError, match="ran out of memory"):
        unlearn(small_task, quick())


@pytest.mark.parametrize(
    "bad", [{"epochs": 0}, {"depth": "deep"}, {"lambda_hyp": math.nan}, {"template": "a"}, {"x": 1}]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(DietError, match=next(iter(bad))):
        Settings(**bad)
