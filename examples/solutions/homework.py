"""Solutions to examples/homework.ipynb, for instructors. Paste each over the notebook's stub."""

import numpy as np
from torch import Tensor


def predict(pictures: np.ndarray, names: np.ndarray) -> np.ndarray:
    return (pictures @ names.T).argmax(axis=1)


def precision_at(k: int, pictures: np.ndarray, query: np.ndarray, is_wanted: np.ndarray) -> float:
    best_first = np.argsort(-(pictures @ query))
    return float(is_wanted[best_first[:k]].mean())


def busemann(point: np.ndarray, prototype: np.ndarray) -> float:
    return float(np.log(np.sum((prototype - point) ** 2) / (1 - np.sum(point**2))))


def hide_term(cosines: Tensor, floor: float) -> Tensor:
    return (cosines[:, 0] - floor).relu().mean()
