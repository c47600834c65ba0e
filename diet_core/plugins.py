"""The types that the author of a method needs. docs/contributing.md shows how they go together."""

from torch import Tensor

from diet_core.geometry.subspace import Subspace
from diet_core.methods.base import ClosedFormMethod, Method, MethodInputs, Objective, RetainInputs
from diet_core.methods.diet import Diet, DietHyperparameters, DietLoss
from diet_core.records.method_registry import Hyperparameters, hyperparameter

__all__ = [
    "ClosedFormMethod",
    "Diet",
    "DietHyperparameters",
    "DietLoss",
    "Hyperparameters",
    "Method",
    "MethodInputs",
    "Objective",
    "RetainInputs",
    "Subspace",
    "Tensor",
    "hyperparameter",
]
