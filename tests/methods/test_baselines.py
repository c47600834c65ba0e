"""Each baseline's defining property, on a small random model."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from diet_core import DietError, Task, embed, export_merged, load_run, save_run, unlearn
from diet_core.methods import METHODS
from diet_core.methods.base import RetainInputs
from diet_core.methods.baselines.salun import forget_gradients
from diet_core.methods.baselines.scissorhands import TRIMMED_SHARE, without_conflict
from tests.stock import shot_paths
from tests.trainers import train_to_the_end, trainer_for


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.fixture
def trainer(small_task, quick):
    return lambda method, **changes: trainer_for(small_task, quick(method=method, **changes))


@pytest.mark.parametrize(("family", "depth"), [("siglip", "readout"), ("clip", 2)])
@pytest.mark.parametrize(
    "method", [name for name, spec in METHODS.items() if spec.needs.vision_tower]
)
def test_what_is_saved_gives_the_runs_embeddings(
    small_task, quick, tmp_path, method, family, depth
):
    run = unlearn(
        small_task,
        quick(family, method=method, depth=depth, brake=family == "clip").without_unread(),
    )
    ours = run.result.image_embeddings[:4]
    assert np.abs(ours - run.metadata.image_embeddings[:4]).max() > 1e-4
    save_run(run, tmp_path)
    saved = embed(load_run(tmp_path), shot_paths(run))
    np.testing.assert_array_equal(saved, embed(run, shot_paths(run)))
    # Guarded's steep gate magnifies float32's rounding: another batch size alone moves it by 3e-5.
    np.testing.assert_allclose(saved, ours, atol=2e-4 if method == "guarded" else 2e-5)


@pytest.mark.parametrize("method", METHODS)
def test_retain_images_reach_only_who_needs_them_and_are_never_measured(small_task, quick, method):
    metadata = unlearn(
        small_task, quick(method=method, epochs=1, per_class=64).without_unread()
    ).metadata
    assert bool(metadata.training_images) == METHODS[method].needs.retain_images
    assert not {p.digest for p in metadata.training_images} & {p.digest for p in metadata.images}


def test_a_method_that_needs_retain_images_says_so(birds, quick):
    with pytest.raises(DietError, match="trains on pictures of the kept classes"):
        unlearn(Task.from_pictures(birds, "bird", "flag"), quick(method="ft"))


@pytest.mark.parametrize("method", ["salun", "gs-lora"])
def test_the_depth_bounds_what_changes(small_task, quick, method):
    edit = unlearn(small_task, quick(method=method, depth=1)).result.edit
    layers = {name.split(".layers.")[-1].split(".")[0] for name in {**edit.tensors, **edit.factors}}
    assert layers == {"2", "vision_model"}  # the last of three blocks, and the head


def test_ascent_raises_the_concepts_cross_entropy_without_retain_images(trainer):
    ascent = trainer("ga")
    steps = train_to_the_end(ascent)
    assert not isinstance(ascent.inputs, RetainInputs)
    assert steps[-1].losses["forget"] > steps[0].losses["forget"]
    assert steps[0].losses["total"] == -steps[0].losses["forget"]


def test_ascent_on_weights_also_lowers_the_retain_loss(trainer):
    first, *_, last = (step.losses for step in train_to_the_end(trainer("ga-weights", epochs=10)))
    assert first["total"] == pytest.approx(first["retain"] - first["forget"], abs=1e-5)
    assert last["forget"] > first["forget"]
    assert last["retain"] < first["retain"]


def test_fine_tuning_never_learns_from_the_shots(trainer):
    first = trainer("ft")
    inputs = trainer("ft").inputs
    second = type(first)(replace(inputs, shots=-inputs.shots))
    steps = train_to_the_end(first)
    train_to_the_end(second)
    assert steps[-1].losses["retain"] < steps[0].losses["retain"]
    assert torch.equal(flat(first.model.trainable()), flat(second.model.trainable()))


@pytest.mark.parametrize("method", ["salun", "salun-star"])
def test_salun_changes_only_the_salient_half(trainer, method):
    salun = trainer(method)
    before = flat(salun.model.trainable())
    mask = flat(salun.method.masks)
    saliency = flat(forget_gradients(salun.model, salun.inputs)).abs()
    steps = train_to_the_end(salun)
    changed = flat(salun.model.trainable()) != before
    assert mask.float().mean() == pytest.approx(0.5, abs=0.01)
    assert saliency[mask].min() >= saliency[~mask].max()
    assert changed[mask].float().mean() > 0.9
    assert not changed[~mask].any()
    assert (salun.method.wrong_labels != 0).all()
    losses = steps[0].losses
    assert losses["total"] == pytest.approx(losses["relabelled"] + losses.get("retain", 0))


def test_scissorhands_first_resets_the_most_sensitive_weights(trainer):
    scissors = trainer("scissorhands")
    before = flat(scissors.model.trainable())
    sensitivity = (before * flat(forget_gradients(scissors.model, scissors.inputs))).abs()
    losses = list(scissors.train_epoch())[-1].losses
    changed = flat(scissors.model.trainable()) != before
    assert changed.float().mean() == pytest.approx(TRIMMED_SHARE, abs=0.001)
    assert sensitivity[changed].min() >= sensitivity[~changed].max()
    assert losses["total"] == pytest.approx(losses["retain"] - 0.05 * losses["forget"])


def test_scissorhands_removes_a_conflict_and_leaves_agreement():
    forgetting = (torch.tensor([2.0, 0.0]),)
    assert without_conflict([torch.tensor([-1.0, 3.0])], forgetting)[0].tolist() == [0, 3]
    assert without_conflict([torch.tensor([1.0, 3.0])], forgetting)[0].tolist() == [1, 3]


@pytest.mark.parametrize("method", ["gs-lora", "gs-lora-star"])
def test_gs_loras_penalty_starts_after_a_fifth_of_the_steps(trainer, method):
    for step in train_to_the_end(trainer(method, recipe="original", epochs=10)):
        losses = step.losses
        expected = 0.3 * (100 - losses["forget"]) + losses.get("retain", 0)
        assert losses["sparsity"] > 0
        assert losses["total"] == pytest.approx(
            expected + 0.1 * losses["sparsity"] * (step.epoch >= 2)
        )


def test_gs_loras_penalty_shrinks_whole_groups(trainer, monkeypatch):
    monkeypatch.setattr("diet_core.methods.baselines.gs_lora._FORGET_WEIGHT", 0)
    sparse = trainer("gs-lora-star", depth="all", recipe="original", epochs=40, learning_rate=0.01)
    before = sparse.method.group_norms()
    train_to_the_end(sparse)
    assert len(before) == 4
    assert all(".mlp." in name for name in sparse.model.adapted_layers)
    assert (sparse.method.group_norms() < 0.2 * before).all()


def test_null_space_leaves_nothing_along_the_name_and_needs_no_shots(small_task, quick, tmp_path):
    run = unlearn(small_task, quick(method="null-space", shots=0))
    before = run.metadata.image_embeddings
    name = run.metadata.text_embeddings[0]
    expected = before - np.outer(before @ name, name)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(run.result.image_embeddings, expected, atol=1e-6)
    save_run(run, tmp_path / "run")
    with pytest.raises(DietError, match="projection"):
        export_merged(run, tmp_path / "merged")


def test_the_ablations_replace_transport_and_the_names(trainer):
    steps = train_to_the_end(trainer("diet", targets="random"))
    assert all(s.losses["ot"] == 0 and (s.targets == steps[0].targets).all() for s in steps)
    random = trainer("diet", prototypes="random")
    assert (
        random.method.loss.prototypes @ random.inputs.retain_text_embeddings.T
    ).abs().max() < 0.7
