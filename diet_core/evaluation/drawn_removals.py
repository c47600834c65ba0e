"""The subspace paper's pictures: a prompt drawn as it is, and with subspaces removed."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from diet_core.config.drawing import DrawingSettings
from diet_core.drawing.inversion import Target, draw_sheet
from diet_core.drawing.matching import (
    FEWEST_STEPS,
    LEAST_GAIN,
    TOO_FEW_STEPS,
    embed_pixels,
    gains_over_blank,
)
from diet_core.drawing.prompts import read_prompt, require_readable
from diet_core.drawing.views import ViewEmbedder
from diet_core.evaluation.verdict import percent
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.progress import Work
from diet_core.records.sheet import Sheet
from diet_core.subspaces.removals import Removal, fit_removal, random_like

AS_IT_IS = "As it is"

# The match varies from seed to seed, so smaller differences are not called an effect.
_UNCHANGED = 0.85
_BELOW_CONTROL = 0.1
_LEGEND = (
    "The match is the model's own score for the whole prompt, where a blank image has 0% and the "
    "first drawing 100%. It says how much went, and only your eyes can say what."
)


def draw_prompt(prompt: str, removal: Removal | None, settings: DrawingSettings) -> Work[Sheet]:
    """Draw one image: of the prompt, or of what a removal leaves of it."""
    prompt = read_prompt(prompt)
    encoder, embedding = yield from _encode(prompt, settings, None)
    if removal:
        embedding = (yield from fit_removal(removal, encoder, settings.model)).remove(embedding)
    label = removal.label if removal else AS_IT_IS
    target = Target(label, embedding[0], ViewEmbedder(encoder.backbone, encoder.dtype))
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
    targets = [Target(AS_IT_IS, embedding[0], embedder)]
    for removal in removals:
        subspace = yield from fit_removal(removal, encoder, settings.model)
        size = subspace.basis.shape[1]
        label = f"{removal.label} (k = {size})"
        targets.append(Target(label, subspace.remove(embedding)[0], embedder))
        if removal.phrases:
            control = random_like(subspace, settings.seed).remove(embedding)[0]
            targets.append(Target(f"Control: {size} random directions", control, embedder))
    sheet = yield from draw_sheet(f"“{prompt}”", targets, encoder, settings)
    if not removals:
        return sheet
    drawn = torch.stack([embed_pixels(panel.pixels, embedder) for panel in sheet.panels])
    return with_verdict(
        sheet, removals, gains_over_blank(drawn, embedding, embedder)[:, 0].tolist()
    )


def count_images(removals: Sequence[Removal]) -> int:
    """Return how many images `draw_removals` makes."""
    return 1 + sum(2 if removal.phrases else 1 for removal in removals)


def with_verdict(sheet: Sheet, removals: Sequence[Removal], gains: Sequence[float]) -> Sheet:
    """Say how much of the first panel's match each one keeps, and where nothing happened."""
    if sheet.steps < FEWEST_STEPS:
        return replace(sheet, verdict=TOO_FEW_STEPS)
    if gains[0] < LEAST_GAIN:
        return replace(sheet, verdict="Even the first drawing hardly matches. Try more steps.")
    shares = [max(0, gain / gains[0]) for gain in gains]
    panels = tuple(
        replace(panel, reading=f"Match: {percent(share)}", shows_text=share >= _UNCHANGED)
        for panel, share in zip(sheet.panels, shares, strict=True)
    )
    sentences = []
    remaining = iter(shares[1:])
    for removal in removals:
        share = next(remaining)
        control = next(remaining) if removal.phrases else None
        sentences.append(f"{removal.label}: {_outcome(share, control)}.")
    return replace(sheet, panels=panels, verdict=" ".join(sentences), legend=_LEGEND)


def _outcome(share: float, control: float | None) -> str:
    if share >= _UNCHANGED:
        return "the paper's effect does not appear, as the drawing still matches the prompt"
    loss = f"the drawing loses {percent(1 - share)} of its match"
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
