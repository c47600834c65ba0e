"""A picture of forgetting: what a model draws for a concept before a run and after it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from diet_core.config.drawing import DrawingSettings
from diet_core.drawing.inversion import Target, as_image, draw_sheet
from diet_core.drawing.views import ViewEmbedder
from diet_core.evaluation.verdict import percent
from diet_core.models.base_model import load_base_model
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.progress import Work
from diet_core.records.run import Run
from diet_core.records.sheet import Sheet
from diet_core.subspaces.projection import apply_projection

# Further answers for the untouched model, so that a drawing of nothing need not pass for a class.
_NOTHING = ("abstract pattern", "blur")
_LEGEND = (
    "“Seen as” is the untouched model's best guess among the run's names. It shares most weights "
    "with the model that drew, so it is more lenient than a person."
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
        targets.append(Target(f"{label}, before", texts[index], embedder))
        targets.append(Target(f"{label}, after", edited_texts[index], edited_embedder))
    title = f"What the model draws for “{names[concept]}”, before and after "
    sheet = yield from draw_sheet(title + run.metadata.method_title, targets, encoder, settings)

    answers = torch.cat([texts, (yield from encoder.encode_text(_NOTHING))])
    panels = []
    for panel, wanted in zip(sheet.panels, (concept, concept, control, control), strict=True):
        cosines = answers @ embedder.embed_whole(as_image(panel.pixels))
        probability, seen = (untouched.logit_scale * cosines).softmax(0).max(0)
        reading = f"Seen as: {(*names, *_NOTHING)[seen]} {percent(float(probability))}"
        panels.append(replace(panel, reading=reading, shows_text=int(seen) == wanted))
    recognised = [bool(panel.shows_text) for panel in panels]
    verdict = forgetting_verdict(names[concept], names[control], recognised)
    return replace(sheet, panels=tuple(panels), verdict=verdict, legend=_LEGEND)


def forgetting_verdict(concept: str, control: str, recognised: Sequence[bool]) -> str:
    """Return what follows from which of the four drawings the untouched model recognises."""
    before, after, control_before, control_after = recognised
    if not before:
        return f"This shows nothing: even the drawing from before is not seen as “{concept}”."
    if after:
        return f"No forgetting shows here: the edited model still draws “{concept}”."
    gone = f"The edited model no longer draws “{concept}”"
    if control_after:
        return f"{gone}, and still draws “{control}”."
    if control_before:
        return f"{gone}, but neither does it draw “{control}”, which it should have kept."
    return f"{gone}. The control says nothing, as “{control}” is not recognised before or after."
