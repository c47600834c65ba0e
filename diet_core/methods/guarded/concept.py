"""What Guarded knows of one concept: its shots, and the texts around it.

Shapes: N shots, V templates, S senses, Q queries, H relatives, K retain classes,
W width, D dimensions.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.models.tower import Readout


@dataclass(frozen=True, eq=False)
class Concept:
    """A concept's shots, and the unit embeddings of texts."""

    readout: Readout
    pooled: Tensor  # [N, W], the readout's features before its feed-forward layer
    prompt: Tensor  # [D]
    wordings: Tensor  # [V, D]
    senses: Tensor  # [S, D]: “a type of dog”, “a type of car” and so on
    to_fail: Tensor  # [Q, D]: further names and descriptions, from a policy
    relatives: Tensor  # [H, D]: its parent and its look-alikes
    retained: Tensor  # [K, D]

    @cached_property
    def embeddings(self) -> Tensor:  # [N, D]
        return self.embed(self.output(self.pooled))

    @cached_property
    def standardised(self) -> Tensor:  # [N, W]
        return F.layer_norm(self.pooled, self.pooled.shape[1:])

    @property
    def scores(self) -> Tensor:  # [N]
        return self.embeddings @ self.prompt

    def output(self, pooled: Tensor) -> Tensor:
        """Return the feed-forward layer's output with its residual, to which the units add."""
        return pooled + self.readout.mlp(self.readout.mlp_norm(pooled))

    def embed(self, output: Tensor) -> Tensor:
        return F.normalize(self.readout.projection(output), dim=-1)

    def score_gradient(self, text: Tensor, pooled: Tensor, push: Tensor | float = 0.0) -> Tensor:
        """Return how a text's score follows the standardised features, near these. -> [W]"""
        with torch.enable_grad():
            points = pooled.clone().requires_grad_()
            scores = self.embed(self.output(points) + push) @ text
            (gradients,) = torch.autograd.grad(scores.sum(), points)
        return (gradients * pooled.std(-1, keepdim=True)).mean(0)
