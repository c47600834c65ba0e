from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest

from diet_core import Settings, Task, embed, save_run, unlearn
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.audit.verdict import judge
from diet_core.data.dataset import BREEDS_FOLDER, BUILT_IN_FOLDER, breeds_dataset
from diet_core.data.task import breeds_task, build_task
from diet_core.models.hardware import best_device
from diet_core.models.loading import load_backbone
from diet_core.models.transformers_backbone import TransformersBackbone
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import drain
from tests.siglip_conversion import convert
from tests.stock import embeddings_by_transformers

pytestmark = pytest.mark.real_model


def few_pugs(count):
    """A task with so many pugs, and so little to encode."""
    task = build_task(breeds_dataset(), "pug", "birman, samoyed")
    return replace(task, concepts={"pug": task.concepts["pug"][:count]})


def shot_paths(run, folder=BREEDS_FOLDER):
    return [folder / image.name for image in run.metadata.images if image.role == "shot"]


def assert_forgot(run):
    assert run.before.forget_heldout >= 0.75
    assert run.after.forget_heldout <= 0.15
    assert run.after.retain >= 0.9 * run.before.retain


def test_defaults_forget_and_the_brake_ends_the_run():
    settings = Settings(per_class=4, precision="float32")  # one run, so the same on every machine
    run = unlearn(Task.built_in(), settings)
    assert_forgot(run)
    assert run.result.ending == "rest"
    unbraked = unlearn(Task.built_in(), settings.changed(brake=False))
    assert (unbraked.result.ending, unbraked.result.optimizer_steps) == ("epochs", 30)
    assert unbraked.after.retain < run.after.retain


@pytest.mark.parametrize("method", ["ga", "gs-lora", "gs-lora-star", "ga-weights", "salun"])
def test_baselines_forget_a_concept_that_has_no_look_alike(method):
    task = build_task(breeds_dataset(), "pug", "birman, keeshond, samoyed, siamese")
    assert_forgot(unlearn(task, Settings(method=method)))


def test_gs_lora_forgets_a_breed_among_look_alikes_that_it_was_not_tuned_on():
    others = "samoyed, keeshond, pomeranian, pug, chihuahua, american bulldog"
    run = unlearn(
        build_task(breeds_dataset(), "great pyrenees", others), Settings(method="gs-lora")
    )
    assert run.before.forget_heldout >= 0.75
    assert run.after.forget_heldout <= 0.15


def test_a_model_on_disk_loads_without_asking_the_hub(monkeypatch):
    fingerprint = load_backbone(DEFAULT_MODEL).fingerprint
    asked = []

    def refuse(request):
        asked.append(request.url)
        raise AssertionError("The network was used.")

    monkeypatch.setitem(huggingface_hub.get_session().event_hooks, "request", [refuse])
    assert TransformersBackbone(DEFAULT_MODEL, best_device()).fingerprint == fingerprint
    assert asked == []


@pytest.mark.parametrize("settings", [{}, {"method": "subspace", "shots": 0}], ids=str)
def test_defaults_forget_a_breed_in_photos(settings):
    assert_forgot(unlearn(breeds_task(), Settings(**settings)))


@pytest.mark.parametrize("depth", ["readout", "all"])
def test_stock_peft_gives_our_embeddings(tmp_path, depth):
    settings = Settings(depth=depth, shots=2, epochs=2, precision="float32", per_class=1)
    run = unlearn(few_pugs(3), settings.changed(learning_rate=5e-3))
    save_run(run, tmp_path)
    theirs = embeddings_by_transformers(DEFAULT_MODEL, shot_paths(run), tmp_path / "adapter")
    assert np.abs(theirs - run.metadata.image_embeddings[:2]).max() > 1e-3
    np.testing.assert_allclose(theirs, run.result.image_embeddings[:2], atol=2e-5)


def test_open_clip_agrees_on_the_same_weights(tmp_path):
    settings = Settings(precision="float32", shots=4, per_class=2)
    ours = unlearn(few_pugs(8), settings)
    theirs = unlearn(few_pugs(8), settings.changed(model=convert(DEFAULT_MODEL, tmp_path)))
    np.testing.assert_allclose(
        theirs.metadata.text_embeddings, ours.metadata.text_embeddings, atol=1e-5
    )
    # The libraries resize images with different code, which moves a few pixels by one level.
    assert (theirs.metadata.image_embeddings * ours.metadata.image_embeddings).sum(-1).min() > 0.999
    assert (theirs.result.image_embeddings * ours.result.image_embeddings).sum(-1).min() > 0.999
    assert theirs.after == ours.after
    assert ours.after.forget_shots == 0


def test_guarded_forgets_two_concepts_in_turn_and_spares_the_rest(tmp_path):
    settings = Settings(method="guarded", per_class=4)
    first = unlearn(Task.built_in("bird"), settings)
    run = unlearn(Task.built_in("house").after(first), settings)
    assert run.after.forget_heldout == 0
    assert judge(run).headline.endswith("names “house” and “bird”")
    assert run.after.retain >= 0.98 * run.before.retain
    for concept in (0, 1):
        findings = drain(
            audit(run, AuditPictures(), concept, checks=["search,wordings,damage"])
        ).findings
        statuses = {finding.key: finding.status for finding in findings}
        assert statuses["search"] == statuses["wordings"] == statuses["outside"] == "pass"
    save_run(run, tmp_path)
    paths = shot_paths(run, BUILT_IN_FOLDER)[:4]
    theirs = embeddings_by_transformers(DEFAULT_MODEL, paths, tmp_path / "adapter", True)
    # Not the run's own embeddings, which are rounded on a CPU that has bfloat16.
    np.testing.assert_allclose(theirs, embed(run, paths), atol=2e-5)
    assert np.abs(theirs - run.metadata.image_embeddings[:4]).max() > 0.01
    assert (theirs * run.result.image_embeddings[:4]).sum(-1).min() > 0.99


def test_a_muted_name_does_not_find_the_pictures_also_beside_guarded():
    task = breeds_task()
    guarded = unlearn(task, Settings(method="guarded"))
    for start in (task, task.after(guarded)):
        run = unlearn(start, Settings(method="mute"))
        tested = slice(run.metadata.count("shot"), None)
        scores = run.result.image_embeddings[tested] @ run.texts_after[0]
        top_labels = run.metadata.labels[tested][np.argsort(-scores)[:16]]
        assert (top_labels == 0).sum() <= 2
