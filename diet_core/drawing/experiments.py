"""The subspace paper's pictures: a prompt drawn as it is, and with subspaces removed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.drawing.inversion import Target, draw_sheet
from diet_core.drawing.matching import (
    FEWEST_STEPS,
    LEAST_GAIN,
    TOO_FEW_STEPS,
    embed_pixels,
    gains_over_blank,
)
from diet_core.drawing.prompts import read_prompt, require_readable
from diet_core.drawing.removals import Removal, fit_removal, random_like
from diet_core.drawing.settings import DrawingSettings
from diet_core.drawing.sheet import Sheet
from diet_core.drawing.views import ViewEmbedder
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.phrasing import percent
from diet_core.progress import Work
from diet_core.training.estimate import STEP_SECONDS, DeviceSpeed

AS_IT_IS = "As it is"
_STEP_OPERATIONS = 6e10

# The match varies from seed to seed, so smaller differences are not called an effect.
_UNCHANGED = 0.85
_BELOW_CONTROL = 0.1
_LEGEND = (
    "A removal splits the prompt's embedding into the part that goes and the rest. The model "
    "scores a drawing's match to each, where a blank image has 0% and the first drawing 100%. That "
    "says how much went, and only your eyes can say what."
)


class PartGains(NamedTuple):
    """Each panel's gain over a blank image: on the part that a removal takes, and on the rest."""

    removed: Sequence[float]
    rest: Sequence[float]


def draw_prompt(prompt: str, removal: Removal | None, settings: DrawingSettings) -> Work[Sheet]:
    """Draw one image: of the prompt, or of what a removal leaves of it."""
    prompt = read_prompt(prompt)
    encoder, embedding = yield from _encode(prompt, settings, None)
    if removal:
        embedding = (yield from fit_removal(removal, encoder, settings.model)).remove(embedding)
    label = removal.label if removal else AS_IT_IS
    target = Target(label, embedding[0], ViewEmbedder(encoder.backbone, encoder.dtype), prompt)
    return (yield from draw_sheet(f"“{prompt}”", [target], encoder, settings))


def draw_removals(
    prompt: str,
    removals: Sequence[Removal],
    settings: DrawingSettings,
    cache: FeatureCache | None = None,
) -> Work[Sheet]:
    """Draw the prompt as it is, and after each removal. A theme gets a random control."""
    prompt = read_prompt(prompt)
    encoder, embedding = yield from _encode(prompt, settings, cache)
    embedder = ViewEmbedder(encoder.backbone, encoder.dtype)
    targets = [Target(AS_IT_IS, embedding[0], embedder, prompt)]
    rests = []
    for removal in removals:
        subspace = yield from fit_removal(removal, encoder, settings.model)
        size = subspace.basis.shape[1]
        label = f"{removal.label} (k = {size})"
        rests.append(subspace.remove(embedding))
        targets.append(Target(label, rests[-1][0], embedder, prompt))
        if removal.phrases:
            control = random_like(subspace, settings.seed).remove(embedding)[0]
            targets.append(Target(f"Control: {size} random directions", control, embedder, prompt))
    sheet = yield from draw_sheet(f"“{prompt}”", targets, encoder, settings)
    if not removals:
        return sheet
    return with_verdict(sheet, removals, part_gains(sheet, embedding, rests, embedder))


def part_gains(
    sheet: Sheet, prompt: Tensor, rests: Sequence[Tensor], embedder: ViewEmbedder
) -> list[PartGains]:
    """Score every panel on what each removal takes from a prompt [1, D], and on its rest [1, D]."""
    drawn = torch.stack([embed_pixels(panel.pixels, embedder) for panel in sheet.panels])
    parts = (torch.cat([F.normalize(prompt - (prompt @ rest.T) * rest), rest]) for rest in rests)
    return [PartGains(*gains_over_blank(drawn, each, embedder).T.tolist()) for each in parts]


def count_images(removals: Sequence[Removal]) -> int:
    """Return how many images `draw_removals` makes."""
    return 1 + sum(2 if removal.phrases else 1 for removal in removals)


def with_verdict(sheet: Sheet, removals: Sequence[Removal], gains: Sequence[PartGains]) -> Sheet:
    """Say how much of the removed part each drawing still shows, and where nothing happened.

    The match to the whole prompt would count a subject that survives as a failure.
    """
    if sheet.steps < FEWEST_STEPS:
        return replace(sheet, verdict=TOO_FEW_STEPS)
    panels = [replace(sheet.panels[0], shows_text=True)]
    sentences = []
    for removal, (removed, rest) in zip(removals, gains, strict=True):
        if removed[0] < LEAST_GAIN:
            nothing = "Even the first drawing hardly shows what is removed. Try another prompt."
            return replace(sheet, verdict=nothing)
        shares = []
        for place in range(len(panels), len(panels) + (2 if removal.phrases else 1)):
            shares.append(max(0, removed[place] / removed[0]))
            left = max(0, rest[place]) / max(rest[0], LEAST_GAIN)
            reading = f"Removed part: {percent(shares[-1])}. The rest: {percent(left)}"
            shows = shares[-1] >= _UNCHANGED
            panels.append(replace(sheet.panels[place], reading=reading, shows_text=shows))
        sentences.append(f"{removal.label}: {_outcome(*shares)}.")
    return replace(sheet, panels=tuple(panels), verdict=" ".join(sentences), legend=_LEGEND)


def _outcome(share: float, control: float | None = None) -> str:
    if share >= _UNCHANGED:
        return "the drawing still shows the part that was removed"
    loss = f"the drawing loses {percent(1 - share)} of that part"
    if control is None:
        return loss
    both = f"{loss}, where the control loses {percent(max(0, 1 - control))}"
    if share > control - _BELOW_CONTROL:
        return f"{both}, so this score shows no effect of the theme itself"
    return both


def _encode(
    prompt: str, settings: DrawingSettings, cache: FeatureCache | None
) -> Work[tuple[Encoder, Tensor]]:
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    require_readable(prompt, encoder.backbone)
    return encoder, (yield from encoder.encode_text([prompt]))


def drawing_seconds(settings: DrawingSettings, images: int, speed: DeviceSpeed) -> float:
    """Return roughly how long so many drawings take, on a model of the listed ones' size."""
    step = speed.seconds_for(_STEP_OPERATIONS, settings.precision) + STEP_SECONDS
    return images * settings.steps * step
