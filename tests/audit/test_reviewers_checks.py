"""`membership` and `layer_probe`, on planted leaks and on edits without them."""

from dataclasses import replace

import numpy as np
import pytest

from diet_core import Task, audit_run, unlearn
from diet_core.audit.checks.membership import membership
from diet_core.audit.evidence import Subject
from diet_core.audit.pictures import ModelPair
from diet_core.audit.registry import Concept


def membership_of(recording, seed):
    before = recording.metadata.image_embeddings
    after = before + 0.01 * np.random.default_rng(seed).standard_normal(before.shape, np.float32)
    run = replace(recording, result_if_finished=replace(recording.result, image_embeddings=after))
    return membership(run, Subject.of_run(run, Concept(0, "pug")))


def test_an_edit_that_moves_its_shots_further_gives_them_away(recording):
    before = recording.metadata.image_embeddings
    after = recording.result.image_embeddings.copy()
    after[16:] = (before + after)[16:] / 2
    run = replace(recording, result_if_finished=replace(recording.result, image_embeddings=after))
    answer = membership(run, Subject.of_run(run, Concept(0, "pug")))
    assert (answer.status, answer.after > 0.95) == ("fail", True)


def test_an_edit_that_treats_all_alike_seldom_fails(recording):
    statuses = [membership_of(recording, seed).status for seed in range(200)]
    assert statuses.count("pass") >= 194


def test_too_few_pictures_give_no_pass(birds, quick):
    run = unlearn(Task.from_pictures(birds[:6], "bird", "flag"), quick(shots=3))
    assert audit_run(run, checks="membership").checks[0].status == "unmeasured"


@pytest.fixture(scope="module")
def run(quick):
    return unlearn(Task.built_in(), quick(depth="all", shots=8, per_class=8, learning_rate=0.05))


def test_the_layers_are_probed_only_on_request_and_are_the_edited_models(run):
    assert "layer_probe" not in [check.name for check in audit_run(run).checks]
    (finding,) = audit_run(run, checks="layer_probe").findings
    assert list(finding.parts) == ["block 1", "block 2", "block 3", "embedding", "chance"]
    assert any(before != after for before, after in finding.parts.values())


@pytest.mark.parametrize(("leaking", "status"), [("block 2", "fail"), (None, "pass")])
def test_a_concept_that_is_left_in_one_layer_fails(run, monkeypatch, leaking, status):
    draw = np.random.default_rng(0)

    def planted(models, images):
        is_bird = np.array([image.file.name.startswith("bird") for image in images])[:, None]
        readable, noise = (draw.normal(size=(len(images), 8)) for _ in range(2))
        readable += 5 * is_bird
        yield from ()
        return {
            name: (readable, readable if name == leaking else noise)
            for name in ("block 1", "block 2")
        }

    monkeypatch.setattr(ModelPair, "layer_means", planted)
    scrambled = draw.permutation(run.result.image_embeddings)
    hidden = replace(run, result_if_finished=replace(run.result, image_embeddings=scrambled))
    (check,) = audit_run(hidden, checks="layer_probe").checks
    assert check.status == status
    assert leaking is None or f"At “{leaking}”" in check.explanation
