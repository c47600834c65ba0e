"""One task has one test set, and nothing that was trained on is in it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from diet_core import Settings, Task, load_run, save_run, unlearn
from diet_core.io.migration import migrate_run


def write_dataset(folder, sizes):
    """A folder of distinct noise for each class."""
    noise = np.random.default_rng(0)
    for name, size in sizes.items():
        (folder / name).mkdir(parents=True)
        for index in range(size):
            pixels = noise.integers(256, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{name}-{index}.png")
    return folder


def digests(summary, *roles):
    return {image["digest"] for image in summary["pictures"] if image["role"] in roles}


def scored(summary):
    return digests(summary, "heldout", "retained")


def trained(summary):
    return digests(summary, "shot") | {image["digest"] for image in summary["training_pictures"]}


@pytest.fixture(scope="module")
def many_classes(tmp_path_factory):
    sizes = {"rose": 32} | {f"flower{number}": 3 for number in range(80)}
    return Task.from_folders(write_dataset(tmp_path_factory.mktemp("flowers"), sizes), "rose")


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "ft"},
        {"method": "null-space", "shots": 0},
        {"depth": 1},
        {"depth": 1, "method": "gs-lora"},
        {"depth": "all", "brake": True, "epochs": 1},
        {"shots": 1},
        {"shots": 16},
    ],
    ids=str,
)
def test_the_test_set_is_the_same_and_covers_every_class(many_classes, quick, summary_of, changes):
    usual = summary_of(unlearn(many_classes, quick(per_class=8)))
    other = summary_of(unlearn(many_classes, quick(per_class=8, **changes)))
    assert scored(other) == scored(usual)
    assert len({image["label"] for image in other["pictures"]}) == 81
    assert not scored(other) & trained(other)


def test_a_baseline_below_the_readout_trains_on_every_class(many_classes, quick, summary_of):
    summary = summary_of(unlearn(many_classes, quick(method="ft", depth=1, epochs=1)))
    assert len({image["label"] for image in summary["training_pictures"]}) == 80


def test_more_classes_than_the_cap_each_get_a_test_image(quick, summary_of, tmp_path):
    sizes = {"rose": 2} | {f"c{number}": 1 for number in range(1040)}
    task = Task.from_folders(write_dataset(tmp_path, sizes), "rose")
    summary = summary_of(unlearn(task, quick(method="null-space")))
    assert len(digests(summary, "retained")) == 1040


def test_a_lone_run_says_when_its_shots_shrink_the_test_set(small_task, quick, summary_of):
    assert summary_of(unlearn(small_task, quick(shots=16)))["notices"] == []
    (notice,) = summary_of(unlearn(small_task, quick(shots=24)))["notices"]
    assert "leaves only 8 to test on. With 16 shots or fewer, the test would have 16" in notice


def test_a_small_test_set_beside_unused_images_is_explained(birds, quick, summary_of):
    (notice,) = summary_of(unlearn(Task.from_pictures(birds[:17], "bird", "flag"), quick()))[
        "notices"
    ]
    assert "Only 1 of the pictures" in notice


def test_a_version_1_chain_says_what_it_cannot_know():
    run = load_run(Path(__file__).parents[1] / "samples" / "run-v1-after")
    step = replace(run.metadata.history[0], settings=Settings(method="ft"))
    start = replace(run.metadata.start, history=(step,))
    after_a_baseline = migrate_run(replace(run, metadata=replace(run.metadata, start=start)))
    assert Task.built_in("drink").after(run).notices == ()
    assert "may be among" in Task.built_in("drink").after(after_a_baseline).notices[0]


def test_a_run_that_goes_on_scores_nothing_that_any_earlier_one_trained_on(
    quick, summary_of, tmp_path
):
    photos = write_dataset(tmp_path / "photos", dict.fromkeys("abcde", 8))
    run, seen = None, set()
    for step, (concept, method) in enumerate([("a", "gs-lora"), ("b", "diet"), ("c", "diet")]):
        task = Task.from_folders(photos, concept)
        run = unlearn(task.after(run) if run else task, quick(method=method, per_class=8, shots=2))
        summary = summary_of(run)
        assert scored(summary)
        assert not scored(summary) & seen
        seen |= trained(summary)
        save_run(run, tmp_path / str(step))
        run = load_run(tmp_path / str(step))


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "change", [{"method": "gs-lora"}, {"depth": "all"}, {"method": "null-space"}], ids=str
)
def test_a_runs_defaults_follow_a_new_method_or_depth(small_task, tiny, tmp_path, change, is_saved):
    values = {"model": tiny(), "shots": 2, "per_class": 1, "seed": 5}
    run = unlearn(small_task, Settings(**values))
    if is_saved:
        save_run(run, tmp_path)
        run = load_run(tmp_path)
    changed, fresh = run.settings.changed(**change), Settings(**values, **change)
    for name in ("epochs", "brake", "rank", "learning_rate", "seed"):
        assert getattr(changed, name, None) == getattr(fresh, name, None)


def test_given_values_survive_a_change_even_if_they_equal_the_default(small_task, quick):
    settings = unlearn(small_task, quick(learning_rate=6e-3, rank=4)).settings
    changed = settings.changed(seed=1).changed(method="gs-lora", depth=1)
    assert (changed.epochs, changed.learning_rate, changed.rank) == (3, 6e-3, 4)
