from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from diet_core import DietError
from diet_core.geometry.sphere import exp_map, intrinsic_mean, log_map
from diet_core.geometry.subspace import (
    fit_frame,
    presence,
    ranked_directions,
    second_moment,
    theme_directions,
)

SIDE = 12


@pytest.fixture(params=range(5))
def draw(request):
    generator = torch.Generator().manual_seed(request.param)
    return lambda *shape: torch.randn(*shape, generator=generator, dtype=torch.float64)


@pytest.fixture
def groups(draw):
    """In one cone, as embeddings are, and of different sizes."""
    centre = 6 * F.normalize(draw(SIDE), dim=0)
    return [F.normalize(centre + draw(SIDE) + draw(n, SIDE) * draw(SIDE)) for n in (40, 90, 25)]


@pytest.fixture(params=[True, False], ids=["tangent", "euclidean"])
def frame(request, groups):
    return fit_frame(torch.cat(groups), request.param)


def fitted(frame, groups, contrast, directions):
    target, *others = (second_moment(frame.offsets(group)) for group in groups)
    return replace(
        frame, basis=ranked_directions(target, others, contrast, frame.pole)[:, :directions]
    )


def test_exp_inverts_log_even_at_the_pole_and_opposite_it(draw):
    points = F.normalize(draw(50, SIDE))
    pole = points[0]
    points[1] = -pole
    tangents = log_map(pole, points)
    assert_close(exp_map(pole, tangents), points)
    assert_close(tangents @ pole, torch.zeros_like(points[:, 0]))
    assert_close(tangents.norm(dim=1).cos(), points @ pole)


def test_the_mean_is_stationary(groups):
    points = torch.cat(groups)
    assert log_map(intrinsic_mean(points), points).mean(0).norm() < 1e-10


def test_opposite_points_have_no_mean(draw):
    point = F.normalize(draw(1, SIDE))
    with pytest.raises(DietError, match="opposite"):
        intrinsic_mean(torch.cat([point, -point]))


@pytest.mark.parametrize("contrast", [0, 0.5, 1])
def test_no_orthonormal_matrix_scores_higher(draw, frame, groups, contrast):
    def objective(basis):
        target, *others = ((frame.offsets(g) @ basis).square().sum() / len(g) for g in groups)
        return (1 - contrast) * target - contrast * sum(others)

    best = fitted(frame, groups, contrast, 4).basis
    assert_close(best.T @ best, torch.eye(4, dtype=best.dtype))
    for rival in (*draw(50, SIDE, 4), *(best + 0.01 * draw(50, SIDE, 4))):
        if frame.pole is not None:
            rival = rival - torch.outer(frame.pole, frame.pole @ rival)
        assert objective(torch.linalg.qr(rival).Q) <= objective(best) + 1e-12


@pytest.mark.parametrize("directions", [1, 5, 99])
def test_removing_twice_equals_removing_once(frame, groups, directions):
    subspace = fitted(frame, groups, 0.5, directions)
    points = torch.cat(groups)
    for project in (subspace.remove, subspace.isolate):
        once = project(points)
        assert_close(once.norm(dim=1), torch.ones_like(once[:, 0]))
        assert_close(project(once), once)
    assert subspace.offsets(subspace.remove(points)).matmul(subspace.basis).abs().max() < 1e-9


def test_presence_is_the_mean_squared_length_in_the_subspace(frame, groups):
    basis = fitted(frame, groups, 0.5, 3).basis
    offsets = frame.offsets(groups[1])
    assert_close(presence(basis, offsets)[-1], (basis.T @ offsets.T).norm() ** 2 / len(offsets))


@pytest.mark.parametrize(("rows", "rank"), [([0], 1), ([0, 0, 0], 1), ([0, 1, 1, 2], 3)])
def test_a_theme_has_no_more_directions_than_it_spans(frame, groups, rows, rank):
    others = [second_moment(frame.offsets(groups[1]))]
    assert theme_directions(frame, groups[0][rows], others, 0.5).shape == (SIDE, rank)
