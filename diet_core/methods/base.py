"""The base classes of unlearning methods, and the inputs that a method is given.

A method makes a model forget *concepts*, from a few images of each (the *shots*), while it goes on
recognising the other classes (the *retain* classes). A `Method` defines a loss for the shared
training loop. A `Solver` computes its edit directly, and a `ClosedFormMethod` is a solver whose
edit is a projection. `Work[T]` is a generator that yields progress reports and returns a T.

Shapes: N shots, B in a batch, R retain images, C concepts, K retain classes, V templates,
T tokens, W width, D dimensions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data.split import TRAINING_PER_CLASS
from diet_core.geometry.subspace import Subspace
from diet_core.models.backbone import Backbone
from diet_core.models.edited_tower import EditedTower, FineTunedTower, SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.models.lora import LoraTarget, LoraTower
from diet_core.records.edit import Edit
from diet_core.records.history import Queries
from diet_core.records.method_registry import Needs
from diet_core.records.run import Neighbour
from diet_core.records.settings import Settings
from diet_core.utils.progress import Progress, Work
from diet_core.words.shared_prompts import SharedPrompts

BATCH_SIZE = 32


@dataclass(frozen=True)
class MethodInputs:
    """What every method is given. It holds no retain images, so a method cannot use any."""

    split_point: SplitPoint  # divides the vision tower into frozen layers and those that may change
    shots: Tensor  # [N, T, W], the frozen layers' output
    labels: Tensor  # [N], each shot's concept
    text_embeddings: Tensor  # [C + K, D], unit length, the concepts first
    num_concepts: int
    class_names: tuple[str, ...]
    gathered: Any  # what the method's `gather` returned
    settings: Settings
    hyperparameters: Any  # an instance of the class that the method was registered with
    generator: torch.Generator

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            is_retain_only = name in ("retain_images", "retain_labels", "retain_loss")
            advice = " Register the method with needs_retain_images=True." if is_retain_only else ""
            raise AttributeError(f"MethodInputs has no {name}.{advice}")

    @property
    def retain_text_embeddings(self) -> Tensor:  # [K, D]
        return self.text_embeddings[self.num_concepts :]

    def cosines(self, embeddings: Tensor) -> Tensor:
        """Return each embedding's cosine to each class's prompt. [B, D] -> [B, C + K]"""
        return F.normalize(embeddings, dim=-1) @ self.text_embeddings.T

    def cross_entropy(
        self, embeddings: Tensor, labels: Tensor, logit_scale: float | None = None
    ) -> Tensor:
        """Return the cross-entropy over all classes, by default at the model's own logit scale."""
        logits = (logit_scale or self.split_point.backbone.logit_scale) * self.cosines(embeddings)
        return F.cross_entropy(logits, labels)

    def lora_tower(
        self, *, rank: int, alpha: float, target: LoraTarget = "qkv", use_rslora: bool = False
    ) -> LoraTower:
        """Return a model to train, with new LoRA adapters on the layers above the split point."""
        return LoraTower(
            self.split_point,
            self.generator,
            rank=rank,
            alpha=alpha,
            target=target,
            use_rslora=use_rslora,
        )

    def fine_tuned_tower(self) -> FineTunedTower:
        """Return a model to train, with its own copy of the weights above the split point."""
        return FineTunedTower(self.split_point)


@dataclass(frozen=True)
class RetainInputs(MethodInputs):
    """The inputs of a method that needs images of the retain classes. None is a test image."""

    retain_images: Tensor  # [R, T, W]
    retain_labels: Tensor  # [R]

    def retain_loss(self, model: EditedTower, logit_scale: float | None = None) -> Tensor:
        """Return CE_r, the cross-entropy on a fresh random batch of retain images."""
        batch = torch.randperm(len(self.retain_labels), generator=self.generator)[:BATCH_SIZE]
        embeddings = model(self.retain_images[batch])
        return self.cross_entropy(embeddings, self.retain_labels[batch], logit_scale)


