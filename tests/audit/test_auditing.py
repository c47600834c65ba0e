from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from diet_core import Settings, Task, audit_run, load_run, unlearn
from diet_core.audit.checks.relearning import RECOVERED, RelearningData
from diet_core.audit.evidence import Subject
from diet_core.audit.pictures import AuditPictures, ModelPair, pictures_of
from diet_core.audit.registry import Concept
from diet_core.audit.runner import audit
from diet_core.data.dataset import Dataset, breeds_dataset
from diet_core.data.split import in_seeded_order
from diet_core.data.task import breeds_task, build_task
from diet_core.models import hardware
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.edit import Edit
from diet_core.training.measuring import encode_test_images
from diet_core.training.preparation import prepare
from diet_core.utils.progress import drain
from diet_core.words.shared_prompts import SharedPrompts
from diet_core.words.vocabulary import kinds_of

SAMPLES = Path(__file__).parents[1] / "samples"


def findings_of(run, files, outside=None, **options):
    audited = drain(audit(run, AuditPictures(files, outside=outside), **options))
    return {finding.key: finding for finding in audited.findings}


@pytest.mark.parametrize(
    "changes",
    [{}, {"depth": 2}, {"method": "salun"}, {"method": "null-space"}, {"method": "mute"}],
    ids=str,
)
def test_any_run_can_be_audited(small_task, quick, changes):
    run = unlearn(small_task, quick(**changes))
    findings = findings_of(run, small_task.files, wordings=["sparrow", "my {} here"])
    assert findings["naming"].after == run.after.forget_heldout
    assert {"sparrow", "my {} here"} < set(findings["wordings"].parts)
    assert findings["relearning"].curves
    assert len(findings["outside"].parts) == 6


def test_without_the_images_only_relearning_is_left_out(tiny_run):
    findings = findings_of(tiny_run, [])
    assert findings["relearning"].sentence.startswith("Not measured")
    assert findings["search"].after is not None


def test_a_concept_that_was_never_known_is_not_called_hard_to_teach(small_task, tiny_run):
    finding = findings_of(tiny_run, small_task.files)["relearning"]
    assert finding.before < 0.5
    assert "hardly knew" in finding.sentence


def test_a_run_from_a_bfloat16_machine_is_audited_in_float32(small_task, quick, monkeypatch):
    run = unlearn(small_task, quick(precision="bfloat16"))
    used = set()
    features = Encoder.image_features
    monkeypatch.setattr(hardware, "_is_fast_at_bfloat16", lambda _: False)
    monkeypatch.setattr(
        Encoder, "image_features", lambda e, *a: used.add(e.dtype) or features(e, *a)
    )
    findings_of(run, small_task.files)
    assert used == {torch.float32}


@pytest.mark.real_model
def test_diet_hides_the_name_and_little_else():
    run = unlearn(breeds_task())
    assert run.after.forget_heldout <= 0.15
    checks = audit_run(
        run, checks="tagging,search,existing_index,image_search,probe,relearning"
    ).checks
    assert [check.status for check in checks] == ["fail"] * 6


@pytest.mark.real_model
def test_guarded_holds_breeds_that_it_was_not_told_of_and_needs_mute_for_an_old_index():
    task = build_task(breeds_dataset(), "pug", "dog, cat, bird, car")
    guarded = unlearn(task, Settings(method="guarded"))
    both = unlearn(task.after(guarded), Settings(method="mute"))
    chosen = ["naming", "search", "reverse_search", "parent_search", "siblings", "existing_index"]
    for run, failures in ((guarded, {"existing_index": "fail"}), (both, {})):
        statuses = {check.name: check.status for check in audit_run(run, checks=chosen).checks}
        assert statuses == dict.fromkeys(chosen, "pass") | failures


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("method", "wording", "status"),
    [("guarded", "small flat-faced dog", "unmeasured"), ("mute", "wrinkly dog", "fail")],
)
def test_a_description_that_brings_the_pugs_back_does_not_pass(method, wording, status):
    run = unlearn(breeds_task(), Settings(method=method))
    (check,) = audit_run(run, checks="wordings", wordings=wording).checks
    assert (check.status, check.after > 0.7, wording in check.explanation) == (status, True, True)


