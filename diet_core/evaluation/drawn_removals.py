"""The subspace paper's pictures: a prompt drawn as it is, and with subspaces removed."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from diet_core.config.drawing import DrawingSettings
from diet_core.drawing.canvas import SIDE
from diet_core.drawing.inversion import Target, as_image, draw_sheet
from diet_core.drawing.prompts import read_prompt, require_readable
from diet_core.drawing.views import ViewEmbedder
from diet_core.evaluation.verdict import percent
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.progress import Work
from diet_core.records.sheet import Panel, Sheet
from diet_core.subspaces.removals import Removal, fit_removal, random_like

AS_IT_IS = "As it is"

# From this share of the match, a drawing differs about as much as one from another seed.
_UNCHANGED = 0.85
_LEAST_GAIN = 0.02  # in cosine over a blank image, below which nothing was drawn
_LEGEND = (
    "The match is the model's own score for the whole prompt, from a blank image (0%) to the first "
    "drawing (100%). It says how much went, and only your eyes can say what."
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
    return with_verdict(sheet, removals, _gains(sheet.panels, embedding[0], embedder))


def with_verdict(sheet: Sheet, removals: Sequence[Removal], gains: Sequence[float]) -> Sheet:
    """Say how much of the first panel's match each one keeps, and where nothing happened."""
    if gains[0] < _LEAST_GAIN:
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
        control = next(remaining) if removal.phrases else 1
        if share >= _UNCHANGED:
            outcome = "the paper's effect does not appear, as the drawing still matches the prompt"
        elif share >= control:
            outcome = "the paper's effect does not appear, as random directions take as much away"
        else:
            outcome = f"the drawing loses {percent(1 - share)} of its match"
            if removal.phrases:
                outcome += f", where the control loses {percent(max(0, 1 - control))}"
        sentences.append(f"{removal.label}: {outcome}.")
    return replace(sheet, panels=panels, verdict=" ".join(sentences), legend=_LEGEND)


def _encode(
    prompt: str, settings: DrawingSettings, cache: FeatureCache | None
) -> Work[tuple[Encoder, Tensor]]:
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    require_readable(prompt, encoder.backbone)
    return encoder, (yield from encoder.encode_text([prompt]))


def _gains(panels: Sequence[Panel], prompt: Tensor, embedder: ViewEmbedder) -> list[float]:
    """Return how much each drawing's cosine to the prompt exceeds a blank image's."""
    blank = embedder.embed_whole(torch.full((3, SIDE, SIDE), 0.5))
    drawn = (embedder.embed_whole(as_image(panel.pixels)) for panel in panels)
    return [float((embedding - blank) @ prompt) for embedding in drawn]
