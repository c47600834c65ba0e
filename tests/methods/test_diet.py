import math

import pytest
import torch

from diet_core.methods.diet import DietHyperparameters, DietLoss


def delta(p, z):
    return math.log((p - z).square().sum() / (1 - z.square().sum()))


@pytest.mark.parametrize("equations", ["released", "text"])
@pytest.mark.parametrize(("shots", "kept"), [(5, 4), (1, 3), (3, 1)])
def test_objective_is_the_documented_equations(equations, shots, kept):
    generator = torch.Generator().manual_seed(shots)
    x = torch.randn(shots, 3, generator=generator, dtype=torch.float64)
    names = torch.randn(kept, 3, generator=generator, dtype=torch.float64)
    config = DietHyperparameters(equations=equations, clip_radius=1.5, margin=2, lambda_ot=0.7)
    objective = DietLoss(names, config)(x)

    released = equations == "released"
    radius = [math.tanh(1.5 if released else min(row.norm(), 1.5) / 2) for row in x]
    z = [r * row / row.norm() for r, row in zip(radius, x, strict=True)]
    p = [(1 - 1e-6) * name / name.norm() for name in names]
    repellers = [math.tanh(1) * name / name.norm() for name in names] if released else p
    cost = abs if released else float
    pairs = [(i, k) for i in range(shots) for k in range(kept)]
    hyp = sum(delta(p[k], z[i]) for i, k in enumerate(objective.transport.targets)) / shots
    ot = sum(float(objective.transport.plan[i, k]) * cost(delta(p[k], z[i])) for i, k in pairs)
    repulsions = [
        max(0, 2 - cost(delta(repellers[k], z[i])))
        for i, k in pairs
        if k != objective.transport.targets[i]
    ]
    rep = sum(repulsions) / len(repulsions) if kept > 1 else 0

    terms = {name: float(term) for name, term in objective.terms.items()}
    assert terms == pytest.approx({"hyp": hyp, "ot": ot, "rep": rep})
    assert float(objective.loss) == pytest.approx(30 * hyp + 0.7 * ot + 20 * rep)


def test_the_euclidean_control_is_the_same_loss_on_the_cosine_distance():
    generator = torch.Generator().manual_seed(0)
    x, names = (torch.randn(rows, 3, generator=generator, dtype=torch.float64) for rows in (5, 4))
    objective = DietLoss(names, DietHyperparameters(geometry="euclidean", clip_radius=3))(x)

    distance = 1 - torch.cosine_similarity(x[:, None], names, dim=-1)
    is_target = torch.arange(4) == objective.transport.targets[:, None]
    expected = {
        "hyp": distance[is_target].mean(),
        "ot": (objective.transport.plan * distance).sum(),
        "rep": (1 - distance[~is_target]).relu().mean(),
    }
    torch.testing.assert_close(dict(objective.terms), expected)
    in_the_ball = DietLoss(names, DietHyperparameters(clip_radius=3))(
        x, objective.transport.targets
    )
    torch.testing.assert_close(objective.transport.busemann, in_the_ball.transport.busemann)
