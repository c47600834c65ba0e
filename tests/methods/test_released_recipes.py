"""At depth "all", the LoRA baselines are what DIET's released code ran."""

import math
from collections import Counter

import pytest
import torch.nn.functional as F

from diet_core import Settings, unlearn
from tests.trainers import train_to_the_end, trainer_for


@pytest.mark.parametrize(
    ("method", "rate", "epochs", "rank"),
    [("ga", 2e-4, 30, 4), ("gs-lora", 2e-3, 20, 2), ("gs-lora-star", 2e-3, 20, 2)],
)
def test_every_block_has_the_published_settings(method, rate, epochs, rank):
    settings = Settings(method=method).changed(depth="all")
    assert (settings.starting_rate, settings.epochs, settings.rank) == (rate, epochs, rank)
    assert (settings.recipe, settings.brake) == ("released", False)
    assert settings.changed(depth="readout").used() == Settings(method=method).used()


def test_released_ascent_has_twice_the_scale_and_a_constant_rate(small_task, quick):
    released = trainer_for(small_task, quick("clip", method="ga", depth="all"))
    original = trainer_for(small_task, quick("clip", method="ga", depth="all", recipe="original"))
    assert (released.model.scale, original.model.scale) == (2, 1)
    assert {step.learning_rate for step in train_to_the_end(released)} == {2e-4}
    assert train_to_the_end(original)[-1].learning_rate < 1e-4


@pytest.mark.parametrize("method", ["gs-lora", "gs-lora-star"])
def test_released_gs_lora_adapts_attention_with_no_penalty(small_task, quick, method):
    trainer = trainer_for(small_task, quick("clip", method=method, depth="all"))
    inputs = trainer.inputs
    assert trainer.model.scale == pytest.approx(2.83, abs=0.01)
    assert {name.rpartition(".")[2] for name in trainer.model.adapted_layers} == set("qkv")

    scale = math.log(inputs.split_point.backbone.logit_scale)
    expected = F.cross_entropy(scale * inputs.cosines(trainer.model(inputs.shots)), inputs.labels)
    steps = [step.losses for step in train_to_the_end(trainer)]
    assert steps[0]["forget"] == pytest.approx(expected.item(), abs=1e-4)
    for losses in steps:
        without_penalty = 0.3 * (100 - losses["forget"]) + losses.get("retain", 0)
        assert losses["total"] == pytest.approx(without_penalty)


@pytest.mark.parametrize("per_class", [2, 20])
def test_released_gs_lora_takes_16_retain_images_from_what_the_test_set_leaves(
    small_task, quick, per_class
):
    shared = {"epochs": 1, "per_class": per_class}
    usual = unlearn(small_task, quick(method="null-space", per_class=per_class)).metadata
    released = unlearn(small_task, quick(method="gs-lora", depth="all", **shared)).metadata
    measured = {image.digest for image in released.images}
    assert measured == {image.digest for image in usual.images}
    assert not measured & {image.digest for image in released.training_images}

    tested = Counter(image.label for image in released.images)
    trained = Counter(image.label for image in released.training_images)
    for label, name in enumerate(small_task.retain, 1):
        left_over = len(small_task.retained_images[name]) - tested[label]
        assert trained[label] == min(16, left_over)
