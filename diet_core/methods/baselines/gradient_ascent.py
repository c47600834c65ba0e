"""Gradient ascent on the concept's cross-entropy CE_f."""

from torch import Tensor

from diet_core.config.hyperparameters import Hyperparameters, lora_rank
from diet_core.methods.base import Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.registration import register_method

_LORA_ALPHA = 4


class AscentHyperparameters(Hyperparameters):
    """The size of the adapters."""

    rank: int = lora_rank(4)


@register_method(
    "ga",
    title="GA (LoRA)",
    summary="Gradient ascent: adapters make the concept's name as wrong as they can.",
    hyperparameters=AscentHyperparameters,
    learning_rate=1e-3,
    braked_learning_rate=6e-3,
    all_blocks_learning_rate=2e-4,
    epochs=30,
)
class GradientAscent(Method):
    """Gradient ascent on LoRA adapters of q, k and v:  L = −CE_f."""

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.model = inputs.lora_tower(rank=inputs.hyperparameters.rank, alpha=_LORA_ALPHA)

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch])
        return Objective(-forget, {"forget": forget})


@register_method(
    "ga-weights",
    title="GA (weights)",
    summary="Gradient ascent on the weights, while retain pictures hold the other classes.",
    learning_rate=1e-3,
    braked_learning_rate=1e-4,
    all_blocks_learning_rate=1e-5,
    needs_retain_images=True,
)
class GradientAscentOnWeights(Method):
    """Gradient ascent on the weights, held back by retain images:  L = CE_r − CE_f."""

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        forget = self.inputs.cross_entropy(embeddings, self.inputs.labels[batch])
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain - forget, {"forget": forget, "retain": retain})
