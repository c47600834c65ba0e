"""A library's text tower, split in front of its last feed-forward layer.

The *trunk* below the split never changes, so its *text features* are computed once for a prompt.

Shapes: N prompts, W width, D dimensions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Trunk = Callable[[Tensor], Tensor]  # token ids -> text features [N, W]


@dataclass(frozen=True)
class TextReadout:
    """The last block's feed-forward layer, and the final norm and projection that follow it."""

    mlp_norm: nn.Module
    mlp: nn.Module
    final_norm: nn.Module
    projection: nn.Module

    def output(self, features: Tensor) -> Tensor:  # [N, W] -> [N, W]
        return features + self.mlp(self.mlp_norm(features))

    def project(self, output: Tensor) -> Tensor:  # [N, W] -> [N, D]
        return self.projection(self.final_norm(output))


class Silent(nn.Module):
    """A feed-forward layer that adds nothing, for the trunk's copy of the last block."""

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.zeros_like(tokens)
