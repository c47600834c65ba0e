"""DIET: forget a concept by pulling its images toward other classes, in the Poincaré ball.

It is given a few images of the concept (the *shots*), and only the names of the classes to keep
(the *retain* classes). Each name's text embedding becomes a *prototype* on the ball's boundary,
and each shot's embedding a point inside. Optimal transport assigns each shot a prototype, its
*target*, and LoRA adapters in the vision tower are trained to move the shot toward it.

Kunananthaseelan, Wu, Le, Haffari and Harandi, "DIET: Machine Unlearning on a Data-Diet",
AAAI 2026. `DietLoss.__call__` is lines 2 to 6 of their Algorithm 1, which its comments number,
and training/trainer.py is the rest.

Shapes: N shots, K retain classes, D dimensions.
"""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.poincare import busemann, clip_norm, exp_origin
from diet_core.geometry.sphere import cosine_distance
from diet_core.geometry.transport import assign_targets, sinkhorn_plan
from diet_core.methods.base import Method, MethodInputs, Objective, Transport
from diet_core.methods.registration import register_method
from diet_core.records.method_registry import (
    Hyperparameters,
    MethodDetails,
    hyperparameter,
    lora_rank,
)


class DietHyperparameters(Hyperparameters):
    """The weights of the loss, its geometry, and the paper's ablations."""

    lambda_hyp: float = hyperparameter(
        30.0,
        "Weight of the pull of each picture toward its target, which is one of the kept names.",
        title="λ HYP",
        ge=0,
        le=100,
        step=1,
        always_visible=True,
    )
    lambda_ot: float = hyperparameter(
        1.0,
        "Weight of the cost of spreading the pictures over the kept names by optimal transport.",
        title="λ OT",
        ge=0,
        le=10,
        step=0.1,
        always_visible=True,
    )
    lambda_rep: float = hyperparameter(
        20.0,
        "Weight of the repulsion of each picture from the kept names that are not its target.",
        title="λ REP",
        ge=0,
        le=100,
        step=1,
        always_visible=True,
    )
    geometry: Literal["hyperbolic", "euclidean"] = hyperparameter(
        "hyperbolic",
        "Measure distances in the Poincaré ball, or by cosine ('euclidean') as a control.",
    )
    equations: Literal["released", "text"] = hyperparameter(
        "released", "Follow the authors' released code, or their paper's text where it differs."
    )
    targets: Literal["transport", "random"] = hyperparameter(
        "transport", "Choose each picture's target by optimal transport, or at random as a control."
    )
    prototypes: Literal["text", "random"] = hyperparameter(
        "text",
        "Pull the pictures toward the kept names ('text'), or toward random points as a control.",
    )
    epsilon: float = hyperparameter(
        0.5,
        "Smoothing of the optimal transport. Smaller values spread a picture over fewer names.",
        title="Sinkhorn ε",
        ge=0.001,
        le=5,
        step=0.001,
    )
    margin: float = hyperparameter(
        1.0,
        "A kept name repels a picture only while the cost between them is below this.",
        title="Margin τ",
        ge=0,
        le=5,
        step=0.1,
    )
    clip_radius: float = hyperparameter(
        1.0,
        "Pictures lie at the radius tanh(clip radius) in the Poincaré ball, so 1 gives 0.762. With "
        "the paper's text as the equations, the value is halved first.",
        ge=0.1,
        le=5,
        step=0.1,
    )
    rank: int = lora_rank(4)

    def details(self) -> MethodDetails:
        radius = math.tanh(self.clip_radius / (1 if self.equations == "released" else 2))
        return MethodDetails(ball_radius=radius, targets_are_names=self.prototypes == "text")


