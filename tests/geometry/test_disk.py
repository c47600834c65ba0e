import numpy as np
import pytest
from scipy.optimize import minimize

from diet_core.geometry.disk import CENTRE_PULL, busemann_barycentre, project, rim_angles


def drawn(seed, names):
    draw = np.random.default_rng(seed)
    weights = draw.dirichlet(np.full(names, draw.choice([0.02, 0.3, 3])), size=6)
    return weights, draw.uniform(-4, 4, names)


def test_the_concept_is_at_the_bottom_and_similar_names_stand_together():
    names = np.array([[1, 1, 1], [1, 0, 0.1], [0, 1, 0], [1, 0, 0], [0, 1, 0.1]])
    angles = rim_angles(names, 1)
    assert np.exp(1j * angles[0]) == pytest.approx(-1j)
    assert np.diff(np.sort(angles)) == pytest.approx(2 * np.pi / 5)
    assert abs(angles[[1, 2]] - angles[[3, 4]]) == pytest.approx(2 * np.pi / 5)


def test_among_200_names_the_concept_has_room():
    rim = np.exp(1j * rim_angles(np.random.default_rng(0).normal(size=(200, 8)), 1))
    assert abs(rim[1:] - rim[0]).min() > 0.25


@pytest.mark.parametrize(("seed", "names"), list(enumerate([2, 2, 3, 3, 12, 12, 200])))
def test_the_barycentre_is_the_minimum(seed, names):
    weights, angles = drawn(seed, names)

    def point(tangent):
        return np.tanh(np.hypot(*tangent) / 2) * np.exp(1j * np.arctan2(*tangent[::-1]))

    def objective(tangent, row):
        w = point(tangent)
        busemann = np.log(abs(np.exp(1j * angles) - w) ** 2 / (1 - abs(w) ** 2))
        return row @ busemann + CENTRE_PULL * tangent @ tangent

    expected = [point(minimize(objective, [0.1, 0.1], row, tol=1e-9).x) for row in weights]
    assert busemann_barycentre(weights, angles) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_it_turns_and_mirrors_with_the_rim_and_knows_no_order(seed):
    weights, angles = drawn(seed, 9)
    places = busemann_barycentre(weights, angles)
    assert busemann_barycentre(weights, angles + 1.1) == pytest.approx(places * np.exp(1.1j))
    assert busemann_barycentre(weights, -angles) == pytest.approx(places.conj())
    assert busemann_barycentre(weights[:, ::-1], angles[::-1]) == pytest.approx(places)


def test_a_place_does_not_depend_on_other_pictures():
    cosines, angles = np.random.default_rng(0).normal(0, 0.05, (20, 5)), np.arange(5.0)
    alone = [project(row[None], 100, angles)[0] for row in cosines]
    assert project(cosines, 100, angles) == pytest.approx(alone, abs=1e-12)


def test_a_sure_picture_stands_clear_of_the_rim_and_an_unsure_one_at_the_centre():
    angles = np.arange(4) * np.pi / 2
    sure, unsure = busemann_barycentre(np.array([[0, 1, 0, 0], [0.25] * 4]), angles)
    assert (sure, unsure) == pytest.approx((0.848j, 0), abs=1e-3)
