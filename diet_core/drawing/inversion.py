"""Invert text embeddings: raise the cosine of each image's views to its text, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.drawing.canvas import Canvas
from diet_core.drawing.settings import DrawingSettings
from diet_core.drawing.sheet import Frame, Panel, Sheet
from diet_core.drawing.skin_colour import skin_direction
from diet_core.drawing.views import ViewEmbedder
from diet_core.errors import explain_out_of_memory
from diet_core.models.encoder import Encoder
from diet_core.progress import Work

# A part of the prior: every drawing is steered away from what any image, or a failed one, matches.
AVOIDED = ("a photo", "a pattern", "a texture", "text", "a blurry image", "noise")
_AVOIDANCE = 0.6
_LAST_RATE = 0.3


@dataclass(frozen=True, eq=False)
class Target:
    """A unit text embedding [D] to draw, and the image tower that has to see it."""

    label: str
    embedding: Tensor
    embedder: ViewEmbedder
    text: str  # that the embedding came from


class Inversion:
    """One drawing under way. With one seed, every target is seen through the same views."""

    def __init__(self, target: Target, avoided: Tensor, seed: int) -> None:
        self._target = target
        self._direction = target.embedding - avoided
        self._generator = torch.Generator().manual_seed(seed)
        self._canvas = Canvas(target.embedder.recipe)

    @torch.enable_grad()
    def step(self, rate: float) -> None:
        image = self._canvas.rgb().requires_grad_()
        embeddings = self._target.embedder.embed_views(image, self._generator)
        (gradient,) = torch.autograd.grad((embeddings @ self._direction).mean(), image)
        self._canvas.ascend(gradient, rate)

    def panel(self) -> Panel:
        pixels = (255 * self._canvas.steadied_rgb()).round().byte().permute(1, 2, 0)
        return Panel(
            self._target.label, self._target.embedding.numpy(), pixels.contiguous().numpy()
        )


def draw_sheet(
    title: str, targets: Sequence[Target], encoder: Encoder, settings: DrawingSettings
) -> Work[Sheet]:
    """Draw the targets in step, so that they can be compared wherever they are stopped."""
    avoided = F.normalize((yield from encoder.encode_text(AVOIDED)).mean(0), dim=0)
    inversions = []
    for target in targets:
        skin = yield from skin_direction(target.text, encoder)
        inversions.append(Inversion(target, _AVOIDANCE * avoided + skin, settings.seed))
    sheet = Sheet(title, (), settings.model, encoder.precision, settings.seed, settings.steps, 0)
    for step in range(settings.steps):
        with explain_out_of_memory():
            for inversion in inversions:
                inversion.step(rate=1 - (1 - _LAST_RATE) * step / settings.steps)
        panels = tuple(inversion.panel() for inversion in inversions)
        sheet = replace(sheet, panels=panels, steps_done=step + 1)
        yield Frame("Drawing", step + 1, settings.steps, sheet=sheet)
    return sheet