class DietLoss:
    """DIET's loss,  L = λ_HYP L_HYP + λ_OT L_OT + λ_REP L_REP.

    z_i is a shot's point in the ball, and p_k a retain class's prototype. δ is the Busemann
    function, Ω the cost, Π the transport plan, and k*(i) the shot's target.

        L_HYP = mean_i δ_{p_k*(i)}(z_i)
        L_OT  = ⟨Π, Ω⟩
        L_REP = mean over i and k ≠ k*(i) of max(0, τ − Ω'_ik),  and 0 when K = 1

    In the paper's text Ω = Ω' = δ. The authors' released code, which gave the published
    figures, takes Ω = |δ|, and Ω' = |δ| to prototypes at radius tanh 1.

    The Euclidean control is the same loss with the cosine distance 1 − cos(z, p) in place of δ.
    """

    transport_plan = staticmethod(sinkhorn_plan)

    def __init__(self, text_embeddings: Tensor, config: DietHyperparameters) -> None:
        self.config = config
        self.released = config.equations == "released"
        self.distance = busemann if config.geometry == "hyperbolic" else cosine_distance
        directions = F.normalize(text_embeddings, dim=-1)  # [K, D]
        self.prototypes = directions * (1 - 1e-6)  # just inside the boundary
        self.repellers = exp_origin(directions) if self.released else self.prototypes

    def __call__(self, embeddings: Tensor, targets: Tensor | None = None) -> Objective:
        """Return the loss on embeddings [N, D]. Given `targets` [N], there is no transport."""
        config = self.config
        points = self.into_ball(embeddings)  # line 2: z [N, D]
        distances = self.distance(points, self.prototypes)  # δ [N, K]
        cost = self.as_cost(distances)  # line 3: Ω [N, K]
        if targets is None:
            plan = self.transport_plan(cost, config.epsilon)  # line 4: Π [N, K]
            targets = assign_targets(plan, cost)  # line 5: k* [N]
        else:
            plan = torch.zeros_like(cost)

        is_target = targets[:, None] == torch.arange(cost.shape[1], device=cost.device)  # [N, K]
        hinge = torch.relu(config.margin - self.as_cost(self.distance(points, self.repellers)))
        hyp = (distances * is_target).sum(-1).mean()
        ot = (plan * cost).sum()
        rep = (hinge * ~is_target).sum() / (~is_target).sum().clamp_min(1)

        loss = config.lambda_hyp * hyp + config.lambda_ot * ot + config.lambda_rep * rep  # line 6
        terms = {"hyp": hyp, "ot": ot, "rep": rep}
        # The figures show Busemann values in either geometry, so that two runs can be compared.
        to_target = (busemann(points, self.prototypes) * is_target).sum(-1)  # [N]
        return Objective(loss, terms, Transport(plan, targets, to_target))

    def into_ball(self, embeddings: Tensor) -> Tensor:
        """Map embeddings x to points z of the ball.

        Released:  z = tanh(r) x / ‖x‖.    Text:  z = tanh(min(‖x‖, r) / 2) x / ‖x‖.
        """
        radius = self.config.clip_radius
        if self.released:
            return exp_origin(F.normalize(embeddings, dim=-1) * radius)
        return exp_origin(clip_norm(embeddings, radius) / 2)

    def as_cost(self, distances: Tensor) -> Tensor:
        return distances.abs() if self.released else distances


@register_method(
    "diet",
    title="DIET",
    summary="Moves the pictures to the kept names. HYP pulls each toward one name, OT shares them "
    "out evenly, and REP pushes each away from the other names.",
    hyperparameters=DietHyperparameters,
    learning_rate=6e-3,
    all_blocks_learning_rate=9e-4,
    family_rates={"siglip2": (2.25e-3, 2.25e-3), "clip": (3e-3, 3e-3), "clip-32": (2e-3, 2e-3)},
    epochs=30,
    brake=True,
)
class Diet(Method):
    """DIET's loss on LoRA adapters of q, k and v, with the paper's ablations."""

    def __init__(self, inputs: MethodInputs) -> None:
        config: DietHyperparameters = inputs.hyperparameters
        self.inputs = inputs
        self.model = inputs.lora_tower(rank=config.rank, alpha=1, use_rslora=True)
        prototypes = inputs.retain_text_embeddings
        if config.prototypes == "random":
            prototypes = torch.randn(prototypes.shape, generator=inputs.generator).to(prototypes)
        self.loss = DietLoss(prototypes, config)
        self.targets = None
        if config.targets == "random":
            picks = torch.randint(len(prototypes), inputs.labels.shape, generator=inputs.generator)
            self.targets = picks.to(prototypes.device)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        return self.loss(embeddings, None if self.targets is None else self.targets[batch])
