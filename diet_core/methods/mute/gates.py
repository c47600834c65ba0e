"""Mute's gates: support vector machines that part a name's prompts from all other text.

Shapes: P prompts, V the background's prompts, W width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

# A gate is fitted to give at least 1 for the name, and at most 0 for other text.
OPENS_AT = 0.4
# Chosen on the tuning concepts.
_RIDGE = 0.3  # of the mean eigenvalue
_COST = 0.02  # of a prompt's squared shortfall, against the gate's variance
_CLEARANCE = 0.2  # that a prompt keeps from the threshold, if it is not to be fitted again
_INSISTENCE = 8  # the factor by which such a prompt's weight then grows
_MOST_FITS = 6


@dataclass(frozen=True)
class Gate:
    """A linear function of the layer's input h. An adapter cannot give it a bias."""

    direction: Tensor  # [W]

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return OPENS_AT + inputs @ self.direction


@dataclass(frozen=True)
class Examples:
    """The layer's inputs [P, W] for one gate. Only those that are `wanted` may end up wrong."""

    required: Tensor
    wanted: Tensor
    spared: Tensor
    is_unrelated: Tensor  # [V], the rows of the background that are to be spared as well


class GateFitter:
    """A fitter of gates against one background of prompts."""

    def __init__(self, background: Tensor) -> None:  # [V, W]
        covariance = background.T.cov().double()
        covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean())
        self.whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float()
        self.background = background @ self.whitening

    def fit(self, examples: Examples, caution: float = 1.0) -> Gate:
        """Return a gate that keeps other text `caution` times as far from opening it as usual.

        Examples that it gets wrong gain weight, and it is fitted again.
        """
        own = torch.cat([examples.wanted, examples.required, examples.spared]) @ self.whitening
        inputs = torch.cat([own, self.background[examples.is_unrelated]])
        rows = torch.arange(len(inputs))
        opens = rows < len(examples.wanted) + len(examples.required)
        signed = inputs.mul_(torch.where(opens, 1.0, -1.0)[:, None])
        margins = torch.where(opens, 1 - OPENS_AT, caution * OPENS_AT)
        costs = torch.full_like(margins, _COST)
        direction = torch.zeros(len(self.whitening))
        for _ in range(_MOST_FITS):
            direction = _squared_hinge(signed, margins, costs, direction)
            is_wrong = (signed @ direction < _CLEARANCE) & (rows >= len(examples.wanted))
            if not is_wrong.any():
                break
            costs[is_wrong] *= _INSISTENCE
        return Gate(self.whitening @ direction)


def _squared_hinge(signed: Tensor, margins: Tensor, costs: Tensor, start: Tensor) -> Tensor:
    """Return the w of least  ‖w‖² + Σ cost · max(0, margin − signed · w)²."""

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        w = torch.from_numpy(values).float()
        shortfalls = margins - signed @ w
        short = shortfalls > 0
        pulls = costs[short] * shortfalls[short]
        loss = w @ w + pulls @ shortfalls[short]
        return float(loss), 2 * (w - pulls @ signed[short]).double().numpy()

    options = {"maxiter": 300, "ftol": 1e-7}
    found = minimize(loss_and_gradient, start.numpy(), jac=True, method="L-BFGS-B", options=options)
    return torch.from_numpy(found.x).float()
