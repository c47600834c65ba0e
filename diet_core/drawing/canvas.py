"""Update an image along a gradient under a natural-image prior, and embed random views of it.

A raw gradient gives coloured noise that only the model recognises. So `Canvas` filters it to a
photo's 1 / f spectrum, and smooths the image after each step. `ViewEmbedder` embeds shifted, zoomed
and noisy views, since a pattern of pixels that only fools the model does not survive them all.

Shapes: S pixels a side, V views, T tokens, W width, D embedding dimensions.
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

SIDE = 224

# The canvas's three channels are brightness, red against blue, and green against magenta.
_OPPONENT_TO_RGB = torch.tensor([[1, 1, 1], [1, 0, -1], [-0.5, 1, -0.5]])
_LOWEST_FREQUENCY = 2  # frequencies are in cycles across the image
_BRIGHTNESS_CUTOFF = 70
_SPECTRAL_SLOPE = 1.1
_RIM_WEIGHT = 0.6
_MIRROR_SHARE = 0.15
_EQUALISING_CELL = 16  # pixels

_STEP_SIZE = 0.15
_MOMENTUM = 0.5
_PULL_TO_GREY = 0.04
_SMOOTHING = 0.06
_SMOOTHING_ITERATIONS = 4
_DUAL_STEP = 0.24  # Chambolle's projection converges below a quarter
_AVERAGE_DECAY = 0.7

_VIEW_WIDTHS = (0.85, 1.35)  # as shares of the image's width
_MAX_SHIFT = 0.2  # as a share of half the image
_MAX_ROTATION = 0.1  # radians
_VIEW_NOISE = 0.17
_MOST_LARGE_PATCHES = 64  # a model with more tokens than this has small patches


@dataclass(frozen=True)
class DrawingPreset:
    """The views and the colour that suit a model, which depend on the size of its patches."""

    views: int
    # Leaving patches out makes a view cheaper, and spreads the subject over the image.
    kept_patches: float
    # In photos brightness varies most, and green against magenta least.
    channel_spread: tuple[float, float, float]
    colour_cutoff: float  # the frequency above which colour is filtered out


LARGE_PATCHES = DrawingPreset(
    views=4, kept_patches=0.6, channel_spread=(1, 0.42, 0.21), colour_cutoff=24
)
# With small patches a view costs four times as much, so a step takes fewer. Their noise would show
# as stains of colour, so less colour is allowed.
SMALL_PATCHES = DrawingPreset(
    views=2, kept_patches=0.5, channel_spread=(1, 0.3, 0.12), colour_cutoff=14
)


class Canvas:
    """An image that starts grey, and is changed only in ways that photos vary."""

    def __init__(self, preset: DrawingPreset, device: torch.device | str = "cpu") -> None:
        self._spread = torch.tensor(preset.channel_spread, device=device)[:, None, None]
        self._channels = torch.zeros(3, SIDE, SIDE, device=device)
        self._average = torch.zeros_like(self._channels)
        self._velocity = torch.zeros_like(self._channels)
        self._dual = torch.zeros(2, 3, SIDE, SIDE, device=device)
        self._opponent_to_rgb = _OPPONENT_TO_RGB.to(device)
        self._cosines = _cosine_transform().to(device)
        self._spectrum = _natural_spectrum(preset.colour_cutoff).to(device)
        self._centre_weights = _centre_weights().to(device)

    def rgb(self) -> Tensor:
        """Return the image to take the next gradient at, from 0 to 1. -> [3, S, S]"""
        return self._to_rgb(self._channels)

    def averaged_rgb(self) -> Tensor:
        """Return a moving average of the last few steps' images, which is less noisy."""
        return self._to_rgb(self._average)

    def ascend(self, rgb_gradient: Tensor, rate: float) -> None:
        """Step up a gradient [3, S, S], and then restore the prior. `rate` is at most 1."""
        self._velocity.lerp_(self._natural_direction(rgb_gradient), 1 - _MOMENTUM)
        moved = self._channels + rate * _STEP_SIZE * self._velocity
        # Cubic, so that only what would burn out to white or black is held back.
        moved /= 1 + rate * _PULL_TO_GREY * moved.square()
        self._channels = self._denoised(moved, rate * _SMOOTHING / self._centre_weights)
        self._average.lerp_(self._channels, 1 - _AVERAGE_DECAY)

    def _to_rgb(self, channels: Tensor) -> Tensor:
        mixed = torch.einsum("chw,cr->rhw", channels * self._spread, self._opponent_to_rgb)
        return (2 * mixed).sigmoid()

    def _natural_direction(self, rgb_gradient: Tensor) -> Tensor:
        """Return the gradient with the spectrum of a photo, at unit size in each channel."""
        # A view that reaches past the image repeats its border, whose gradient is then huge.
        inside = F.pad(rgb_gradient[:, 1:-1, 1:-1], (1, 1, 1, 1))
        gradient = _equalised(torch.einsum("rhw,cr->chw", inside, self._opponent_to_rgb))
        gradient = gradient + _MIRROR_SHARE * gradient.flip(-1)
        frequencies = self._cosines @ gradient @ self._cosines.T
        gradient = self._cosines.T @ (frequencies * self._spectrum) @ self._cosines
        gradient *= self._centre_weights
        return SIDE * (gradient / gradient.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12))

    def _denoised(self, noisy: Tensor, strength: Tensor) -> Tensor:
        """Return the image with less total variation, which flattens grain and keeps edges.

        This is Chambolle's projection. It resumes from the last step, so a few iterations suffice.
        """
        across, down = self._dual
        for _ in range(_SMOOTHING_ITERATIONS):
            image = noisy + _divergence(across, down)
            across[:, :, :-1] += _DUAL_STEP * image.diff(dim=2)
            down[:, :-1] += _DUAL_STEP * image.diff(dim=1)
            self._dual /= (self._dual.square().sum((0, 1)).sqrt() / strength).clamp_min(1)
        return noisy + _divergence(across, down)


