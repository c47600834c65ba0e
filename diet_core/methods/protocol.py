"""What a method is given, and what the training loop asks of it.

Shapes: N shots, C concepts, K kept names, V wordings, D dimensions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.editing import Cut, EditedTower
from diet_core.geometry.subspace import Subspace
from diet_core.runs.settings import Settings

BATCH_SIZE = 32


@dataclass(frozen=True)
class Brief:
    """All that a retain-free method gets. It has no place for a picture of another class."""

    cut: Cut
    shots: Tensor  # [N, T, W], features at the cut
    labels: Tensor  # [N], each shot's concept
    names: Tensor  # [C + K, D], unit length
    concepts: int
    reworded: Mapping[int, Tensor]  # [V, D] by the index of a name, if the method's entry asks
    settings: Settings
    generator: torch.Generator

    @property
    def kept_names(self) -> Tensor:
        return self.names[self.concepts :]

    def cross_entropy(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Of the zero-shot logits over all names."""
        cosines = F.normalize(embeddings, dim=-1) @ self.names.T
        return F.cross_entropy(self.cut.backbone.logit_scale * cosines, labels)


@dataclass(frozen=True)
class RetainBrief(Brief):
    """For methods that need pictures of the kept classes. None of these is ever measured."""

    retain_pictures: Tensor  # [R, T, W]
    retain_labels: Tensor  # [R]

    def retain_loss(self, model: EditedTower) -> Tensor:
        """CE_r, on a fresh random batch."""
        batch = torch.randperm(len(self.retain_labels), generator=self.generator)[:BATCH_SIZE]
        return self.cross_entropy(model(self.retain_pictures[batch]), self.retain_labels[batch])


@dataclass(frozen=True)
class Transport:
    plan: Tensor  # [N, K]
    targets: Tensor  # [N], indices of kept names
    busemann: Tensor  # [N], to each shot's target


@dataclass(frozen=True)
class Objective:
    loss: Tensor  # the scalar to minimise
    terms: Mapping[str, Tensor]  # its parts, before weighting
    transport: Transport | None = None


class Method(ABC):
    """A method that trains. Its constructor takes a Brief, and makes the `model` to train."""

    model: EditedTower

    @abstractmethod
    def __init__(self, brief: Brief) -> None: ...

    @abstractmethod
    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        """embeddings [B, D]: what the model makes of the shots with the indices `batch` [B]."""

    def update(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        objective.loss.backward()
        optimiser.step()


class ClosedForm(ABC):
    """A method that removes a subspace from every embedding, with no training."""

    @staticmethod
    @abstractmethod
    def subspace(brief: Brief) -> Subspace: ...
