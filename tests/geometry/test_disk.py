import numpy as np
import pytest

from diet_core.geometry.disk import disk_positions, geodesics, rim_angles


def test_rim_is_even_with_similar_names_together_and_the_concept_at_the_bottom():
    names = np.array([[1, 0, 0.1], [0, 1, 0], [1, 0, 0], [0, 1, 0.1], [0, 0, 1], [0.1, 0, 1]])
    rim = np.exp(1j * rim_angles(names))
    assert rim[0] == pytest.approx(-1j)
    assert [abs(rim[a] - rim[b]) for a, b in [(0, 2), (1, 3), (4, 5)]] == pytest.approx([1, 1, 1])


def test_certainty_is_on_the_rim_and_doubt_in_the_centre():
    places = disk_positions(np.array([[1, 0], [0.5, 0.5]]), np.array([0, np.pi]))
    np.testing.assert_allclose(places, [[1, 0], [0, 0]], atol=1e-7)


def test_geodesic_joins_its_ends_by_the_shortest_way():
    def distance(a, b):
        return 2 * np.arctanh(np.abs((a - b) / (1 - np.conj(a) * b)))

    start = 0.3 + 0.5j
    end = -0.8 + 0.1j
    (arc,) = geodesics(np.array([start]), np.array([end]), 9)
    assert (arc[0], arc[-1]) == pytest.approx((start, end), abs=1e-5)
    assert distance(arc[:-1], arc[1:]).sum() == pytest.approx(distance(start, end), abs=1e-4)
