"""What the disk shows of a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from diet_core import Task, load_run, save_run, unlearn
from diet_core.figures.curves import accuracy_figure
from diet_core.figures.disk import disk_scene, scene_caption
from diet_core.figures.run_view import run_view
from diet_core.geometry.disk import project, rim_angles, sector_reach
from diet_core.geometry.poincare import busemann
from diet_core.methods.diet import DietLoss
from tests.recordings import recorded_run

SAMPLES = Path(__file__).parents[1] / "samples"


def groups_of(run):
    return {group["role"]: group for group in disk_scene(run)["groups"]}


def places(run, role):
    """[frames, pictures]"""
    return np.array([frame["points"] for frame in groups_of(run)[role]["frames"]]) @ [1, 1j]


@pytest.mark.parametrize("role", ["shot", "heldout", "retained"])
def test_every_picture_lies_where_its_embedding_and_the_names_put_it(recording, role):
    metadata, rows = recording.metadata, groups_of(recording)[role]["images"]
    angles = rim_angles(metadata.text_embeddings, 1)
    assert rows == metadata.rows(role)
    for frame, (images, texts) in zip((0, -1), recording.before_and_after, strict=True):
        logits = torch.tensor(metadata.logit_scale * images[rows] @ texts.T)
        expected = project(logits, torch.tensor(angles), sector_reach(angles)).numpy() @ [1, 1j]
        assert places(recording, role)[frame] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("epochs", [5, 130])
def test_a_run_under_way_is_drawn_as_its_replay_is(small_task, quick, epochs):
    run = unlearn(small_task, quick(epochs=epochs))
    for so_far in (1, 4, epochs * 3 // 4):
        live = replace(run, epoch_logs=run.epoch_logs[:so_far], result_if_finished=None)
        for role, group in groups_of(live).items():
            replay = groups_of(run)[role]["frames"]
            *earlier, last = group["frames"]
            assert earlier == replay[: len(earlier)]
            assert last in replay or last["epoch"] not in [frame["epoch"] for frame in replay]


def test_diet_loosens_the_kept_pictures_no_brake_scatters_them_and_guarded_leaves_them():
    def distance_moved(name):
        first, *_, last = places(recorded_run(name), "retained")
        return abs(last - first).mean()

    assert distance_moved("guarded") < 0.005
    assert 0.02 < distance_moved("first-run") < distance_moved("no-brake") / 2


def test_the_misnamed_pictures_arrive_at_their_new_names(recording):
    rim = np.exp(1j * np.array(disk_scene(recording)["angles"]))
    for role in ("shot", "heldout"):
        first, *_, last = places(recording, role)
        new_names = groups_of(recording)[role]["frames"][-1]["seen"]
        assert abs(first - rim[0]).max() < 0.3
        assert abs(last[:, None] - rim).argmin(-1).tolist() == new_names
        assert abs(last).mean() > 0.35


def test_without_pictures_of_kept_names_the_damage_check_is_drawn(birds, quick, tmp_path):
    task = Task.from_pictures(birds[:8], "bird", "mug, chair")
    save_run(unlearn(task, quick(learning_rate=0.5)), tmp_path)
    run = load_run(tmp_path)
    check, scene, damage = groups_of(run)["check"], disk_scene(run), run.result.damage_check
    assert [frame["epoch"] for frame in check["frames"]] == [0, 1, 2, 3]
    assert {scene["names"][label] for label in check["labels"]} >= {"flag", "house"}
    right = [np.equal(frame["seen"], check["labels"]).mean() for frame in check["frames"]]
    assert (right[0], right[-1]) == pytest.approx((damage.before, damage.after))
    assert abs(np.diff(places(run, "check"), axis=0)).mean() > 0.05
    assert run_view(run)["scores"][-1]["values"][-1] == [3, pytest.approx(damage.after), None]
    assert accuracy_figure(run)["data"][-1]["y"] == pytest.approx(right, abs=1e-5)


def test_a_kept_name_with_built_in_photos_is_measured_on_them(birds, quick):
    run = unlearn(Task.from_pictures(birds[:8], "bird", "Pug, chair"), quick())
    kept = [image.name for image in run.metadata.images if image.role == "retained"]
    assert [name.partition("/")[0] for name in kept] == ["pug", "pug"]
    assert groups_of(run).keys() == {"check", "retained", "shot", "heldout"}


@pytest.mark.parametrize(
    "changes", [{}, {"clip_radius": 2}, {"equations": "text", "clip_radius": 0.2}]
)
def test_the_busemann_values_are_those_of_the_loss(birds, quick, changes):
    run = unlearn(Task.from_pictures(birds[:4], "bird", "flag"), quick(**changes))
    texts, frame = torch.tensor(run.texts_after), groups_of(run)["shot"]["frames"][-1]
    loss = DietLoss(texts, run.settings.hyperparameters)
    points = loss.into_ball(10 * torch.tensor(run.result.image_embeddings))
    to_own, to_target = busemann(points, loss.prototypes).T.tolist()
    assert (frame["toOwn"], frame["toTarget"]) == tuple(
        pytest.approx(values, abs=2e-3) for values in (to_own, to_target)
    )


@pytest.mark.parametrize("sample", ["run-v1", "run-v2"])
def test_an_earlier_run_shows_its_kept_pictures_before_and_after(sample):
    run = load_run(SAMPLES / sample)
    frames = groups_of(run)["retained"]["frames"]
    assert [frame["epoch"] for frame in frames] == [0, run.epoch_logs[-1].epoch]
    assert "not measured in this epoch" in scene_caption(run)
