import numpy as np
import pytest
import torch

from diet_core.geometry.disk import project, rim_angles, sector_reach


def places(logits, angles):
    points = project(torch.tensor(logits), torch.tensor(angles), sector_reach(angles))
    return points.numpy() @ [1, 1j]


def test_the_concept_is_at_the_bottom_and_similar_names_stand_together():
    names = np.array([[1, 1, 1], [1, 0, 0.1], [0, 1, 0], [1, 0, 0], [0, 1, 0.1]])
    angles = rim_angles(names, 1)
    assert np.exp(1j * angles[0]) == pytest.approx(-1j)
    assert np.diff(np.sort(angles)) == pytest.approx(2 * np.pi / 5)
    assert abs(angles[[1, 2]] - angles[[3, 4]]) == pytest.approx(2 * np.pi / 5)


def test_among_200_names_the_concept_has_room():
    rim = np.exp(1j * rim_angles(np.random.default_rng(0).normal(size=(200, 8)), 1))
    assert abs(rim[1:] - rim[0]).min() > 0.25


@pytest.mark.parametrize(("seed", "names"), list(enumerate([2, 3, 12, 200])))
def test_a_picture_lies_nearest_to_its_own_name_whatever_the_other_pictures(seed, names):
    draw = np.random.default_rng(seed)
    angles, logits = rim_angles(draw.normal(size=(names, 8)), 1), draw.normal(0, 3, (50, names))
    together = places(logits, angles)
    assert (abs(together[:, None] - np.exp(1j * angles)).argmin(-1) == logits.argmax(-1)).all()
    assert together == pytest.approx([places(row[None], angles)[0] for row in logits])
    assert places(logits + 7, angles + 1.1) == pytest.approx(together * np.exp(1.1j))


def test_a_picture_that_changes_its_name_passes_through_the_centre():
    leads = np.array([1e3, 2, 0.5, 1e-6, -1e-6, -0.5])
    logits = np.stack([leads, 0 * leads, 0 * leads - 50], -1)
    radii = abs(places(logits, np.arange(3) * 2.0))
    assert radii == pytest.approx([0.92, 0.736, 0.46, 0, 0, 0.46], abs=1e-3)


def test_further_names_follow_the_kept_ones():
    angles = rim_angles(np.eye(3), 1, num_extra=3)
    assert np.diff(np.sort(angles)) == pytest.approx(np.pi / 3)
    assert angles[3:].tolist() == np.sort(angles)[3:].tolist()
