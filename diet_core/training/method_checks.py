"""Plain messages for a method that does not give the training loop what it needs."""

import torch
from torch import Tensor

from diet_core.errors import DietError
from diet_core.methods.base import Method, Objective
from diet_core.models.edited_tower import EditedTower

_NOT_FINITE = (
    "The loss is no longer a finite number. Lower the learning rate or the weights in the loss, "
    "or set precision to float32."
)


def require_model(method: Method) -> EditedTower:
    """Return the model that a method's constructor made."""
    model = getattr(method, "model", None)
    if not isinstance(model, EditedTower):
        raise DietError(
            f"{type(method).__name__}.__init__ has to set self.model, to inputs.lora_tower(…) or "
            "inputs.fine_tuned_tower()."
        )
    return model


def require_objective(method: Method, objective: object) -> None:
    """Refuse what is not an Objective of finite scalars, with a loss that can be minimised."""
    source = f"{type(method).__name__}.objective"
    if not isinstance(objective, Objective) or not isinstance(objective.loss, Tensor):
        raise DietError(f"{source} has to return Objective(loss), with the loss as a tensor.")
    for name, term in {"loss": objective.loss, **objective.terms}.items():
        value = torch.as_tensor(term)
        if value.numel() != 1:
            raise DietError(
                f"{source} gave a “{name}” of shape {list(value.shape)}. It has to be one number, "
                "such as a mean."
            )
        require_finite(value)
    steps_by_gradient = type(method).update is Method.update and torch.is_grad_enabled()
    if steps_by_gradient and not objective.loss.requires_grad:
        raise DietError(f"{source} gave a loss with no gradient. Compute it from `embeddings`.")


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise DietError(_NOT_FINITE)
