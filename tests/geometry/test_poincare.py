import math

import pytest
import torch
import torch.nn.functional as F

from diet_core.geometry.poincare import busemann, clip_norm, exp_origin


@pytest.fixture(params=range(3))
def vectors(request):
    generator = torch.Generator().manual_seed(request.param)
    lengths = torch.linspace(0.05, 1.2, 6, dtype=torch.float64)[:, None]
    return torch.randn(6, 5, generator=generator, dtype=torch.float64) * lengths


def distance(a, b):
    return math.acosh(1 + 2 * (a - b).square().sum() / ((1 - a @ a) * (1 - b @ b)))


def test_clipping_shortens_only_long_vectors(vectors):
    expected = vectors * (1 / vectors.norm(dim=-1, keepdim=True)).clamp_max(1)
    torch.testing.assert_close(clip_norm(vectors, 1), expected)


def test_exp_keeps_the_direction_and_travels_twice_the_length(vectors):
    points = exp_origin(vectors)
    torch.testing.assert_close(F.normalize(points), F.normalize(vectors))
    for point, vector in zip(points, vectors, strict=True):
        assert distance(point, 0 * point) == pytest.approx(2 * float(vector.norm()))


def test_extreme_vectors_stay_inside_with_finite_gradients():
    vectors = torch.tensor([[0.0, 0.0], [50.0, 0.0]], requires_grad=True)
    points = exp_origin(vectors)
    busemann(points, torch.eye(2)).sum().backward()
    assert (points.norm(dim=-1) < 1).all()
    assert vectors.grad.isfinite().all()


def test_busemann_is_the_distance_to_a_far_point_less_its_distance_from_the_origin(vectors):
    points = exp_origin(vectors)
    ideal = F.normalize(vectors.flip(0) + 1)
    values = busemann(points, ideal)
    for i, k in [(0, 0), (3, 1), (5, 4)]:
        far = ideal[k] * (1 - 1e-8)
        limit = distance(points[i], far) - distance(0 * far, far)
        assert float(values[i, k]) == pytest.approx(limit, abs=1e-4)
