import pytest
import torch

from diet_core.geometry.transport import assign_targets, sinkhorn_plan


@pytest.mark.parametrize("epsilon", [0.02, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_plan_meets_the_conditions_of_the_optimum(seed, epsilon):
    cost = 20 + torch.rand(5, 7, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    plan = sinkhorn_plan(cost.requires_grad_(), epsilon)
    assert not plan.requires_grad
    assert plan.sum(1).tolist() == pytest.approx([1 / 5] * 5, abs=1e-3)
    assert plan.sum(0).tolist() == pytest.approx([1 / 7] * 7, abs=1e-3)
    # Stationarity: ε log Π + Ω is a row's term plus a column's.
    potentials = epsilon * plan.log() + cost.detach()
    residue = potentials - potentials[:1] - potentials[:, :1] + potentials[0, 0]
    assert residue.abs().max() < 1e-6


def test_transport_spreads_images_that_prefer_the_same_name():
    cost = torch.tensor([[0.0, 1.0], [0.0, 0.1]])
    assert assign_targets(sinkhorn_plan(cost, 0.5), cost).tolist() == [0, 1]


def test_a_single_image_goes_to_its_cheapest_name():
    cost = torch.tensor([[0.9, 0.2, 0.5]])
    assert assign_targets(sinkhorn_plan(cost, 0.5), cost).tolist() == [1]
