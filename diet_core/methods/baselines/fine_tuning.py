"""Fine-tuning (FT): train on the other classes alone, and count on the concept to fade.

The loss CE_r is the zero-shot cross-entropy on images of the classes to keep (the *retain*
classes). The concept's images give no gradient. They only tell the training loop's optional
*brake* when the concept is forgotten, so that it lowers the learning rate.
"""

from torch import Tensor

from diet_core.methods.base import Method, Objective, RetainInputs
from diet_core.methods.registration import register_method


@register_method(
    "ft",
    title="FT",
    summary="Fine-tunes the weights on the kept classes alone, in the hope that the concept fades.",
    learning_rate=3e-3,
    braked_learning_rate=3e-3,
    all_blocks_learning_rate=1e-5,
    family_rates={"clip": (1.5e-3, 1.875e-4)},
    needs_retain_images=True,
)
class FineTuning(Method):
    """Fine-tuning of the vision tower's weights:  L = CE_r."""

    def __init__(self, inputs: RetainInputs) -> None:
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        retain = self.inputs.retain_loss(self.model)
        return Objective(retain, {"retain": retain})
