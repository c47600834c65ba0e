from dataclasses import replace

import pytest
import torch

from diet_core import Settings, Task, audit_run, unlearn
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.relearning import RECOVERED, check_relearning
from diet_core.audit.runner import audit
from diet_core.data.dataset import Dataset, breeds_dataset
from diet_core.data.task import breeds_task, build_task
from diet_core.models import hardware
from diet_core.models.encoder import Encoder
from diet_core.progress import drain
from diet_core.records.edit import Edit
from diet_core.training.preparation import prepare


def findings_of(run, files, outside=None, **options):
    audited = drain(audit(run, AuditPictures(files, outside=outside), **options))
    return {each.key: each for each in audited.findings}


@pytest.mark.parametrize(
    "changes",
    [{}, {"depth": 2}, {"method": "salun"}, {"method": "null-space"}, {"method": "mute"}],
    ids=str,
)
def test_any_run_can_be_audited(small_task, quick, changes):
    run = unlearn(small_task, quick(**changes))
    found = findings_of(run, small_task.files, wordings=["sparrow", "my {} here"])
    assert found["naming"].after == run.after.forget_heldout
    assert {"sparrow", "my {} here"} < set(found["wordings"].parts)
    assert found["relearning"].curves
    assert len(found["outside"].parts) == 6


def test_without_the_images_only_relearning_is_left_out(tiny_run):
    found = findings_of(tiny_run, [])
    assert found["relearning"].sentence.startswith("Not measured")
    assert found["search"].after is not None


def test_a_concept_that_was_never_known_is_not_called_hard_to_teach(small_task, tiny_run):
    found = findings_of(tiny_run, small_task.files)["relearning"]
    assert found.before < 0.5
    assert "hardly knew" in found.sentence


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
    failed = {check.name for check in audit_run(run).checks if check.status == "fail"}
    assert failed >= {"tagging", "search", "existing_index", "image_search", "probe", "relearning"}


@pytest.mark.real_model
def test_guarded_holds_breeds_that_it_was_not_told_of_and_needs_mute_for_an_old_index():
    task = build_task(breeds_dataset(), "pug", "dog, cat, bird, car")
    guarded = unlearn(task, Settings(method="guarded"))
    both = unlearn(task.after(guarded), Settings(method="mute"))
    wanted = ["naming", "search", "reverse_search", "parent_search", "siblings", "existing_index"]
    for run, old_index in ((guarded, "fail"), (both, "pass")):
        statuses = {check.name: check.status for check in audit_run(run, checks=wanted).checks}
        assert statuses == dict.fromkeys(wanted, "pass") | {"existing_index": old_index}


@pytest.mark.real_model
def test_relearning_gives_both_verdicts():
    task = Task.built_in()
    evidence = drain(audit(unlearn(task), AuditPictures(), checks=["naming"])).evidence
    prepared = drain(prepare(task, Settings()))
    untouched = drain(check_relearning(evidence, prepared.split_point, Edit(), prepared.features))
    assert (untouched.status, untouched.curves[RECOVERED][0] > 0.8) == ("fail", True)

    features = list(prepared.features)
    donors = evidence.retained[::6]
    for row, donor in zip(evidence.heldout, donors, strict=False):
        features[row] = features[donor]
    others = replace(evidence, retained=sorted(set(evidence.retained) - set(donors)))
    assert drain(check_relearning(others, prepared.split_point, Edit(), features)).status == "pass"


@pytest.mark.parametrize("method", ["diet", "null-space"])
@pytest.mark.parametrize("has_retained_images", [True, False])
def test_an_outside_collection_of_the_runs_own_classes(birds, quick, method, has_retained_images):
    own = Task.built_in("bird", "flag")
    task = own if has_retained_images else Task.from_pictures(birds, "bird", "flag")
    outside = Dataset({name: own.retained_images[name] for name in own.class_names})
    found = findings_of(unlearn(task, quick(method=method)), task.files, outside=outside)
    assert found["outside"].sentence.startswith("Not measured")