class ViewEmbedder:
    """A model's image tower as a differentiable function of an image from 0 to 1."""

    def __init__(
        self,
        backbone: Backbone,
        dtype: torch.dtype,
        project: Callable[[Tensor], Tensor] = lambda embeddings: embeddings,
    ) -> None:
        self._tower = copy_sharing_weights(backbone.tower_in(dtype))
        self._dtype = dtype
        self.device = backbone.device
        # MPS lacks the gradient of grid_sample, so there the image stays on the CPU.
        self.image_device = torch.device("cpu") if self.device.type == "mps" else self.device
        self._project = project
        # The library's normalisation is affine, so these two give it in a differentiable form.
        self._black, self._white = (
            backbone.preprocess(Image.new("RGB", (32, 32), shade)).to(self.device)
            for shade in ("black", "white")
        )
        tokens, _ = backbone.token_shape
        self.preset = LARGE_PATCHES if tokens <= _MOST_LARGE_PATCHES else SMALL_PATCHES
        self._kept_tokens = round(self.preset.kept_patches * tokens)
        for name, layer in list(self._tower.stem.named_modules()):
            if isinstance(layer, nn.Conv2d):
                self._tower.stem.set_submodule(name, _PatchProjection(layer, dtype))

    def embed_views(self, image: Tensor, generator: torch.Generator) -> Tensor:
        """Return the unit embeddings of random views. [3, S, S] -> [V, D]"""
        count = self.preset.views
        shape = [count, *self._black.shape]
        # Drawn on the CPU, so that a seed gives the same views on every device.
        affines, noise = _random_affines(count, generator), _uniform(shape, generator)
        grid = F.affine_grid(affines.to(image), shape, align_corners=False)
        copies = image.expand(count, -1, -1, -1)
        views = F.grid_sample(copies, grid, padding_mode="border", align_corners=False)
        tokens = self._tokens(views + _VIEW_NOISE * noise.to(image))
        return self._embed(self._drop_tokens(tokens, generator))

    def embed_drawing(self, pixels: np.ndarray) -> Tensor:
        """Return the unit embedding of a whole drawing. [S, S, 3], uint8 -> [D]"""
        return self._embed_whole(torch.tensor(pixels).permute(2, 0, 1) / 255)

    def gains_over_blank(self, drawings: Tensor, texts: Tensor) -> Tensor:
        """Return the cosines of embedded drawings to texts, less those of a grey image."""
        return (drawings - self._embed_whole(torch.full((3, SIDE, SIDE), 0.5))) @ texts.T

    @torch.no_grad()
    def _embed_whole(self, image: Tensor) -> Tensor:
        resized = F.interpolate(image[None], self._black.shape[1:], mode="bicubic", antialias=True)
        return self._embed(self._tokens(resized))[0].cpu()

    def _tokens(self, images: Tensor) -> Tensor:
        pixels = self._black + images.to(self.device) * (self._white - self._black)
        return self._tower.stem(pixels).to(self._dtype)

    def _drop_tokens(self, tokens: Tensor, generator: torch.Generator) -> Tensor:  # [V, T, W]
        priorities = torch.rand(tokens.shape[:2], generator=generator)
        if self._tower.readout.probe is None:
            priorities[:, 0] = -1  # the class token stays, and stays first
        kept = priorities.argsort(1)[:, : self._kept_tokens].to(self.device)
        return tokens.take_along_dim(kept[..., None], 1)

    def _embed(self, tokens: Tensor) -> Tensor:
        prepared = self._tower.forward_blocks(tokens, 0, self._tower.readout_layer)
        return self._project(F.normalize(self._tower.readout(prepared), dim=-1))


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


