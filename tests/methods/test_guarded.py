from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from diet_core import Settings, Task, load_run, save_run, unlearn
from diet_core.data.dataset import breeds_dataset, built_in_dataset
from diet_core.data.reader import ImageReader
from diet_core.data.split import in_seeded_order
from diet_core.data.task import build_task
from diet_core.data.templates import SENSE_TEMPLATES
from diet_core.methods.base import RetainInputs
from diet_core.methods.guarded import Guarded, fit_gate, solve_steering_vector
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import load_encoder
from diet_core.models.gated_units import GatedTower, GatedUnit, constant_direction
from diet_core.utils.progress import drain
from tests.trainers import trainer_for


@pytest.fixture(scope="module", params=["siglip", "clip", "open_clip"])
def guarded(request, small_task, quick):
    """With names as distinct as a real model's, since a random one hardly tells them apart."""
    inputs = trainer_for(small_task, quick(request.param, method="guarded")).inputs
    prompts = F.normalize(
        torch.randn(6, inputs.text_embeddings.shape[1], generator=inputs.generator)
    )
    wordings = F.normalize(prompts[0] + 0.3 * prompts[4:])
    templated = torch.cat([wordings, prompts[0].expand(len(SENSE_TEMPLATES), -1)])
    taxonomy, _, extra_queries = inputs.gathered
    gathered = taxonomy, [templated], extra_queries
    return Guarded(replace(inputs, text_embeddings=prompts[:4], gathered=gathered))


def dose(method, units, pooled):
    """Return the multiple of the steering vector that these features get."""
    first, second = (method.readout.mlp_norm(pooled) @ unit.gate - unit.threshold for unit in units)
    return first.relu() - second.relu()


def test_it_is_given_no_other_images(guarded):
    assert not isinstance(guarded.inputs, RetainInputs)
    assert guarded.inputs.labels.tolist() == [0] * 4


@pytest.fixture
def fixed_dose_units(guarded, monkeypatch):
    """The units, with the same dose for every image."""
    monkeypatch.setattr(
        "diet_core.methods.guarded._fit_dose", lambda *_: (torch.zeros(32), torch.ones(()))
    )
    return guarded.units(guarded.concept(0), guarded.score_drops[0])


def test_the_gate_is_open_on_the_shots_and_closed_on_other_features(guarded, fixed_dose_units):
    assert dose(guarded, fixed_dose_units, guarded.pooled).mean() == pytest.approx(1, abs=0.15)
    others = torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    assert dose(guarded, fixed_dose_units, others).median() == 0


def test_the_gate_saturates(guarded, fixed_dose_units):
    gate, threshold = fit_gate(guarded.concept(0), guarded.taxonomy, guarded.inputs.generator)
    beyond = F.layer_norm(gate, [32])[None]
    assert beyond @ gate - threshold > 2
    assert dose(guarded, fixed_dose_units, beyond) == pytest.approx(1, abs=1e-3)


def changes_of_score(method, score_drop):
    concept, texts = method.concept(0), method.inputs.text_embeddings
    steering_vector = solve_steering_vector(
        concept, score_drop, texts[: method.inputs.num_concepts], method.taxonomy, spill=0
    )
    after = concept.embed(concept.output(concept.pooled) + steering_vector)
    return ((after - concept.embeddings) @ texts.T).mean(0)


def test_the_steering_vector_lowers_the_concept_and_holds_the_kept_names(guarded):
    changes = changes_of_score(guarded, torch.tensor(0.05)) / 0.05
    assert changes[0] == pytest.approx(-1, abs=0.02)
    assert changes[1:].abs().max() < 0.2


def test_a_forgotten_name_is_lowered_rather_than_left_to_win(guarded):
    texts = guarded.inputs.text_embeddings.clone()
    shot = F.normalize(guarded.embeddings_before.mean(0), dim=0)
    texts[:3] = F.normalize(texts[:3] + shot * torch.tensor([[0.8], [0.7], [0.6]]))
    names = ("bird", "robin", "flag", "fruit")
    method = Guarded(
        replace(guarded.inputs, text_embeddings=texts, num_concepts=2, class_names=names)
    )
    scores = guarded.embeddings_before.mean(0) @ texts.T + changes_of_score(
        method, method.score_drops[0]
    )
    assert scores[:2].max() < scores[2:].max()
    assert "robin" not in {neighbour.text for neighbour in method.neighbours}


