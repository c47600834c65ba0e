from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from diet_core import Task, load_run, save_run, unlearn
from diet_core.methods.base import RetainInputs
from diet_core.methods.guarded import Guarded
from diet_core.models.gated_units import GatedTower, GatedUnit, constant_reader
from tests.trainers import trainer_for


@pytest.fixture(scope="module", params=["siglip", "clip", "open_clip"])
def guarded(request, small_task, quick):
    """With names as distinct as a real model's, since a random one hardly tells them apart."""
    inputs = trainer_for(small_task, quick(request.param, method="guarded")).inputs
    drawn = F.normalize(torch.randn(6, inputs.text_embeddings.shape[1], generator=inputs.generator))
    template_embeddings = {0: F.normalize(drawn[0] + 0.3 * drawn[4:])}
    return Guarded(
        replace(inputs, text_embeddings=drawn[:4], template_embeddings=template_embeddings)
    )


def everything(method):
    return torch.ones(len(method.pooled), dtype=torch.bool)


def test_it_is_given_no_other_images(guarded):
    assert not isinstance(guarded.inputs, RetainInputs)
    assert guarded.inputs.labels.tolist() == [0] * 4


def test_the_gate_is_open_on_the_shots_and_shut_on_the_stand_ins(guarded):
    own = everything(guarded)
    norm = guarded.readout.mlp_norm
    gate, threshold = guarded.gate(0, own)
    assert (norm(guarded.pooled) @ gate - threshold).mean() == pytest.approx(1, abs=1e-4)
    contrast = norm(guarded.pooled.mean(0)) - norm(guarded.synthetic_negatives(0, own)).mean(0)
    assert contrast @ gate == pytest.approx(1 / (1 - guarded.opening), abs=1e-4)


def test_the_push_lowers_the_concept_and_spares_the_kept_names(guarded):
    own = everything(guarded)
    change = guarded.output_jacobian(own, guarded.inputs.text_embeddings) @ guarded.push(0, own)
    assert change[0] == pytest.approx(-1)
    assert change[1:].abs().max() < 0.05


def test_the_loss_is_the_documented_one(guarded):
    noise = torch.randn(guarded.before.shape, generator=torch.Generator().manual_seed(0))
    objective = guarded.objective(guarded.before + noise, torch.arange(4))
    change = (
        noise
        @ guarded.inputs.text_embeddings.T
        / (guarded.before.norm(dim=1) * guarded.margins)[:, None]
    )
    wanted = (change[:, 0] + guarded.drop).square().mean() + change[:, 1:].square().mean()
    assert objective.loss.item() == pytest.approx(wanted.item(), rel=1e-4)


def test_a_unit_adds_its_push_only_past_its_threshold(guarded):
    generator = torch.Generator().manual_seed(0)
    pooled, (gate, push) = (torch.randn(n, 32, generator=generator) for n in (64, 2))
    inputs = guarded.readout.mlp_norm(0.2 * pooled + pooled[0])
    threshold = (inputs @ gate).median()
    model = GatedTower(guarded.inputs.split_point, [GatedUnit(gate, threshold, push)], inputs)
    silent = model.tower.readout.mlp(inputs).detach()
    nn.init.ones_(model.strengths)
    added = model.tower.readout.mlp(inputs).detach() - silent
    wanted = torch.outer((inputs @ gate - threshold).relu(), push)
    assert (added - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("bias", [0.0, 0.2])
def test_a_constant_is_read_without_magnifying_rounding(bias):
    generator = torch.Generator().manual_seed(0)
    norm = nn.LayerNorm(64).requires_grad_(False)
    nn.init.constant_(norm.bias, bias)
    inputs = norm(
        torch.randn(64, generator=generator) + 0.1 * torch.randn(32, 64, generator=generator)
    )
    reader = constant_reader(norm, inputs)
    assert reader.norm() < 1
    assert (inputs @ reader - 1).abs().max() < 0.02
    if bias:
        assert (norm(torch.randn(32, 64, generator=generator)) @ reader - 1).abs().max() < 1e-3


def units_of(run):
    ((down, _),) = (each for name, each in run.result.edit.factors.items() if "fc2" in name)
    return down.argmax(1).tolist()


def test_each_concept_gets_a_unit_of_its_own_together_or_in_turn(quick):
    settings = quick(method="guarded", epochs=10)
    kept = ["fruit", "house"]
    first = unlearn(Task.built_in("bird", kept), settings)
    second = unlearn(Task.built_in("flag", kept).after(first), settings)
    assert len(set(units_of(second))) == 2
    assert units_of(second)[0] == units_of(first)[0]
    assert len(set(units_of(unlearn(Task.built_in(["bird", "flag"], kept), settings)))) == 2


@pytest.mark.parametrize("kept", [["flag"], ["bird!"], ["flag", "flag!"]])
def test_one_shot_and_awkward_names_give_a_finite_edit(quick, tmp_path, kept):
    save_run(unlearn(Task.built_in("bird", kept), quick(method="guarded", shots=1)), tmp_path)
    assert np.isfinite(load_run(tmp_path).result.image_embeddings).all()
