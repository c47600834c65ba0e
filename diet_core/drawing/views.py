"""Random views of an image. What holds in all of them is a picture, and not a trick of pixels.

Shapes: V views, T tokens, W width, D embedding dimensions.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from diet_core.drawing.recipes import recipe_for
from diet_core.models.backbone import Backbone
from diet_core.models.tower import copy_sharing_weights

_WIDTHS = (0.85, 1.35)  # of a view, as a share of the image's
_SHIFT = 0.2  # of half the image
_TURN = 0.1  # radians
_NOISE = 0.17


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
        self.recipe = recipe_for(backbone)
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
