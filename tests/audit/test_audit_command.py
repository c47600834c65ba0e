"""`diet audit`, as a pipeline or a reviewer uses it."""

import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from diet_core import DietError, Task, __version__, audit_run, save_run, unlearn
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit, read_wordings, usual_checks
from diet_core.audit.summary import strict_failures, summarize
from diet_core.audit.verdict import judge
from diet_core.figures.audit_view import audit_board
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import drain

RECORDING = ASSETS / "recordings" / "first-run"


def test_the_json_says_what_was_audited(diet, tiny_run, tmp_path):
    save_run(tiny_run, tmp_path / "run")
    assert diet("audit", "--run", tmp_path / "run", "--out", tmp_path / "a.JSON")[0] == 0
    report = json.loads((tmp_path / "a.JSON").read_bytes())
    assert [check["name"] for check in report["checks"]] == list(usual_checks())
    assert all(
        {"concept", "after", "interval", "status"} <= check.keys() for check in report["checks"]
    )
    adapter = (tmp_path / "run" / report["adapter_file"]).read_bytes()
    assert report["adapter_sha256"] == hashlib.sha256(adapter).hexdigest()
    assert (report["format_version"], report["seed"], report["version"]) == (2, 0, __version__)
    assert report["model_fingerprint"] == tiny_run.metadata.model_fingerprint
    assert datetime.fromisoformat(report["date"]) <= datetime.now(UTC)
    assert report["data"]["unlisted_pictures"] == 8 * 8
    _, error = diet("audit", "--run", tmp_path / "run", "--out", tmp_path / "run" / "run.json")
    assert "left as it is" in error


@pytest.mark.real_model
def test_strict_follows_the_chosen_checks(diet, tmp_path):
    def status(checks, *flags):
        return diet("audit", "--run", RECORDING, "--checks", checks, *flags)[0]

    assert status("naming", "--strict", "--out", tmp_path / "a.json") == 0
    report = json.loads((tmp_path / "a.json").read_bytes())
    assert len(report["model_revision"]) == 40
    assert "not asked about tagging, other wordings" in report["conclusion"]
    assert (status("naming,search"), status("naming, Search", "--strict")) == (0, 3)
    assert status("siblings", "--strict") == 3
    assert status("serch") == 1


def test_a_run_without_pictures_is_audited_on_those_that_are_given(birds, quick, diet, tmp_path):
    run = unlearn(Task.from_pictures([], "bird", "flag"), quick(method="mute"))
    on_pictures = [check for check in audit_run(run).checks if check.name in ("naming", "search")]
    assert {check.status for check in on_pictures} == {"unmeasured"}
    save_run(run, tmp_path / "run")
    status, error = diet(
        "audit", "--run", tmp_path / "run", "--strict", "--out", tmp_path / "a.html"
    )
    assert (status, "Nothing was measured" in error) == (3, True)
    loose = audit_run(run, pictures=birds).provenance.data
    assert (loose.concept_pictures, loose.kept_pictures) == (len(birds), 0)
    labelled = audit_run(run, pictures=ASSETS / "collection").provenance.data
    assert (labelled.concept_pictures, labelled.kept_pictures) == (len(birds), 8)


def test_every_concept_is_audited_unless_one_is_named(quick):
    run = unlearn(Task.built_in(["bird", "flag"], ["fruit", "house"]), quick())
    every = audit_run(run, checks="naming,search,damage")
    assert every.concept == "bird"
    assert [(check.concept, check.name) for check in every.checks] == [
        *((concept, name) for concept in ("bird", "flag") for name in ("naming", "search")),
        (None, "damage"),
    ]
    one = audit_run(run, concept="Flag", checks="naming,search,damage")
    assert (one.concept, one.checks) == ("flag", every.checks[2:])


def test_pictures_for_several_concepts_have_to_say_which_they_show(birds, quick):
    run = unlearn(Task.from_pictures([], ["pikachu", "bird"], "flag"), quick(method="mute"))
    absent, present = audit_run(run, pictures=ASSETS / "collection", checks="naming").checks
    assert (absent.after, present.after is None) == (None, False)
    with pytest.raises(DietError, match="--concept"):
        audit_run(run, pictures=birds)
    assert audit_run(run, concept="bird", pictures=birds, checks="naming").checks == (present,)


