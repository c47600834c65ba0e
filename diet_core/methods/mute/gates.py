"""Mute's gates: support vector machines that part a name's prompts from all other text.

Shapes: P prompts, V the background's prompts, G directions, W width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize, nnls
from torch import Tensor

# A gate is fitted to give at least 1 for the name, and at most 0 for other text.
OPENS_AT = 0.4
# Chosen on the tuning concepts.
_RIDGE = 1.5  # of the mean eigenvalue
_COST = 0.02  # of a prompt's squared shortfall, against the gate's variance
_CLEARANCE = 0.2  # that a prompt keeps from the threshold, if it is not to be fitted again
_INSISTENCE = 8  # the factor by which such a prompt's weight then grows
_MOST_FITS = 6
_INSEPARABLE = 1e-4  # about 1 / ‖w‖, below which rounding would decide


@dataclass(frozen=True)
class Gate:
    """The highest of a few linear functions of the layer's input h. Most names take one."""

    directions: Tensor  # [G, W]. An adapter cannot change a bias, so they have none

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return OPENS_AT + (inputs @ self.directions.T).amax(-1)


@dataclass(frozen=True)
class Examples:
    """The layer's inputs [P, W] for one gate. A few `wordings` and `kinds` may be given up."""

    required: Tensor
    wordings: Tensor
    kinds: Tensor
    descriptions: Tensor  # required too, but unlike the name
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
        """Return a gate that keeps other text `caution` times as far from opening it as usual."""
        spared = examples.spared @ self.whitening
        shut = torch.cat([spared, self.background[examples.is_unrelated]])
        opening = (examples.required, examples.wordings, examples.kinds, examples.descriptions)
        required, wordings, kinds, descriptions = (each @ self.whitening for each in opening)
        directions = [_separate(torch.cat([required, wordings]), shut, caution)]
        # One direction for both would miss the name inside sentences.
        if len(kinds):
            directions.append(_separate(torch.cat([required, kinds]), shut, caution))
        for prompt in (*required, *descriptions):
            if max(prompt @ each for each in directions) < _CLEARANCE:
                directions += _single_out(prompt, shut, caution)
        return Gate(torch.stack(directions) @ self.whitening.T)


def _separate(opening: Tensor, shut: Tensor, caution: float) -> Tensor:  # -> [W]
    """Fit again and again, with more weight on what has to stay shut and does not."""
    signed = torch.cat([opening, -shut])
    is_shut = torch.arange(len(signed)) >= len(opening)
    margins = torch.where(is_shut, caution * OPENS_AT, 1 - OPENS_AT)
    costs = torch.full_like(margins, _COST)
    direction = torch.zeros(signed.shape[1])
    for _ in range(_MOST_FITS):
        direction = _squared_hinge(signed, margins, costs, direction)
        is_wrong = is_shut & (signed @ direction < _CLEARANCE)
        if not is_wrong.any():
            break
        costs[is_wrong] *= _INSISTENCE
    return direction


def _single_out(prompt: Tensor, shut: Tensor, caution: float) -> list[Tensor]:
    """Return the shortest w that opens for this prompt and no shut one, if there is any.

    That is Lawson and Hanson's least distance problem, which non-negative least squares solves.
    """
    signed = torch.cat([prompt[None], -shut])
    margins = torch.tensor([1 - OPENS_AT, *[caution * OPENS_AT] * len(shut)])
    system = torch.cat([signed.T, margins[None]]).double()
    target = torch.zeros(len(system), dtype=torch.double)
    target[-1] = 1
    weights, distance = nnls(system.numpy(), target.numpy())
    residual = system @ torch.from_numpy(weights) - target
    return [(-residual[:-1] / residual[-1]).float()] if distance > _INSEPARABLE else []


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
