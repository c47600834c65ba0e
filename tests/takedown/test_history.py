"""`diet patch` goes by every step of an edit's history, or by the edit where that is unknown."""

import json
from functools import cache

import numpy as np
import pytest

from diet_core import DietError, Task, load_run, save_run, unlearn
from diet_core.takedown.policy import implied_policy
from diet_core.takedown.rows import steering_vectors_of
from diet_core.takedown.scanner import scanner_of
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import drain

DIET, GUARDED, MUTE = ("diet", "bird"), ("guarded", "flag"), ("mute", "zorblax")
GUARDED_TOO = ("guarded", "fruit")


@pytest.fixture(scope="module")
def chain(quick, tmp_path_factory):
    """Returns the folder of a run whose steps each had loose pictures of their own concept."""

    @cache
    def folder_of(*steps):
        method, concept = steps[-1]
        pictures = sorted((ASSETS / "collection" / concept).glob("*"))[:6]
        task = Task.from_pictures(pictures, concept, ["house", "drink"])
        if steps[:-1]:
            task = task.after(load_run(folder_of(*steps[:-1])))
        extra = {"recipe": "original"} if method == "gs-lora-star" else {}
        save_run(
            unlearn(task, quick(method=method, **extra)), folder := tmp_path_factory.mktemp("run")
        )
        return folder

    return folder_of


def as_version_3(folder, tmp_path):
    """Return the run as release 0.3 saved it: with the settings of one earlier run, and no more."""
    save_run(load_run(folder), tmp_path)
    summary = json.loads((tmp_path / "run.json").read_bytes())
    summary["start"].pop("embeddings", None)
    summary["start"]["settings"] = summary.pop("history")[-2]["settings"]
    del summary["is_history_complete"]
    (tmp_path / "run.json").write_text(json.dumps(summary | {"format_version": 3}))
    return load_run(tmp_path)


def patched_concepts(run):
    return {run.metadata.concepts[label] for label in steering_vectors_of(run).concepts}


@pytest.mark.parametrize("steps", [(DIET,), (DIET, GUARDED), (DIET, GUARDED, MUTE)])
def test_a_step_that_moves_every_picture_is_refused_however_far_back(chain, diet, steps, tmp_path):
    np.save(index := tmp_path / "index.npy", np.ones((2, 32), np.float32))
    status, error = diet(
        "patch", "--run", chain(*steps), "--index", index, "--out", tmp_path / "a.npy"
    )
    assert (status, "DIET moves every picture" in error) == (1, True)


@pytest.mark.parametrize("later", [(GUARDED_TOO,), (GUARDED_TOO, MUTE), (("mute", "vase"), MUTE)])
def test_an_earlier_concept_is_scanned_and_patched_as_its_own_run_would(chain, later):
    first, last = load_run(chain(GUARDED)), load_run(chain(GUARDED, *later))
    label = last.metadata.concepts.index("flag")
    assert label not in last.metadata.labels
    then, now = steering_vectors_of(first), steering_vectors_of(last)
    np.testing.assert_array_equal(now.directions[now.concepts == label], then.directions)
    assert len(then.directions) == 1
    old, new = drain(scanner_of(first)).functions_of(0), drain(scanner_of(last)).functions_of(label)
    np.testing.assert_allclose(new[0], old[0], rtol=1e-4)


@pytest.mark.parametrize(
    "steps",
    [
        (DIET, GUARDED, MUTE),
        (("gs-lora-star", "bird"), GUARDED, ("mute", "flag")),  # on the same layers as Guarded
        (GUARDED, GUARDED_TOO),  # the first concept's pictures were not kept
    ],
)
def test_an_older_run_is_refused_if_its_edit_holds_more_than_it_records(chain, steps, tmp_path):
    with pytest.raises(DietError, match="did not record every step"):
        steering_vectors_of(as_version_3(chain(*steps), tmp_path))


@pytest.mark.parametrize("steps", [(GUARDED, ("mute", "flag")), (MUTE, GUARDED)])
def test_an_older_run_is_patched_if_its_edit_holds_only_guardeds_units(chain, steps, tmp_path):
    assert patched_concepts(as_version_3(chain(*steps), tmp_path)) == {"flag"}


def test_a_history_stays_incomplete_in_later_runs(chain, quick, tmp_path):
    older = as_version_3(chain(DIET, GUARDED, MUTE), tmp_path)
    run = unlearn(Task.built_in("fruit", ["house"]).after(older), quick(method="guarded"))
    with pytest.raises(DietError, match="did not record every step"):
        steering_vectors_of(run)


def test_a_policys_queries_are_still_audited_after_a_further_run(built, quick):
    settings = quick(method="guarded", model=built.settings.model)
    run = unlearn(Task.built_in("fruit", ["house"]).after(built), settings)
    policy = implied_policy(run)
    bird = next(takedown for takedown in policy.takedowns if takedown.name == "bird")
    assert (bird.also, bird.fitted) == (("birb",), ("feathered thing, with wings",))
    assert policy.must_work == ("a red house", "soup; or stew, hot")
    assert patched_concepts(run) == {"bird", "fruit"}
