"""Guarded: this project's extension of DIET, with the same inputs. docs/guarded.md explains it.

Each concept gets one hidden unit of the readout. Its *gate* opens for images like the shots,
and its *push* lowers the concept's score while the retain classes' scores stay where they are.

Shapes: N shots, C concepts, K retain classes, V templates, W width, D dimensions.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective
from diet_core.methods.diet import DietHyperparameters, DietLoss
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower
from diet_core.models.gated_units import GatedTower, GatedUnit

_SMALLEST_MARGIN = 0.03  # in cosine, for a concept that the model hardly recognises
_RIDGE = 0.01


@register_method(
    "guarded",
    title="Guarded",
    summary="This project's extension: a gate for pictures like the shots lowers this name alone.",
    learning_rate=0.07,
    all_blocks_learning_rate=0.07,
    epochs=30,
)
class Guarded(Method):
    """A gated unit for each concept, of which only the strength is trained.

    With Δ a shot's change of score, in units of its concept's margin over the retain classes:

        L = mean (Δ_concept + drop)² + mean over the retain classes of Δ²
    """

    template_neighbours = 0

    # Chosen on the tuning concepts.
    drop = 3.0  # how far the concept's score falls, in margins
    likeness = 0.45  # the weight in the gate of resembling the shots
    opening = 0.3  # where the gate opens, from the synthetic negatives (0) to the shots (1)

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        untouched = EditedTower(inputs.split_point)
        self.readout = untouched.tower.readout
        self.diet = DietLoss(inputs.retain_text_embeddings, DietHyperparameters())
        batches = map(untouched.forward_blocks, inputs.shots.split(BATCH_SIZE))
        self.pooled = torch.cat([self.readout.pool(batch) for batch in batches])  # [N, W]
        self.before = self.readout.finish(self.pooled)  # [N, D]
        self.cosines = inputs.cosines(self.before)  # [N, C + K]
        self.margins = torch.empty_like(self.cosines[:, 0])  # [N], alike within a concept
        units = []
        for concept in inputs.labels.unique().tolist():
            mask = inputs.labels == concept
            to_concept = self.cosines[mask, concept].mean()
            margin = to_concept - self.cosines[mask, inputs.num_concepts :].mean()
            self.margins[mask] = margin.clamp_min(_SMALLEST_MARGIN)
            units += self.units(concept, mask)
        self.model = GatedTower(inputs.split_point, units, self.readout.mlp_norm(self.pooled))

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        inputs = self.inputs
        before = self.before[batch]
        one_margin = before.norm(dim=-1) * self.margins[batch]
        change = (embeddings - before) @ inputs.text_embeddings.T / one_margin[:, None]
        forget = (change.gather(1, inputs.labels[batch, None]) + self.drop).square().mean()
        keep = change[:, inputs.num_concepts :].square().mean()
        transport = self.diet(embeddings.detach()).transport
        return Objective(forget + keep, {"lowering": forget, "keeping": keep}, transport)

    def units(self, concept: int, mask: Tensor) -> list[GatedUnit]:
        """Return a concept's hidden units. `mask` [N] marks its shots."""
        gate, threshold = self.gate(concept, mask)
        fall = self.drop * self.margins[mask].mean() * self.before[mask].norm(dim=-1).mean()
        return [GatedUnit(gate, threshold, fall * self.push(concept, mask))]

    def synthetic_negatives(self, concept: int, mask: Tensor) -> Tensor:
        """Return pooled features [K, W] that stand in for an image of each retain class.

        Each is the mean of the shots that DIET's plan sends to that class, moved until the class
        leads the concept by as much as it trailed.
        """
        inputs = self.inputs
        pooled = self.pooled[mask]
        transport = self.diet(self.before[mask]).transport
        assert transport is not None
        shares = F.normalize(transport.plan, p=1, dim=0)  # [N, K]
        trailing = self.cosines[mask, concept, None] - self.cosines[mask, inputs.num_concepts :]
        distance = 2 * (shares * trailing).sum(0).clamp_min(_SMALLEST_MARGIN)  # [K]
        jacobian = score_jacobian(
            lambda features: F.normalize(self.readout.finish(features), dim=-1),
            pooled.mean(0),
            inputs.retain_text_embeddings - inputs.text_embeddings[concept],
        )
        squared_norms = jacobian.square().sum(-1)
        # A class that the model cannot tell from the concept would be infinitely far away.
        squared_norms = squared_norms.clamp_min(squared_norms.mean() / 100).clamp_min(1e-12)
        return shares.T @ pooled + jacobian * (distance / squared_norms)[:, None]

    def gate(self, concept: int, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the linear gate and threshold that separate the shots from the negatives.

        gate · h − threshold  is 1 at the shots' mean, and 0 at `opening` from the negatives.
        """
        norm = self.readout.mlp_norm
        shots = norm(self.pooled[mask].mean(0))
        contrast = shots - norm(self.synthetic_negatives(concept, mask)).mean(0)
        gate = F.normalize(contrast, dim=0) + self.likeness * F.normalize(shots, dim=0)
        # With no contrast at all, only images very like the shots open it.
        separation = (gate @ contrast).clamp_min(shots.norm() / 100)
        gate = gate / ((1 - self.opening) * separation)
        threshold = (norm(self.pooled[mask]) @ gate).mean() - 1
        return gate, threshold

    def push(self, concept: int, mask: Tensor) -> Tensor:
        """Return the change of output [W] that lowers the concept's score by 1, and no other."""
        texts, targets, weights = self.regression_targets(concept)
        jacobian = self.output_jacobian(mask, texts)
        rows = (jacobian * weights[:, None] / jacobian.norm(dim=-1).mean()).cpu().double()
        weighted_targets = (targets * weights).cpu().double()
        ridge = _RIDGE * torch.eye(rows.shape[1], dtype=torch.float64)
        push = torch.linalg.solve(rows.T @ rows + ridge, rows.T @ weighted_targets)
        push = push.float().to(jacobian.device)
        return push / -(jacobian[concept] @ push)

    def regression_targets(self, concept: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return texts [C + K + V, D], how each one's score should change, and its weight."""
        classes = len(self.inputs.text_embeddings)
        texts = torch.cat([self.inputs.text_embeddings, self.inputs.template_embeddings[concept]])
        targets = texts.new_zeros(len(texts))
        targets[concept] = -1
        targets[classes:] = -1
        weights = texts.new_ones(len(texts))
        weights[concept] = 3
        weights[classes:] = 0.5
        return texts, targets, weights

    def output_jacobian(self, mask: Tensor, texts: Tensor) -> Tensor:
        """Return how each text's score follows the layer's output, which CLIP still projects."""
        pooled = self.pooled[mask]
        output = (pooled + self.readout.mlp(self.readout.mlp_norm(pooled))).mean(0)
        return score_jacobian(self.readout.projection, output, texts)


def score_jacobian(embed: Callable[[Tensor], Tensor], point: Tensor, texts: Tensor) -> Tensor:
    """Return the gradient of embed(x) · t at a point, for each text t. -> [texts, W]"""
    copies = point.expand(len(texts), -1).clone().requires_grad_()
    return torch.autograd.grad((embed(copies) * texts).sum(), copies)[0]