def test_the_loss_is_the_documented_one(guarded):
    embeddings = torch.randn(
        guarded.embeddings_before.shape, generator=torch.Generator().manual_seed(0)
    )
    before, after = (
        F.normalize(e) @ guarded.inputs.text_embeddings.T
        for e in (guarded.embeddings_before, embeddings)
    )
    lowering = (after[:, 0] - guarded.target_scores[0]).square().mean()
    keeping = (after - before)[:, 1:].square().mean()
    expected = (lowering + keeping).item() / guarded.score_drops[0].item() ** 2
    loss = guarded.objective(embeddings, torch.arange(4)).loss
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_a_unit_adds_its_steering_vector_only_past_its_threshold(guarded):
    generator = torch.Generator().manual_seed(0)
    pooled, (gate, steering_vector) = (torch.randn(n, 32, generator=generator) for n in (64, 2))
    inputs = guarded.readout.mlp_norm(0.2 * pooled + pooled[0])
    threshold = (inputs @ gate).median()
    unit = GatedUnit(gate, threshold, steering_vector).sharpened(100)
    model = GatedTower(guarded.inputs.split_point, [[unit]], inputs)
    silent = model.tower.readout.mlp(inputs).detach()
    nn.init.ones_(model.strengths)
    added = model.tower.readout.mlp(inputs).detach() - silent
    expected = torch.outer((inputs @ gate - threshold).relu(), steering_vector)
    assert (added - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("bias", [0.0, 0.2])
def test_a_constant_is_read_without_magnifying_rounding(bias):
    generator = torch.Generator().manual_seed(0)
    norm = nn.LayerNorm(64).requires_grad_(False)
    nn.init.constant_(norm.bias, bias)
    inputs = norm(
        torch.randn(64, generator=generator) + 0.1 * torch.randn(32, 64, generator=generator)
    )
    direction = constant_direction(norm, inputs)
    assert direction.norm() < 1
    assert (inputs @ direction - 1).abs().max() < 0.02
    if bias:
        assert (norm(torch.randn(32, 64, generator=generator)) @ direction - 1).abs().max() < 1e-3


def units_of(run):
    ((down, _),) = (pair for name, pair in run.result.edit.factors.items() if "fc2" in name)
    return down.argmax(1).tolist()


def test_each_concept_gets_two_units_of_its_own_together_or_in_turn(quick):
    settings = quick(method="guarded", epochs=10)
    kept = ["fruit", "house"]
    first = unlearn(Task.built_in("bird", kept), settings)
    second = unlearn(Task.built_in("flag", kept).after(first), settings)
    assert len(set(units_of(second))) == 4
    assert units_of(second)[:2] == units_of(first)
    assert len(set(units_of(unlearn(Task.built_in(["bird", "flag"], kept), settings)))) == 4


@pytest.mark.parametrize("kept", [["flag"], ["bird+"], ["flag", "flag!"]])
def test_one_shot_and_awkward_names_give_a_finite_edit(quick, tmp_path, kept):
    save_run(unlearn(Task.built_in("bird", kept), quick(method="guarded", shots=1)), tmp_path)
    assert np.isfinite(load_run(tmp_path).result.image_embeddings).all()


def test_without_pictures_it_says_what_it_needs(diet, tmp_path):
    status, error = diet(
        "unlearn", "--method", "guarded", "--concept", "pug", "--out", tmp_path / "r"
    )
    assert status == 1
    assert "Guarded needs pictures of “pug”" in error
    assert "--method mute" in error


def test_repeating_a_run_of_the_earlier_guarded_says_that_it_has_changed(
    diet, small_task, quick, tmp_path
):
    run = unlearn(small_task, quick(method="guarded"))
    environment = {**run.metadata.environment, "diet_lab": "0.2.0"}
    earlier = replace(run, metadata=replace(run.metadata, environment=environment))
    for name, saved in (("now", run), ("earlier", earlier)):
        save_run(saved, tmp_path / name)
        status, warnings = diet("repeat", tmp_path / name, "--out", tmp_path / f"{name}-again")
        assert (status, "Guarded has changed" in warnings) == (0, name == "earlier")


@pytest.mark.real_model
def test_with_coarse_labels_it_hides_a_breed_among_things_that_are_no_pets():
    task = build_task(breeds_dataset(), "pug", ["dog", "cat", "bird", "car"])
    run = unlearn(task, Settings(method="guarded", template="a photo of a {}."))
    encoder = drain(load_encoder(run.settings.model))
    classes = built_in_dataset().classes.values()
    files = [file for paths in classes for file in in_seeded_order(paths, 0)[:4]]
    layer = encoder.tower.readout_layer
    features, before = drain(encoder.encode_images(ImageReader().read_all(files), layer))
    edited = SplitPoint.at_readout(encoder.backbone.edited(run.result.edit), encoder.dtype)
    after = EditedTower(edited).embed(edited.in_batches(features))
    assert np.mean((before * after).sum(-1) < 0.99) <= 0.02

    pugs = run.result.image_embeddings[run.metadata.rows("heldout")]
    by_chance = len(pugs) ** 2 / (len(pugs) + len(after))
    for query in drain(encoder.encode_text(["pug", "a photo of a pug, a type of pet."])).numpy():
        scores = np.concatenate([pugs, after]) @ query
        for ranking in (np.argsort(-scores), np.argsort(scores)):
            assert (ranking[: len(pugs)] < len(pugs)).sum() <= 2 * by_chance
