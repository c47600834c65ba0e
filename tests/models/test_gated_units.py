import copy

import torch
from torch import nn

from diet_core.models.gated_units import GatedUnit, UnitSwap


@torch.no_grad()
def test_other_units_do_the_work_of_those_that_gates_have_taken():
    torch.manual_seed(0)
    norm, mlp = nn.LayerNorm(8), nn.Sequential(nn.Linear(8, 256), nn.GELU(), nn.Linear(256, 8))
    norm.bias.fill_(1)
    fitting, fresh = norm(torch.randn(2, 500, 8))
    silent = GatedUnit(torch.zeros(8), torch.zeros(()), torch.zeros(8))
    swap = UnitSwap(norm, mlp, [silent] * 64, fitting)

    edited = copy.deepcopy(mlp)
    for layer, (down, up) in zip(edited[::2], swap.factors(swap.output_weights), strict=True):
        layer.weight += up @ down
    missed = (edited(fresh) - mlp(fresh)).norm()
    down, up = swap.compensation(mlp, fitting)
    edited[-1].weight += up @ down
    assert (edited(fresh) - mlp(fresh)).norm() < missed / 10
