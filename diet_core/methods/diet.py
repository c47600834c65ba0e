"""DIET: send each shot toward a kept name on the boundary of the Poincaré ball.

Kunananthaseelan, Wu, Le, Haffari and Harandi, "DIET: Machine Unlearning on a Data-Diet",
AAAI 2026. `DietLoss.__call__` is lines 2 to 6 of their Algorithm 1, and runs/loop.py is the rest.

Shapes: N shots, K kept names, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.adapters import QKV, AdaptedTower
from diet_core.geometry.poincare import busemann, clip_norm, exp_origin
from diet_core.geometry.transport import assign_targets, sinkhorn_plan
from diet_core.methods.protocol import Brief, Method, Objective, Transport
from diet_core.runs.settings import Settings


class DietLoss:
    """L = λ_HYP L_HYP + λ_OT L_OT + λ_REP L_REP,  where

        L_HYP = mean_i δ_{p_k*(i)}(z_i)
        L_OT  = ⟨Π, Ω⟩
        L_REP = mean over i and k ≠ k*(i) of max(0, τ − Ω'_ik),  and 0 when K = 1

    In the paper's text Ω = Ω' = δ. The authors' released code, which gave the published
    figures, takes Ω = |δ|, and Ω' = |δ| to prototypes at radius tanh 1.
    """

    def __init__(self, kept_names: Tensor, settings: Settings) -> None:
        self.settings = settings
        self.released = settings.equations == "released"
        directions = F.normalize(kept_names, dim=-1)  # [K, D]
        self.prototypes = directions * (1 - 1e-6)
        self.repellers = exp_origin(directions) if self.released else self.prototypes

    def __call__(self, embeddings: Tensor, targets: Tensor | None = None) -> Objective:
        """Given `targets` [N], there is no transport, and no L_OT."""
        settings = self.settings
        points = self.into_ball(embeddings)  # line 2: z [N, D]
        distances = busemann(points, self.prototypes)  # δ [N, K]
        cost = self.as_cost(distances)  # line 3: Ω [N, K]
        if targets is None:
            plan = sinkhorn_plan(cost, settings.epsilon)  # line 4: Π [N, K]
            targets = assign_targets(plan, cost)  # line 5: k* [N]
        else:
            plan = torch.zeros_like(cost)

        is_target = F.one_hot(targets, len(self.prototypes)).bool()  # [N, K]
        to_target = (distances * is_target).sum(-1)  # [N]
        crowding = torch.relu(settings.margin - self.as_cost(busemann(points, self.repellers)))
        hyp = to_target.mean()
        ot = (plan * cost).sum()
        rep = (crowding * ~is_target).sum() / (~is_target).sum().clamp_min(1)

        # line 6
        loss = settings.lambda_hyp * hyp + settings.lambda_ot * ot + settings.lambda_rep * rep
        return Objective(
            loss, {"hyp": hyp, "ot": ot, "rep": rep}, Transport(plan, targets, to_target)
        )

    def into_ball(self, embeddings: Tensor) -> Tensor:
        """Released:  z = tanh(r) x / ‖x‖.    Text:  z = tanh(min(‖x‖, r) / 2) x / ‖x‖."""
        radius = self.settings.clip_radius
        if self.released:
            return exp_origin(F.normalize(embeddings, dim=-1) * radius)
        return exp_origin(clip_norm(embeddings, radius) / 2)

    def as_cost(self, distances: Tensor) -> Tensor:
        return distances.abs() if self.released else distances


class Diet(Method):
    """The loss on adapters of q, k and v, and the paper's ablations of it."""

    def __init__(self, brief: Brief) -> None:
        settings, generator, prototypes = brief.settings, brief.generator, brief.kept_names
        self.model = AdaptedTower(brief.cut, QKV, settings.rank, settings.rank**-0.5, generator)
        if settings.prototypes == "random":
            prototypes = torch.randn(prototypes.shape, generator=generator).to(prototypes)
        self.loss = DietLoss(prototypes, settings)
        self.targets = None
        if settings.targets == "random":
            drawn = torch.randint(len(prototypes), brief.labels.shape, generator=generator)
            self.targets = drawn.to(prototypes.device)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        return self.loss(embeddings, None if self.targets is None else self.targets[batch])