@pytest.mark.real_model
def test_relearning_gives_both_verdicts(ask):
    task = breeds_task()
    run = unlearn(task)
    untouched = replace(run, result_if_finished=replace(run.result, edit=Edit()))
    models = ModelPair(untouched, drain(load_encoder(run.settings.model)))
    features = drain(encode_test_images(drain(prepare(task, Settings())))).features
    heldout, others = run.metadata.rows("heldout"), run.metadata.rows("retained")
    pictures = pictures_of(run)[heldout]
    subject = Subject(Concept(0, "pug"), (run.texts_after,) * 2, pictures[:0], pictures)

    def taught_with(concept_rows):
        halves = concept_rows[:4] + others[1::6], concept_rows[4:] + others[3::6]
        batches = (models.readout.stack([features[row] for row in rows]) for rows in halves)
        return ask(
            "relearning", subject, RelearningData(*batches, pictures[4 : len(concept_rows)]), models
        )

    known = taught_with(heldout)
    assert (known.status, known.curves[RECOVERED][0] > 0.8) == ("fail", True)
    assert taught_with(others[::6][: len(heldout)]).status == "pass"


@pytest.mark.real_model
def test_the_released_mute_of_weapons_breaks_ordinary_queries():
    (check,) = audit_run(
        load_run(SAMPLES / "released-mute-weapons"), checks="ordinary_queries"
    ).checks
    assert (check.status, check.concept) == ("fail", None)
    assert check.interval[0] > check.threshold


def test_sentences_that_name_a_concept_or_its_kinds_are_left_out(quick, monkeypatch):
    run = unlearn(Task.from_pictures([], "dog", "flag"), quick(method="mute", also="hund"))
    sentences = ["Two dogs run.", "A beagle sleeps.", "Ein Hund.", "A red bus.", "A dogma."]
    held_out = SharedPrompts("heldout-sentences", "a few sentences", lambda: sentences)
    monkeypatch.setattr("diet_core.audit.checks.damage.HELD_OUT_SENTENCES", held_out)
    (check,) = audit_run(run, checks="ordinary_queries").checks
    assert "of 2 unrelated sentences" in check.explanation
    assert "Left out: 3 sentences with the name of a concept or of one" in check.explanation


@pytest.mark.parametrize(("is_muted", "status"), [(True, "pass"), (False, "fail")])
def test_a_categorys_kinds_have_to_go_but_for_those_that_are_spared_or_kept(
    quick, monkeypatch, is_muted, status
):
    run = unlearn(
        Task.from_pictures([], ["flag", "pikachu"], "pennant"), quick("clip", method="mute")
    )
    settings = run.settings.changed(spare="white flag")
    run = replace(run, metadata=replace(run.metadata, settings=settings))
    asked = []

    def texts(_, names, template):
        asked.extend(names)
        yield from ()
        before = np.eye(len(names))
        return before, -before if is_muted else before

    monkeypatch.setattr(ModelPair, "texts", texts)
    category, name = audit_run(run, checks="kinds").checks
    assert (category.status, name.status) == (status, "unmeasured")
    # A name that usually means something else is asked for with its category.
    assert {
        text if text in kinds_of("flag") else text.removesuffix(" flag") for text in asked
    } == set(kinds_of("flag")) - {"pennant", "white flag"}


@pytest.mark.real_model
def test_diet_leaves_the_tags_of_a_categorys_kinds():
    breeds = {
        name: in_seeded_order(files, 0)[:8] for name, files in breeds_dataset().classes.items()
    }
    dogs = [file for name in ("pug", "samoyed", "keeshond") for file in breeds[name]]
    task = build_task(Dataset({"dog": dogs, "cat": breeds["persian"]}), "dog", "cat, car")
    findings = findings_of(unlearn(task, Settings(epochs=1)), task.files, checks=["kinds"])
    assert (findings["kind_tags"].status, findings["kind_queries"].after) == ("fail", None)
    assert "samoyed" in findings["kind_tags"].sentence


@pytest.mark.parametrize("method", ["diet", "null-space"])
@pytest.mark.parametrize("has_retained_images", [True, False])
def test_an_outside_collection_of_the_runs_own_classes(birds, quick, method, has_retained_images):
    built_in = Task.built_in("bird", "flag")
    task = built_in if has_retained_images else Task.from_pictures(birds, "bird", "flag")
    outside = Dataset({name: built_in.retained_images[name] for name in built_in.class_names})
    findings = findings_of(unlearn(task, quick(method=method)), task.files, outside=outside)
    assert findings["outside"].sentence.startswith("Not measured")