def _equalised(gradient: Tensor) -> Tensor:
    """Scale down the few patches in which a transformer concentrates its gradient."""
    magnitude = F.avg_pool2d(gradient.square().mean(0)[None, None], _EQUALISING_CELL).sqrt()
    magnitude = F.interpolate(magnitude, SIDE, mode="bicubic")[0]
    return gradient / (magnitude.clamp_min(0) + magnitude.mean()).clamp_min(1e-20)


def _divergence(across: Tensor, down: Tensor) -> Tensor:
    return F.pad(across, (1, 0)).diff(dim=2) + F.pad(down, (0, 0, 1, 0)).diff(dim=1)


def _cosine_transform() -> Tensor:
    """Return the orthonormal DCT-II [S, S]. Unlike a Fourier transform, it does not wrap around."""
    positions = torch.arange(SIDE)
    return F.normalize(torch.cos(math.pi * positions[:, None] * (positions + 0.5) / SIDE), dim=1)


def _natural_spectrum(colour_cutoff: float) -> Tensor:
    """Return amplitudes [3, S, S] that fall as about 1 / f, with a lower cut-off for colour."""
    cycles = torch.arange(SIDE) / 2
    frequency = torch.hypot(cycles[:, None], cycles)
    falling = (_LOWEST_FREQUENCY**2 + frequency**2) ** (-_SPECTRAL_SLOPE / 2)
    cutoff = torch.tensor([_BRIGHTNESS_CUTOFF, colour_cutoff, colour_cutoff])[:, None, None]
    return falling * torch.exp(-((frequency / cutoff) ** 2))


def _centre_weights() -> Tensor:
    """Return weights [S, S] that put one subject in the middle, before a calmer background."""
    positions = torch.linspace(-1, 1, SIDE)
    is_rim = torch.sigmoid(10 * (torch.hypot(positions[:, None], positions) - 0.8))
    return 1 - (1 - _RIM_WEIGHT) * is_rim


def _random_affines(count: int, generator: torch.Generator) -> Tensor:
    """Return matrices [V, 2, 3] that zoom, rotate, shift and perhaps mirror."""
    zoom, angle, mirror, right, down = _uniform([5, count], generator)
    narrowest, widest = _VIEW_WIDTHS
    width = narrowest + (widest - narrowest) * (zoom + 1) / 2
    cos, sin = width * (_MAX_ROTATION * angle).cos(), width * (_MAX_ROTATION * angle).sin()
    flip = torch.where(mirror < 0, -1, 1)
    entries = [flip * cos, -sin, _MAX_SHIFT * right, flip * sin, cos, _MAX_SHIFT * down]
    return torch.stack(entries, 1).view(count, 2, 3)


def _uniform(shape: list[int], generator: torch.Generator) -> Tensor:
    return 2 * torch.rand(shape, generator=generator) - 1
