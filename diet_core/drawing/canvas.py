"""The image prior: how a gradient may change the image, so that it stays like a natural one.

Followed as it is, a model's gradient gives coloured noise that only the model recognises.

Shapes: S pixels a side. The three channels are brightness, red against blue, and green.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.drawing.recipes import Recipe

SIDE = 224

_OPPONENT_TO_RGB = torch.tensor([[1, 1, 1], [1, 0, -1], [-0.5, 1, -0.5]])
_LOWEST_FREQUENCY = 2  # in cycles across the image, as below
_SPECTRAL_SLOPE = 1.1
_FINEST_DETAIL = 70
_RIM_ATTENTION = 0.6
_MIRROR_SHARE = 0.15
_LOUDNESS_CELL = 16  # pixels

_STEP_SIZE = 0.15
_MOMENTUM = 0.5
_PULL_TO_GREY = 0.04
_SMOOTHING = 0.06
_SMOOTHING_ITERATIONS = 4
_DUAL_STEP = 0.24  # Chambolle's projection converges below a quarter
_AVERAGING = 0.7


class Canvas:
    """An image that starts grey, and is changed only in ways that photos vary."""

    def __init__(self, recipe: Recipe) -> None:
        self._spread = torch.tensor(recipe.channel_spread)[:, None, None]
        self._channels = torch.zeros(3, SIDE, SIDE)
        self._average = torch.zeros(3, SIDE, SIDE)
        self._velocity = torch.zeros(3, SIDE, SIDE)
        self._edges = torch.zeros(2, 3, SIDE, SIDE)
        self._cosines = _cosine_transform()
        self._spectrum = _natural_spectrum(recipe.finest_colour)
        self._attention = _centre_weights()

    def rgb(self) -> Tensor:
        """Return the image to take the next gradient at, from 0 to 1. -> [3, S, S]"""
        return _to_rgb(self._channels * self._spread)

    def steadied_rgb(self) -> Tensor:
        """Return the average of the last few steps, which has less of each step's noise."""
        return _to_rgb(self._average * self._spread)

    def ascend(self, rgb_gradient: Tensor, rate: float) -> None:
        """Step up a gradient [3, S, S], and then restore the prior. `rate` is at most 1."""
        self._velocity.lerp_(self._natural_direction(rgb_gradient), 1 - _MOMENTUM)
        moved = self._channels + rate * _STEP_SIZE * self._velocity
        # Cubic, so that only what would burn out to white or black is held back.
        moved /= 1 + rate * _PULL_TO_GREY * moved.square()
        self._channels = self._denoised(moved, rate * _SMOOTHING / self._attention)
        self._average.lerp_(self._channels, 1 - _AVERAGING)

    def _natural_direction(self, rgb_gradient: Tensor) -> Tensor:
        """Return the gradient with the spectrum of a photo, at unit size in each channel."""
        # A view that reaches past the image repeats its border, whose gradient is then huge.
        inside = F.pad(rgb_gradient[:, 1:-1, 1:-1], (1, 1, 1, 1))
        gradient = _evened(torch.einsum("rhw,cr->chw", inside, _OPPONENT_TO_RGB))
        gradient = gradient + _MIRROR_SHARE * gradient.flip(-1)
        frequencies = self._cosines @ gradient @ self._cosines.T
        gradient = self._cosines.T @ (frequencies * self._spectrum) @ self._cosines
        gradient *= self._attention
        return SIDE * (gradient / gradient.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12))

    def _denoised(self, noisy: Tensor, strength: Tensor) -> Tensor:
        """Return the image with less total variation, which flattens grain and keeps edges.

        This is Chambolle's projection. A few iterations do, as they go on from the last step's.
        """
        across, down = self._edges
        for _ in range(_SMOOTHING_ITERATIONS):
            image = noisy + _divergence(across, down)
            across[:, :, :-1] += _DUAL_STEP * image.diff(dim=2)
            down[:, :-1] += _DUAL_STEP * image.diff(dim=1)
            self._edges /= (self._edges.square().sum((0, 1)).sqrt() / strength).clamp_min(1)
        return noisy + _divergence(across, down)


def _to_rgb(channels: Tensor) -> Tensor:
    return (2 * torch.einsum("chw,cr->rhw", channels, _OPPONENT_TO_RGB)).sigmoid()


def _evened(gradient: Tensor) -> Tensor:
    """Turn down the few patches that a transformer gives most of its gradient."""
    loudness = F.avg_pool2d(gradient.square().mean(0)[None, None], _LOUDNESS_CELL).sqrt()
    loudness = F.interpolate(loudness, SIDE, mode="bicubic")[0]
    return gradient / (loudness.clamp_min(0) + loudness.mean()).clamp_min(1e-20)


def _divergence(across: Tensor, down: Tensor) -> Tensor:
    return F.pad(across, (1, 0)).diff(dim=2) + F.pad(down, (0, 0, 1, 0)).diff(dim=1)


def _cosine_transform() -> Tensor:
    """Return the orthonormal DCT-II [S, S]. Unlike a Fourier transform, it does not wrap around."""
    places = torch.arange(SIDE)
    return F.normalize(torch.cos(math.pi * places[:, None] * (places + 0.5) / SIDE), dim=1)


def _natural_spectrum(finest_colour: float) -> Tensor:
    """Return amplitudes [3, S, S] that fall as about 1 / f, and for colour end sooner."""
    cycles = torch.arange(SIDE) / 2
    frequency = torch.hypot(cycles[:, None], cycles)
    falling = (_LOWEST_FREQUENCY**2 + frequency**2) ** (-_SPECTRAL_SLOPE / 2)
    finest = torch.tensor([_FINEST_DETAIL, finest_colour, finest_colour])[:, None, None]
    return falling * torch.exp(-((frequency / finest) ** 2))


def _centre_weights() -> Tensor:
    """Return weights [S, S] that put one subject in the middle, before a calmer background."""
    places = torch.linspace(-1, 1, SIDE)
    is_rim = torch.sigmoid(10 * (torch.hypot(places[:, None], places) - 0.8))
    return 1 - (1 - _RIM_ATTENTION) * is_rim
