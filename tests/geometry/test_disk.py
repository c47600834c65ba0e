import numpy as np
import pytest

from diet_core.geometry.disk import between_rim_points, rim_angles, separated


def distance(a, b):
    return 2 * np.arctanh(np.abs((a - b) / (1 - np.conj(a) * b)))


def test_the_concept_stands_alone_at_the_bottom_and_similar_names_together():
    names = np.array([[1, 1, 1], [1, 0, 0.1], [0, 1, 0], [1, 0, 0], [0, 1, 0.1]])
    angles = rim_angles(names, 1)
    rim = np.exp(1j * angles)
    assert rim[0] == pytest.approx(-1j)
    assert abs(rim[1:] - rim[0]).min() > 1
    assert abs(angles[[1, 2]] - angles[[3, 4]]) == pytest.approx(np.diff(np.sort(angles[1:]))[:2])


@pytest.mark.parametrize("seed", range(5))
def test_a_route_is_the_geodesic_between_its_ends(seed):
    start, end = np.random.default_rng(seed).uniform(-4, 4, 2)
    ends = between_rim_points(start, end, np.array([-1, 1]))
    assert ends == pytest.approx(np.exp(1j * np.array([start, end])))
    arc = between_rim_points(start, end, np.linspace(-0.9, 0.9, 9))
    assert distance(arc[:-1], arc[1:]).sum() == pytest.approx(distance(arc[0], arc[-1]))


def test_marks_on_one_spot_are_spread_within_the_disk():
    (places,) = separated(np.full((1, 16), 0.7j), np.full(16, 0.08))
    apart = abs(places[:, None] - places)[np.triu_indices(16, 1)]
    assert apart.min() > 0.12
    assert abs(places).max() < 0.92
    assert abs(places.mean() - 0.7j) < 0.2
