"""Entropic optimal transport between N images and K prototypes."""

import numpy as np
import torch
from torch import Tensor

_TIE_TOLERANCE = 1e-6


def sinkhorn_plan(cost: Tensor, epsilon: float) -> Tensor:
    """Return the plan with uniform marginals that solves

        min_Π ⟨Π, Ω⟩ + ε Σ Π log Π    subject to  Π 1 = 1/N,  Πᵀ 1 = 1/K

    cost Ω [N, K] -> Π [N, K], with no gradient.
    """
    import ot  # slow to import

    # NumPy, because POT's torch backend starts CUDA even for tensors on the CPU.
    costs = cost.detach().cpu().numpy().astype(np.float64)
    images, prototypes = costs.shape
    plan = ot.sinkhorn(
        ot.unif(images),
        ot.unif(prototypes),
        costs,
        reg=epsilon,
        method="sinkhorn_log",  # the plain method underflows to an all-zero plan at small ε
        numItermax=1000,
        stopThr=1e-7,
        warn=False,
    )
    return torch.from_numpy(plan).to(cost.dtype).to(cost.device)


def assign_targets(plan: Tensor, cost: Tensor) -> Tensor:
    """Return each image's target k*(i) = argmax_k Π_ik. Ties go to the lowest cost. -> [N]

    With a single image the marginals leave no choice, and every entry ties.
    """
    tied = plan >= plan.amax(-1, keepdim=True) * (1 - _TIE_TOLERANCE)
    return cost.detach().masked_fill(~tied, torch.inf).argmin(-1)