def test_strict_needs_a_pass_for_every_concept_but_none_that_the_model_cannot_give(quick):
    task = Task.built_in(["bird", "flag"], ["fruit", "house"])
    run = unlearn(task, quick("clip"))
    audited = drain(audit(run, AuditPictures.of_task(task), checks=["naming,tagging,search"]))

    def with_statuses(*statuses):
        remaining = iter(statuses)
        findings = (
            replace(finding, status=next(remaining)) if finding.applies else finding
            for finding in audited.findings
            if finding.key == finding.check
        )
        return replace(audited, findings=tuple(findings))

    assert strict_failures(with_statuses(*["pass"] * 4), were_chosen=True) == []
    second_fails = with_statuses("pass", "pass", "pass", "fail")
    assert strict_failures(second_fails, were_chosen=False) == ["Failed: search (“flag”)."]
    assert [card["key"] for card in audit_board(second_fails)["cards"]][1:-1] == ["search-1"]
    one_gap = with_statuses("pass", "pass", "pass", "unmeasured")
    assert (len(strict_failures(one_gap, True)), len(strict_failures(one_gap, False))) == (1, 0)
    second_unseen = with_statuses("pass", "pass", "unmeasured", "unmeasured")
    assert "about forgetting “flag”" in strict_failures(second_unseen, were_chosen=False)[0]


def test_what_the_run_spared_is_searched_for(small_task, quick):
    run = unlearn(small_task, quick(method="mute"))
    settings = run.settings.changed(spare=["bird nest", "duck"])
    run = replace(run, metadata=replace(run.metadata, settings=settings))
    naming, search = drain(audit(run, AuditPictures(), checks=["wordings"])).findings
    # A kind that was spared is meant to find its pictures.
    assert search.parts.keys() - naming.parts.keys() == {"bird nest", "chance"}


def test_loose_pictures_get_no_verdict_from_clip_art(birds, quick):
    run = unlearn(Task.from_pictures(birds, "bird", "flag"), quick("clip"))
    checks = {check.name: check for check in audit_run(run).checks}
    for name in ("tagging", "search", "existing_index", "image_search", "probe", "relearning"):
        assert (checks[name].status, checks[name].after) == ("unmeasured", None)
    assert "labelled collection" in checks["search"].explanation
    assert "pass" not in (checks["damage"].status, checks["wordings"].status)


def test_wordings_of_ones_own_are_tried_whichever_checks_are_chosen(tiny_run):
    checks = audit_run(tiny_run, checks="naming", wordings="sparrow").checks
    assert [check.name for check in checks] == ["naming", "wordings"]


@pytest.mark.parametrize(
    ("method", "advice"), [("diet", "has to be rebuilt"), ("mute", "can stay")]
)
def test_a_runs_verdict_says_what_it_does_not_cover(small_task, quick, method, advice):
    coverage = judge(unlearn(small_task, quick(method=method))).notes[0]
    assert "An audit also checks tags, searches" in coverage
    assert advice in coverage


@pytest.mark.parametrize(
    ("typed", "wordings"),
    [
        ("a photo of a {name}", ["a photo of a {}"]),
        ("my {0}; a <class>\nthe %s", ["my {}", "a {}", "the {}"]),
        ("a {}, a type of pet", ["a {}, a type of pet"]),
        ('mops, carlin, "small, wrinkled dog"', ["mops", "carlin", "small, wrinkled dog"]),
        (" ; ", []),
    ],
)
def test_wordings_are_read_as_they_are_meant(typed, wordings):
    assert read_wordings([typed]) == wordings


@pytest.mark.parametrize(("typed", "message"), [("a {}, my {}", "2 places"), ("a {name", "brace")])
def test_a_wording_that_cannot_be_read_is_explained(typed, message):
    with pytest.raises(DietError, match=message):
        read_wordings([typed])


def test_the_answer_comes_first_and_in_plain_words(tiny_run):
    audited = drain(audit(tiny_run, AuditPictures(), checks=["naming, existing_index, damage"]))

    def answer(**statuses):
        findings = (
            replace(row, status=statuses.get(row.check, "pass")) for row in audited.findings
        )
        return str(summarize(replace(audited, findings=tuple(findings)))).splitlines()[0]

    assert answer(existing_index="fail").startswith(
        "The name is gone, but “bird” is not: it can still be found through a search of the old "
        "index. No harm was found to other classes."
    )
    assert answer(damage="fail").startswith(
        "“bird” could not be found through naming or a search of the old index. The edit harms "
    )
    assert "_" not in answer(naming="unmeasured", existing_index="unmeasured")
