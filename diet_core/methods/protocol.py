"""What the training loop asks of a method.

A method is built from the kept names' embeddings and then shown the shots' embeddings.
It has no way to receive a picture of another class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Objective:
    loss: Tensor  # the scalar to minimise
    terms: Mapping[str, Tensor]  # its parts, before weighting
    plan: Tensor  # [N, K]
    targets: Tensor  # [N], indices of kept names
    busemann: Tensor  # [N], to each shot's target


class Method(Protocol):
    def objective(self, embeddings: Tensor) -> Objective:
        """embeddings [N, D]: a batch of shots, as the model gives them."""
        ...
