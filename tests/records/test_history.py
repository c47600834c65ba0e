"""What a run was asked still counts any number of runs later."""

import numpy as np
import pytest

from diet_core import Settings, Task, load_run, save_run, unlearn
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.records.edit import Edit
from diet_core.records.history import spared_queries


@pytest.fixture
def going_on(quick, tmp_path_factory):
    """Makes a run after another, and opens it again from its folder."""

    def run(earlier, task, **values):
        task = task.after(earlier) if earlier else task
        save_run(unlearn(task, quick(**values)), folder := tmp_path_factory.mktemp("run"))
        return load_run(folder)

    return run


def named(concept):
    return Task.from_pictures([], concept, ["house"])


def test_also_and_spare_are_kept_two_runs_later(going_on):
    run = going_on(None, named("pug"), method="mute", also="mops", spare="pug nose")
    for concept in ("bird", "flag"):
        run = going_on(run, Task.built_in(concept, ["house"]), method="ga")
    history = run.metadata.history
    assert [(step.settings.method, step.concepts) for step in history] == [
        ("mute", ("pug",)),
        ("ga", ("bird",)),
        ("ga", ("flag",)),
    ]
    assert "mops" in run.metadata.forgotten_names
    assert "mops" in named("vase").after(run).start.forgotten_names
    assert spared_queries(history) == ["pug nose"]


def test_a_query_that_is_later_forgotten_by_name_is_no_longer_spared(going_on):
    run = going_on(None, named("pug"), method="mute", spare="Zorblax; pug nose")
    run = going_on(run, named("zorblax"), method="mute")
    assert spared_queries(run.metadata.history) == ["pug nose"]


@pytest.mark.real_model
def test_a_later_mute_leaves_working_what_an_earlier_one_spared():
    mute = Settings(method="mute", precision="float32")
    run = unlearn(named("pug"), mute.changed(spare="poodle"))
    run = unlearn(named("teapot").after(run), mute)
    run = unlearn(named("dog").after(run), mute)
    model, texts = load_base_model(run), ["poodle", "beagle"]
    before, after = (embed_texts(model, edit, texts) for edit in (Edit(), run.result.edit))
    poodle, beagle = np.sum(before * after, -1)
    assert (poodle > 0.99, beagle < 0.9) == (True, True)