@dataclass(frozen=True)
class TextInputs:
    """What `gather` is given: a task's names, and an encoder for further texts, but no images."""

    encoder: Encoder  # of the unedited model
    backbone: Backbone  # the model with the edit of the earlier run that this one starts from
    class_names: tuple[str, ...]
    num_concepts: int
    text_embeddings: Tensor  # [C + K, D], on the CPU
    new_concepts: tuple[str, ...]  # the concepts that no earlier run has forgotten
    earlier_names: tuple[str, ...]  # the names that earlier runs were to forget
    earlier_spared: tuple[str, ...]  # the queries that those runs had to leave working
    template: str  # the run's prompt, with {} for the name
    hyperparameters: Any
    queries: Queries  # further texts that have to stop working, or to go on working

    @property
    def retain(self) -> tuple[str, ...]:
        return self.class_names[self.num_concepts :]

    def in_templates(self, labels: Sequence[int], templates: Sequence[str]) -> Work[list[Tensor]]:
        """Return the unit embeddings [V, D] of each class's name, put into every template."""
        names = [self.class_names[label] for label in labels]
        prompts = [template.replace("{}", name) for name in names for template in templates]
        return list((yield from self.encoder.encode_text(prompts)).split(len(templates)))


@dataclass(frozen=True)
class Transport:
    """Where optimal transport sends a batch of shots, for the figures."""

    plan: Tensor  # [B, K]
    targets: Tensor  # [B], indices of retain classes
    busemann: Tensor  # [B], to each shot's target


@dataclass(frozen=True)
class Objective:
    """The loss of a batch, with its terms for the loss curves."""

    loss: Tensor  # the scalar to minimise
    terms: Mapping[str, Tensor] = field(default_factory=dict)  # before weighting
    transport: Transport | None = None


class _MethodBase(ABC):  # noqa: B024
    """What a method declares, whether it trains or solves."""

    needs: ClassVar[Needs] = Needs()
    # The long built-in lists of prompts that `gather` reads. Declaring them lets a run estimate its
    # time, and encode them in advance.
    shared_prompts: ClassVar[Sequence[SharedPrompts]] = ()
    neighbours: Sequence[Neighbour] = ()  # names near the concepts, which the run's report lists

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[Any]:
        """Encode the further texts that the method needs. It gets them as `inputs.gathered`."""
        yield from ()

    @staticmethod
    def retain_per_class(settings: Settings) -> int:
        """Return how many images of each retain class it wants, if it needs retain images."""
        return TRAINING_PER_CLASS


class Method(_MethodBase):
    """A method that trains. Its constructor takes the inputs, and sets the `model` to train."""

    model: EditedTower
    has_constant_rate: bool = False  # if False, the learning rate has a cosine decay

    @abstractmethod
    def __init__(self, inputs: MethodInputs) -> None: ...

    @abstractmethod
    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        """Return the loss on `embeddings` [B, D], which are of the shots with indices `batch`."""

    def update(self, objective: Objective, optimizer: torch.optim.Optimizer) -> None:
        """Take one step. The loop has already zeroed the gradients and set the learning rate."""
        objective.loss.backward()
        optimizer.step()


class Solver(_MethodBase):
    """A method that computes its edit, with no training."""

    @abstractmethod
    def solve(self, inputs: MethodInputs) -> Work[Edit]: ...


class ClosedFormMethod(Solver):
    """A method that removes a subspace from every embedding."""

    needs = Needs(shots=False, untouched_model=True)

    @abstractmethod
    def subspace(self, inputs: MethodInputs) -> Subspace:
        """Return the subspace to remove."""

    def solve(self, inputs: MethodInputs) -> Work[Edit]:
        yield Progress("Solving")
        parts = {
            name: part for name, part in vars(self.subspace(inputs)).items() if part is not None
        }
        return Edit(projection={name: part.float().cpu().numpy() for name, part in parts.items()})
