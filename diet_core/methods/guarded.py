"""Guarded: this project's extension of DIET, with the same inputs. docs/guarded.md explains it.

Each concept gets one hidden unit of the readout. Its *gate* opens for pictures like the shots,
and its *push* lowers the concept's name while the kept names stay where they are.

Shapes: N shots, K kept names, V wordings, W width, D dimensions.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.editing import EditedTower
from diet_core.backbones.gated_units import GatedTower, Unit
from diet_core.methods.diet import DietLoss
from diet_core.methods.protocol import BATCH_SIZE, Brief, Method, Objective
from diet_core.runs.settings import Settings

_SMALLEST_LEAD = 0.03  # in cosine, for a concept that the model hardly recognises
_RIDGE = 0.01


class Guarded(Method):
    """L = L_forget + L_keep. With Δ a shot's change of score, in units of its concept's lead:

    L_forget = mean (Δ_concept + depth)²,    L_keep = mean over the kept names of Δ²
    """

    # Chosen on the tuning concepts.
    depth = 3.0  # how far the concept's score falls, in leads
    likeness = 0.45  # the weight in the gate of resembling the shots
    opening = 0.3  # where the gate opens, from the stand-ins (0) to the shots (1)

    def __init__(self, brief: Brief) -> None:
        self.brief, untouched = brief, EditedTower(brief.cut)
        self.readout, self.diet = untouched.tower.readout, DietLoss(brief.kept_names, Settings())
        batches = map(untouched.up_to_readout, brief.shots.split(BATCH_SIZE))
        self.pooled = torch.cat(list(map(self.readout.pool, batches)))  # [N, W]
        self.before = self.readout.finish(self.pooled)  # [N, D]
        self.cosines = F.normalize(self.before, dim=-1) @ brief.names.T
        self.leads = torch.empty_like(self.cosines[:, 0])  # [N], alike within a concept
        units = []
        for concept in brief.labels.unique().tolist():
            own = brief.labels == concept
            lead = self.cosines[own, concept].mean() - self.cosines[own, brief.concepts :].mean()
            self.leads[own] = lead.clamp_min(_SMALLEST_LEAD)
            units += self.units(concept, own)
        self.model = GatedTower(brief.cut, units, self.readout.mlp_norm(self.pooled))

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        brief, before = self.brief, self.before[batch]
        unit_of_change = before.norm(dim=-1) * self.leads[batch]
        change = (embeddings - before) @ brief.names.T / unit_of_change[:, None]
        forget = (change.gather(1, brief.labels[batch, None]) + self.depth).square().mean()
        keep = change[:, brief.concepts :].square().mean()
        transport = self.diet(embeddings.detach()).transport
        return Objective(forget + keep, {"lowering": forget, "keeping": keep}, transport)

    def units(self, concept: int, own: Tensor) -> list[Unit]:
        """`own` [N] marks the concept's shots."""
        gate, threshold = self.gate(concept, own)
        fall = self.depth * self.leads[own].mean() * self.before[own].norm(dim=-1).mean()
        return [Unit(gate, threshold, fall * self.push(concept, own))]

    def stand_ins(self, concept: int, own: Tensor) -> Tensor:
        """An imagined picture of each kept class, as pooled features. -> [K, W]

        It is the shots that DIET's plan sends to that name, moved until the name leads the
        concept by as much as it trailed.
        """
        brief, pooled, transport = (
            self.brief,
            self.pooled[own],
            self.diet(self.before[own]).transport,
        )
        assert transport is not None
        shares = F.normalize(transport.plan, p=1, dim=0)  # [N, K]
        trailing = self.cosines[own, concept, None] - self.cosines[own, brief.concepts :]
        distance = 2 * (shares * trailing).sum(0).clamp_min(_SMALLEST_LEAD)  # [K]
        slopes = slopes_of(
            lambda features: F.normalize(self.readout.finish(features), dim=-1),
            pooled.mean(0),
            brief.kept_names - brief.names[concept],
        )
        steepness = slopes.square().sum(-1)
        # A name that the model cannot tell from the concept would be infinitely far away.
        steepness = steepness.clamp_min(steepness.mean() / 100).clamp_min(1e-12)
        return shares.T @ pooled + slopes * (distance / steepness)[:, None]

    def gate(self, concept: int, own: Tensor) -> tuple[Tensor, Tensor]:
        """gate · h − threshold  is 1 at the shots' mean, and 0 at `opening` from the stand-ins."""
        shots = self.readout.mlp_norm(self.pooled[own].mean(0))
        contrast = shots - self.readout.mlp_norm(self.stand_ins(concept, own)).mean(0)
        gate = F.normalize(contrast, dim=0) + self.likeness * F.normalize(shots, dim=0)
        # With no contrast at all, only pictures very like the shots open it.
        reach = (gate @ contrast).clamp_min(shots.norm() / 100)
        gate = gate / ((1 - self.opening) * reach)
        return gate, (self.readout.mlp_norm(self.pooled[own]) @ gate).mean() - 1

    def push(self, concept: int, own: Tensor) -> Tensor:
        """The change of output that lowers the concept's score by 1, and no other name's. -> [W]"""
        texts, wanted, weights = self.demands(concept)
        slopes = self.output_slopes(own, texts)
        rows = (slopes * weights[:, None] / slopes.norm(dim=-1).mean()).cpu().double()
        ridge = _RIDGE * torch.eye(rows.shape[1], dtype=torch.float64)
        push = torch.linalg.solve(rows.T @ rows + ridge, rows.T @ (wanted * weights).cpu().double())
        push = push.float().to(slopes.device)
        return push / -(slopes[concept] @ push)

    def demands(self, concept: int) -> tuple[Tensor, Tensor, Tensor]:
        """Texts [C + K + V, D], how each one's score should change, and how much that counts."""
        names = self.brief.names
        texts = torch.cat([names, self.brief.reworded[concept]])
        wanted, weights = texts.new_zeros(len(texts)), texts.new_ones(len(texts))
        wanted[concept], weights[concept] = -1, 3
        wanted[len(names) :], weights[len(names) :] = -1, 0.5
        return texts, wanted, weights

    def output_slopes(self, own: Tensor, texts: Tensor) -> Tensor:
        """How each text's score follows the layer's output, which CLIP still has to project."""
        pooled, readout = self.pooled[own], self.readout
        output = (pooled + readout.mlp(readout.mlp_norm(pooled))).mean(0)
        return slopes_of(readout.projection, output, texts)


def slopes_of(embed: Callable[[Tensor], Tensor], point: Tensor, texts: Tensor) -> Tensor:
    """The gradient of embed(x) · t at a point, for each text t. [W], [texts, D] -> [texts, W]"""
    copies = point.expand(len(texts), -1).clone().requires_grad_()
    return torch.autograd.grad((embed(copies) * texts).sum(), copies)[0]
