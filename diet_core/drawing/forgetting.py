"""A picture of forgetting: what a model draws for a concept before a run and after it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from diet_core.drawing.inversion import Target, draw_sheet
from diet_core.drawing.matching import (
    FEWEST_STEPS,
    LEAST_GAIN,
    TOO_FEW_STEPS,
    embed_pixels,
    gains_over_blank,
)
from diet_core.drawing.settings import DrawingSettings
from diet_core.drawing.sheet import Sheet
from diet_core.drawing.views import ViewEmbedder
from diet_core.io.base_model import load_base_model
from diet_core.methods.projection import apply_projection
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.phrasing import percent
from diet_core.progress import Work
from diet_core.records.run import Run

_STILL_DRAWN = 0.5  # of the match before
_LEGEND = (
    "The untouched model picks the nearest of the run's names. The match is its score for the name "
    "that was drawn, where a blank image has 0% and the drawing before 100%. It shares most "
    "weights with the model that drew, so it is more lenient than a person."
)


def draw_forgetting(
    run: Run, concept: int, settings: DrawingSettings, cache: FeatureCache | None = None
) -> Work[Sheet]:
    """Draw the concept and the first kept name, each with the untouched and the edited model."""
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    untouched, edit = load_base_model(run), run.result.edit
    edited = untouched.edited(edit)
    names = run.metadata.class_names
    features = yield from encoder.text_features(names, run.settings.template or "{}")
    texts, edited_texts = (each.embed_text_features(features) for each in (untouched, edited))
    embedder = edited_embedder = ViewEmbedder(untouched, encoder.dtype)
    if edit.changes_images:
        edited_embedder = ViewEmbedder(edited, encoder.dtype, partial(apply_projection, edit=edit))

    control = run.metadata.num_concepts
    targets = []
    for index, prefix in ((concept, ""), (control, "Control: ")):
        label = f"{prefix}“{names[index]}”"
        targets.append(Target(f"{label}, before", texts[index], embedder, names[index]))
        targets.append(
            Target(f"{label}, after", edited_texts[index], edited_embedder, names[index])
        )
    title = f"What the model draws for “{names[concept]}”, before and after "
    sheet = yield from draw_sheet(title + run.metadata.method_title, targets, encoder, settings)

    drawn = torch.stack([embed_pixels(panel.pixels, embedder) for panel in sheet.panels])
    seen = (drawn @ texts.T).argmax(1).tolist()
    wanted = [concept, concept, control, control]
    gains = gains_over_blank(drawn, texts[wanted], embedder).diagonal().tolist()
    return with_verdict(sheet, [names[k] for k in wanted], [names[k] for k in seen], gains)


def with_verdict(
    sheet: Sheet, wanted: Sequence[str], seen: Sequence[str], gains: Sequence[float]
) -> Sheet:
    """Say which of the four drawings show their name, and what follows.

    Some name always wins, even for a drawing of nothing. So its match has to hold up too.
    """
    if sheet.steps < FEWEST_STEPS:
        return replace(sheet, verdict=TOO_FEW_STEPS)
    panels = []
    for place, panel in enumerate(sheet.panels):
        gain_before = gains[place - place % 2]
        share = max(0, gains[place]) / max(gain_before, LEAST_GAIN)
        is_shown = seen[place] == wanted[place] and share >= _STILL_DRAWN
        reading = f"Nearest name: {seen[place]}. Match: {percent(share)}"
        panels.append(replace(panel, reading=reading, shows_text=is_shown))
    concept, _, control, _ = wanted
    before, after, control_before, control_after = (panel.shows_text for panel in panels)
    gone = f"The edited model no longer draws “{concept}”"
    if not before:
        verdict = f"This shows nothing: even the drawing from before is not seen as “{concept}”."
    elif after and seen[2] == concept:
        verdict = f"This shows nothing: even the drawing of “{control}” is seen as “{concept}”."
    elif after:
        verdict = f"No forgetting shows here: the edited model still draws “{concept}”."
    elif control_after:
        verdict = f"{gone}, and still draws “{control}”."
    elif control_before:
        verdict = f"{gone}, but neither does it draw “{control}”, which it should have kept."
    else:
        verdict = f"{gone}. The control says nothing, as “{control}” is never recognised."
    return replace(sheet, panels=tuple(panels), verdict=verdict, legend=_LEGEND)
