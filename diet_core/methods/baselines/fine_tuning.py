"""FT: train on the retain classes alone, and count on the concept to fade."""

from torch import Tensor

from diet_core.methods.base import Method, Objective, RetainInputs
from diet_core.methods.registration import register_method


@register_method(
    "ft",
    title="FT",
    summary="Fine-tunes the weights on retain pictures alone, in the hope that the concept fades.",
    learning_rate=3e-3,
    braked_learning_rate=3e-3,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (1.5e-3, 1.875e-4)},
    needs_retain_images=True,
)
class FineTuning(Method):
    """Fine-tuning of the weights:  L = CE_r. The shots only work the brake."""

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain, {"retain": retain})
