"""What differs in drawing between a model with large patches and one with small ones.

The image prior: how a gradient may change the image, so that it stays like a natural one.

Followed as it is, a model's gradient gives coloured noise that only the model recognises.

Shapes: S pixels a side. The three channels are brightness, red against blue, and green.

Random views of an image. What holds in all of them is a picture, and not a trick of pixels.

Shapes: V views, T tokens, W width, D embedding dimensions.

How well the model itself finds that a drawing matches a text.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from diet_core.models.backbone import Backbone
from diet_core.models.tower import copy_sharing_weights

_MOST_LARGE_PATCHES = 64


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


_WIDTHS = (0.85, 1.35)  # of a view, as a share of the image's
_SHIFT = 0.2  # of half the image
_TURN = 0.1  # radians
_NOISE = 0.17


LEAST_GAIN = 0.02  # below this, nothing of the text was drawn
FEWEST_STEPS = 20  # before that, drawings differ more by chance than by their texts
TOO_FEW_STEPS = f"These are too few steps to compare the drawings. Take {FEWEST_STEPS} or more."


@dataclass(frozen=True)
class DrawingPreset:
    """How many views a step takes, and how much colour it may add."""

    views: int
    # Leaving patches out makes a view cheaper, and spreads the subject over the image.
    kept_patches: float
    # In photos brightness varies most, and green against magenta least.
    channel_spread: tuple[float, float, float]
    finest_colour: float  # in cycles across the image


LARGE_PATCHES = DrawingPreset(
    views=4, kept_patches=0.6, channel_spread=(1, 0.42, 0.21), finest_colour=24
)
# A view costs four times as much, and the noise of fewer would show as stains of colour.
SMALL_PATCHES = DrawingPreset(
    views=2, kept_patches=0.5, channel_spread=(1, 0.3, 0.12), finest_colour=14
)


def preset_for(backbone: Backbone) -> DrawingPreset:
    tokens, _ = backbone.token_shape
    return LARGE_PATCHES if tokens <= _MOST_LARGE_PATCHES else SMALL_PATCHES


class Canvas:
    """An image that starts grey, and is changed only in ways that photos vary."""

    def __init__(self, recipe: DrawingPreset) -> None:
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


class ViewEmbedder:
    """A model's image tower, for images from 0 to 1 on the CPU, with gradients."""

    def __init__(
        self,
        backbone: Backbone,
        dtype: torch.dtype,
        project: Callable[[Tensor], Tensor] = lambda embeddings: embeddings,
    ) -> None:
        self._tower = copy_sharing_weights(backbone.tower_in(dtype))
        self._dtype = dtype
        self._device = backbone.device
        self._project = project
        # The library's own preparation, in a form that has a gradient.
        self._black, self._white = (
            backbone.preprocess(Image.new("RGB", (32, 32), shade)) for shade in ("black", "white")
        )
        self.recipe = preset_for(backbone)
        self._kept_tokens = round(self.recipe.kept_patches * backbone.token_shape[0])
        for name, layer in list(self._tower.stem.named_modules()):
            if isinstance(layer, nn.Conv2d):
                self._tower.stem.set_submodule(name, _PatchProjection(layer, dtype))

    def embed_views(self, image: Tensor, generator: torch.Generator) -> Tensor:
        """Return the unit embeddings of random views. [3, side, side] -> [V, D]"""
        count = self.recipe.views
        shape = [count, *self._black.shape]
        grid = F.affine_grid(_random_affines(count, generator), shape, align_corners=False)
        copies = image.expand(count, -1, -1, -1)
        views = F.grid_sample(copies, grid, padding_mode="border", align_corners=False)
        tokens = self._tokens(views + _NOISE * _uniform(shape, generator))
        return self._embed(self._some_of(tokens, generator))

    @torch.no_grad()
    def embed_whole(self, image: Tensor) -> Tensor:
        """Return the unit embedding of the image as it is. [3, side, side] -> [D]"""
        resized = F.interpolate(image[None], self._black.shape[1:], mode="bicubic", antialias=True)
        return self._embed(self._tokens(resized))[0]

    def _tokens(self, images: Tensor) -> Tensor:
        pixels = self._black + images * (self._white - self._black)
        return self._tower.stem(pixels.to(self._device)).to(self._dtype)

    def _some_of(self, tokens: Tensor, generator: torch.Generator) -> Tensor:  # [V, T, W]
        lots = torch.rand(tokens.shape[:2], generator=generator)
        if self._tower.readout.probe is None:
            lots[:, 0] = -1  # the class token stays, and stays first
        kept = lots.argsort(1)[:, : self._kept_tokens].to(self._device)
        return tokens.take_along_dim(kept[..., None], 1)

    def _embed(self, tokens: Tensor) -> Tensor:
        prepared = self._tower.forward_blocks(tokens, 0, self._tower.readout_layer)
        return self._project(F.normalize(self._tower.readout(prepared), dim=-1).cpu())


class _PatchProjection(nn.Module):
    """The stem's convolution as a matrix product, whose gradient takes a CPU a tenth as long."""

    def __init__(self, convolution: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.size = convolution.kernel_size[0]
        self.weight = convolution.weight.flatten(1).to(dtype)
        self.bias = None if convolution.bias is None else convolution.bias.to(dtype)

    def forward(self, pixels: Tensor) -> Tensor:  # [V, 3, height, width] -> [V, W, rows, columns]
        rows, columns = (side // self.size for side in pixels.shape[2:])
        whole = pixels[..., : rows * self.size, : columns * self.size].to(self.weight.dtype)
        patches = F.pixel_unshuffle(whole, self.size).movedim(1, -1)
        projected = F.linear(patches.flatten(0, 2), self.weight, self.bias).float()
        return projected.unflatten(0, patches.shape[:3]).movedim(-1, 1)


def _random_affines(count: int, generator: torch.Generator) -> Tensor:
    """Return matrices [V, 2, 3] that zoom, turn, shift and perhaps mirror."""
    zoom, turn, mirror, right, down = _uniform([5, count], generator)
    narrowest, widest = _WIDTHS
    width = narrowest + (widest - narrowest) * (zoom + 1) / 2
    cos, sin = width * (_TURN * turn).cos(), width * (_TURN * turn).sin()
    side = torch.where(mirror < 0, -1, 1)
    entries = [side * cos, -sin, _SHIFT * right, side * sin, cos, _SHIFT * down]
    return torch.stack(entries, 1).view(count, 2, 3)


def _uniform(shape: list[int], generator: torch.Generator) -> Tensor:
    return 2 * torch.rand(shape, generator=generator) - 1


def embed_pixels(pixels: np.ndarray, embedder: ViewEmbedder) -> Tensor:
    """Return a drawing's unit embedding. [side, side, 3], uint8 -> [D]"""
    return embedder.embed_whole(torch.tensor(pixels).permute(2, 0, 1) / 255)


def gains_over_blank(drawn: Tensor, texts: Tensor, embedder: ViewEmbedder) -> Tensor:
    """Return how far the drawings' cosines to the texts exceed a grey image's. -> [N, texts]"""
    return (drawn - embedder.embed_whole(torch.full((3, SIDE, SIDE), 0.5))) @ texts.T
