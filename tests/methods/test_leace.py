import torch

from diet_core.methods.baselines.leace import fit_eraser


def erased(eraser, points):
    return points - (points - eraser.centre) @ eraser.dual @ eraser.basis.T


def test_each_concepts_mean_becomes_the_common_one_with_less_change_than_projecting():
    generator = torch.Generator().manual_seed(0)
    concepts = torch.nn.functional.one_hot(torch.arange(600) % 3)[:, :2].float()
    noise = torch.randn(600, 12, generator=generator) @ torch.randn(12, 12, generator=generator)
    points = noise + concepts @ torch.randn(2, 12, generator=generator)
    eraser = fit_eraser(points, concepts)
    after = erased(eraser, points)
    torch.testing.assert_close(
        concepts.T @ after / 200, points.mean(0).expand(2, -1), atol=1e-4, rtol=0
    )
    assert (after - points).norm() < 0.8 * ((points - eraser.centre) @ eraser.basis).norm()
    torch.testing.assert_close(eraser.remove(points), torch.nn.functional.normalize(after))
