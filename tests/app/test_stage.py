"""What the page is told of runs: links, going on, stopping, and the audit of the run on show."""

import json

import numpy as np
import pytest

from tests.app.conftest import ENDLESS


def test_a_link_makes_the_run_on_show_again_whatever_the_form_says(visit):
    page = visit(more_classes=["bengal"], lambda_rep=3, names="samoyed, persian", shots=3)
    page.estimate()
    clicked = [tile["id"] for tile in page.state()["picker"]["pictures"]["thumbnails"][20:23]]
    page.choose(picker=clicked)
    first = page.make_run()
    page.choose(seed=8, lambda_rep=9, picker=None)
    page.make_run()
    page.act("show", value=first)
    stage = page.state()["run"]
    assert "λ REP: 3" in stage["run"]["view"]["summary"]
    assert len({option["label"].partition(":")[2] for option in stage["runs"]["options"]}) == 3

    other = visit(epochs=7)
    assert "filled in" in other.arrive(fragment=stage["link"]["fragment"])["text"]
    ours, theirs = page.download(first), other.download(other.make_run())
    assert ours.metadata.images == theirs.metadata.images
    assert {image.digest for image in theirs.metadata.images[:3]} == set(clicked)
    assert np.array_equal(ours.result.image_embeddings, theirs.result.image_embeddings)


def test_going_on_outlives_a_refused_and_a_stopped_press(visit):
    blocker, page = visit(**ENDLESS, seed=11), visit(depth="all")
    page.choose(start=page.make_run())
    page.change("class", "bengal")
    assert "after run 1: DIET" in page.estimate()
    page.choose(epochs=None)
    assert page.unlearn()["refusal"] == "Epochs is empty. Type a number."

    blocker.press("Unlearn")
    page.choose(**ENDLESS)
    page.press("Unlearn")
    page.act("stop", kind="run")
    blocker.leave()
    stage = page.finish()
    assert stage["status"]["text"] == "Stopped. There is no new run. Still on show: run 1."
    assert not stage["run"]["isNew"]
    page.choose(epochs=1, per_class=1)
    assert page.download(page.make_run()).metadata.concepts == ("bengal", "pug")


def test_a_press_that_is_refused_during_a_run_does_not_hide_its_end(visit):
    page = visit(**ENDLESS, seed=12)
    page.press("Unlearn")
    page.choose(names="")
    page.press("Unlearn")
    page.act("stop", kind="run")
    stage = page.finish()
    assert (stage["refusal"], stage["status"]["text"][:7]) == ("", "Stopped")
    assert "name to keep" in stage["aside"]


def test_going_on_from_a_run_that_is_gone_is_refused(visit):
    assert "no longer has that run" in visit(start="0" * 32).unlearn()["refusal"]


@pytest.mark.parametrize("depth", ["readout", "all"])
def test_stop_keeps_what_was_trained_before_the_test_pictures_are_encoded(
    visit, depth, tmp_path, monkeypatch
):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    page = visit(**ENDLESS | {"depth": depth, "per_class": 2})
    page.press("Unlearn")
    live = next(stage for stage in page.follow() if stage["phase"] == "live")
    assert live["run"]["view"]["scores"][1]["pending"] == 16
    page.act("stop", kind="run")
    stage = page.finish()
    run = page.download(stage["run"]["id"])
    assert run.epoch_logs[-1].epoch >= live["run"]["view"]["lastEpoch"] > 0
    assert run.after.forget_heldout is not None


def test_the_form_says_what_is_folded_away(visit):
    page = visit(more_classes=["bengal"])
    assert page.estimate().startswith("Forgets “pug” and “bengal”.")


def test_the_audit_follows_the_run_on_show_and_keeps_its_table_over_a_typo(visit, birds):
    page = visit(shots=2)
    page.upload(birds[:4], "bird", "flag")
    first = page.make_run()
    table = page.audit()["board"]
    assert "--" not in json.dumps(table["cards"][0])
    page.choose(wordings="a {} of {")
    refused = page.audit()
    assert "stray brace" in refused["refusal"]
    assert refused["board"] == table
    page.choose(seed=4)
    page.make_run()
    assert "board" not in page.state("audit")["audit"]
    page.act("show", value=first)
    assert page.state("audit")["audit"]["board"] == table


def test_a_state_leaves_out_the_parts_that_the_page_has(visit):
    page = visit()
    whole = page.state()
    again = page.http.post("/lab/state", json={"have": list(page.parts)})
    assert len(again.content) < 5_000 < len(json.dumps(whole)) / 50
