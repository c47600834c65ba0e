"""The two drawing experiments with their verdicts, and the public function `draw`.

`draw_removals` follows the subspace paper: it draws a prompt as it is, and with word subspaces
removed from its embedding. `draw_forgetting` draws a concept before and after a run. Both score a
drawing by its gain: its cosine to a text, less that of a grey image.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from diet_core.data.class_names import concept_index, name_key, split_class_names
from diet_core.data.files import StrPath
from diet_core.drawing import DEFAULT_STEPS
from diet_core.drawing.canvas import ViewEmbedder
from diet_core.drawing.inversion import Target, draw_sheet, read_prompt, require_readable
from diet_core.drawing.sheet import DrawingSettings, Sheet, sheet_image
from diet_core.geometry.subspace import Subspace
from diet_core.io.edited_model import load_base_model
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import apply_projection
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.run import Run
from diet_core.records.verdict_limits import (
    MIN_DRAWING_STEPS,
    MIN_GAIN,
    MIN_LOSS_BEYOND_CONTROL,
    STILL_DRAWN_GAIN,
    UNCHANGED_GAIN,
)
from diet_core.training.estimate import STEP_SECONDS, DeviceSpeed
from diet_core.utils.errors import DietError, as_text_list, require_type
from diet_core.utils.phrasing import percent
from diet_core.utils.progress import Work, drain
from diet_core.words.parts_of_speech import get_parts_of_speech
from diet_core.words.subspaces import distinct_phrases, part_subspace
from diet_core.words.themes import encode_theme
from diet_core.words.word_lists import THEMES, theme_phrases

_PARTS_OF_SPEECH = ("noun", "adjective")
_REMOVAL_NAMES = (*_PARTS_OF_SPEECH, *THEMES)
_PART_CONTRAST = 0.5
_REMOVED_SHARE = 0.5  # of the embedding's dimensions
_STEP_OPERATIONS = 6e10  # floating-point operations in one step of one drawing

_AS_IT_IS = "As it is"
_TOO_FEW_STEPS = f"These are too few steps to read a drawing. Take {MIN_DRAWING_STEPS} or more."
_REMOVAL_LEGEND = (
    "A removal splits the prompt's embedding into the part that goes and the rest. The model "
    "scores a drawing's match to each, where a blank image has 0% and the first drawing 100%. That "
    "says how much went, and only your eyes can say what."
)
_FORGETTING_LEGEND = (
    "The untouched model picks the nearest of the run's names. The match is its score for the name "
    "that was drawn, where a blank image has 0% and the drawing before 100%. It shares most "
    "weights with the model that drew, so it is more lenient than a person."
)


@dataclass(frozen=True)
class Removal:
    """What to remove from a prompt's embedding: a part of speech, or a theme with its phrases."""

    name: str
    phrases: tuple[str, ...] = ()

    @classmethod
    def read(cls, typed: str | Iterable[str]) -> "Removal":
        """Parse a part of speech, a theme's name, or phrases in a list or between commas."""
        if not isinstance(typed, str):
            return cls._of_phrases(distinct_phrases(typed))
        name = _as_name(typed)
        if name in _PARTS_OF_SPEECH:
            return cls(name)
        if name in THEMES:
            return cls(name, tuple(theme_phrases(name)))
        if len(phrases := split_class_names(typed)) > 1 or "," in typed:
            return cls.read(phrases)
        raise DietError(
            f"“{typed}” is not one of {', '.join(_REMOVAL_NAMES)}. For a theme of "
            "your own, give its phrases, with a comma after each."
        )

    @classmethod
    def _of_phrases(cls, phrases: list[str]) -> "Removal":
        if all(_as_name(phrase) in _REMOVAL_NAMES for phrase in phrases):
            raise DietError(
                f"A list holds a theme's own phrases. To remove “{phrases[0]}”, give that name "
                "alone: one is removed at a time."
            )
        return cls("your theme", tuple(phrases))

    @property
    def label(self) -> str:
        return f"{self.name.capitalize()}{'' if self.phrases else 's'} removed"


class PartGains(NamedTuple):
    """Each panel's gain on the part of the prompt's embedding that is removed, and on the rest."""

    removed: Sequence[float]
    rest: Sequence[float]


@dataclass(frozen=True, eq=False)
class Drawing:
    """What `draw` returns."""

    image: Image.Image
    embedding: np.ndarray = field(repr=False)  # [D], of the text after any edit
    verdict: str = ""


def draw(
    text: str | None = None,
    *,
    run: Run | None = None,
    remove: str | Iterable[str] | None = None,
    model: StrPath | None = None,
    seed: int = 0,
    steps: int = DEFAULT_STEPS,
) -> Drawing:
    """Draw a text with the model itself, or a run's concept before the run and after it."""
    if text is not None:
        require_type(text, str, '"a lighthouse"')
    if run is not None:
        require_type(run, Run, "load_run(folder)")
    if not isinstance(remove, str | None):
        require_type(remove, Iterable, '"noun" or a list of phrases')
        remove = as_text_list(remove)
    return as_drawing(drain(requested_sheet(text, run, remove, model, seed, steps)))


def requested_sheet(
    text: str | None,
    run: Run | None,
    remove: str | Iterable[str] | None,
    model: StrPath | None,
    seed: int,
    steps: int,
) -> Work[Sheet]:
    """Return the work that `draw` and `diet draw` ask for. With a run, `text` picks its concept."""
    if run is None:
        settings = DrawingSettings(model=str(model or DEFAULT_MODEL), seed=seed, steps=steps)
        return _draw_prompt(text or "", None if remove is None else Removal.read(remove), settings)
    if remove is not None or model is not None:
        raise DietError("A run is drawn with its own model and edit. Leave out model and remove.")
    settings = DrawingSettings(model=run.settings.model, seed=seed, steps=steps)
    return draw_forgetting(run, concept_index(run.metadata.concepts, text) or 0, settings)


def as_drawing(sheet: Sheet) -> Drawing:
    """Return a single drawing as it is, or a run's four drawings in a row with their labels."""
    first, *others = sheet.panels
    if not others:
        return Drawing(Image.fromarray(first.pixels), first.embedding, sheet.verdict)
    concept_after = others[0]
    return Drawing(sheet_image(sheet), concept_after.embedding, sheet.verdict)


def draw_removals(
    prompt: str,
    removals: Sequence[Removal],
    settings: DrawingSettings,
    cache: FeatureCache | None = None,
) -> Work[Sheet]:
    """Draw the prompt as it is, and after each removal. A theme gets a random control."""
    prompt = read_prompt(prompt)
    encoder, embedding = yield from _load_and_encode(prompt, settings, cache)
    embedder = ViewEmbedder(encoder.backbone, encoder.dtype)
    plain = Target(_AS_IT_IS, embedding[0], embedder, prompt)
    targets, rests = [plain], []
    for removal in removals:
        subspace = yield from fit_removal(removal, encoder, settings.model)
        size = subspace.basis.shape[1]
        targets.append(plain.without(subspace, f"{removal.label} (k = {size})"))
        rests.append(targets[-1].embedding[None])
        if removal.phrases:
            control = random_like(subspace, settings.seed)
            targets.append(plain.without(control, f"Control: {size} random directions"))
    sheet = yield from draw_sheet(f"“{prompt}”", targets, encoder, settings)
    if not removals:
        return _with_remark_on_steps(sheet)

    drawings = torch.stack([embedder.embed_drawing(panel.pixels) for panel in sheet.panels])
    gains = []
    for rest in rests:
        parts = torch.cat([F.normalize(embedding - (embedding @ rest.T) * rest), rest])  # [2, D]
        gains.append(PartGains(*embedder.gains_over_blank(drawings, parts).T.tolist()))
    return with_removal_verdict(sheet, removals, gains)


def with_removal_verdict(
    sheet: Sheet, removals: Sequence[Removal], gains: Sequence[PartGains]
) -> Sheet:
    """Return the sheet with a verdict on how much of the removed part each drawing still shows.

    The parts are scored apart, as a subject that rightly survives still matches the whole prompt.
    """
    if sheet.steps < MIN_DRAWING_STEPS:
        return replace(sheet, verdict=_TOO_FEW_STEPS)
    panels = [replace(sheet.panels[0], shows_text=True)]
    sentences = []
    for removal, (removed, rest) in zip(removals, gains, strict=True):
        if removed[0] < MIN_GAIN:
            nothing = "Even the first drawing hardly shows what is removed. Try another prompt."
            return replace(sheet, verdict=nothing)
        shares = []
        for index in range(len(panels), len(panels) + (2 if removal.phrases else 1)):
            shares.append(max(0, removed[index] / removed[0]))
            rest_share = max(0, rest[index]) / max(rest[0], MIN_GAIN)
            reading = (
                f"Still shows {percent(shares[-1])} of the removed part, "
                f"and {percent(rest_share)} of the rest"
            )
            is_shown = shares[-1] >= UNCHANGED_GAIN
            panels.append(replace(sheet.panels[index], reading=reading, shows_text=is_shown))
        sentences.append(f"{removal.label}: {_describe_removal(*shares)}.")
    return replace(sheet, panels=tuple(panels), verdict=" ".join(sentences), legend=_REMOVAL_LEGEND)


def draw_forgetting(
    run: Run, concept: int, settings: DrawingSettings, cache: FeatureCache | None = None
) -> Work[Sheet]:
    """Draw the concept and the first kept name, each with the untouched and the edited model."""
    encoder = yield from load_encoder(settings.model, settings.precision, cache, depth="all")
    untouched, edit = load_base_model(run), run.result.edit
    edited = untouched.edited(edit)
    names = run.metadata.class_names
    features = yield from encoder.text_features(names, run.settings.template or "{}")
    texts, edited_texts = (model.embed_text_features(features) for model in (untouched, edited))
    embedder = edited_embedder = ViewEmbedder(untouched, encoder.dtype)
    if edit.changes_images:
        edited_embedder = ViewEmbedder(edited, encoder.dtype, partial(apply_projection, edit=edit))

    control = run.metadata.num_concepts
    targets = []
    for label, prefix in ((concept, ""), (control, "Control: ")):
        name = names[label]
        heading = f"{prefix}“{name}”"
        targets.append(Target(f"{heading}, before", texts[label], embedder, name))
        targets.append(Target(f"{heading}, after", edited_texts[label], edited_embedder, name))
    title = f"What the model draws for “{names[concept]}”, before and after "
    sheet = yield from draw_sheet(title + run.metadata.method_title, targets, encoder, settings)

    drawings = torch.stack([embedder.embed_drawing(panel.pixels) for panel in sheet.panels])
    nearest_names = [names[label] for label in (drawings @ texts.T).argmax(1).tolist()]
    labels = [concept, concept, control, control]
    gains = embedder.gains_over_blank(drawings, texts[labels]).diagonal().tolist()
    return with_forgetting_verdict(sheet, [names[label] for label in labels], nearest_names, gains)


def with_forgetting_verdict(
    sheet: Sheet, drawn_names: Sequence[str], nearest_names: Sequence[str], gains: Sequence[float]
) -> Sheet:
    """Return the sheet with a verdict on the concept and the control, each before and after.

    Even a drawing of nothing has a nearest name, so a drawing also has to keep much of its gain.
    """
    if sheet.steps < MIN_DRAWING_STEPS:
        return replace(sheet, verdict=_TOO_FEW_STEPS)
    panels = []
    for index, panel in enumerate(sheet.panels):
        gain_before = gains[index - index % 2]
        share = max(0, gains[index]) / max(gain_before, MIN_GAIN)
        is_shown = nearest_names[index] == drawn_names[index] and share >= STILL_DRAWN_GAIN
        reading = f"Nearest name: {nearest_names[index]}. Match: {percent(share)}"
        panels.append(replace(panel, reading=reading, shows_text=is_shown))
    concept, _, control, _ = drawn_names
    before, after, control_before, control_after = (panel.shows_text for panel in panels)
    gone = f"The edited model no longer draws “{concept}”"
    if not before:
        verdict = f"This shows nothing: even the drawing from before is not seen as “{concept}”."
    elif after and nearest_names[2] == concept:
        verdict = f"This shows nothing: even the drawing of “{control}” is seen as “{concept}”."
    elif after:
        verdict = f"No forgetting shows here: the edited model still draws “{concept}”."
    elif control_after:
        verdict = f"{gone}, and still draws “{control}”."
    elif control_before:
        verdict = f"{gone}, but neither does it draw “{control}”, which it should have kept."
    else:
        verdict = f"{gone}. The control says nothing, as “{control}” is never recognised."
    return replace(sheet, panels=tuple(panels), verdict=verdict, legend=_FORGETTING_LEGEND)


def fit_removal(removal: Removal, encoder: Encoder, model: str) -> Work[Subspace]:
    """Return the subspace to remove."""
    if removal.phrases:
        return (yield from encode_theme(encoder, removal.name, removal.phrases)).subspace()
    moments = (yield from get_parts_of_speech(encoder, model)).by_space["tangent"]
    directions = round(_REMOVED_SHARE * encoder.backbone.dimensions)
    return part_subspace(moments, removal.name, _PART_CONTRAST, directions)


def random_like(subspace: Subspace, seed: int) -> Subspace:
    """Return a random subspace of the same size, in the same tangent space."""
    directions = torch.randn(subspace.basis.shape, generator=torch.Generator().manual_seed(seed))
    if (pole := subspace.pole) is not None:
        directions -= torch.outer(pole, pole @ directions)
    return replace(subspace, basis=torch.linalg.qr(directions).Q)


def count_images(removals: Sequence[Removal]) -> int:
    """Return how many images `draw_removals` makes."""
    return 1 + sum(2 if removal.phrases else 1 for removal in removals)


def drawing_seconds(settings: DrawingSettings, images: int, speed: DeviceSpeed) -> float:
    """Return roughly how long the drawings take, on a model of about the default's size."""
    precision = speed.precision_for(settings.precision, settings.model, "all")
    step = speed.seconds_for(_STEP_OPERATIONS, precision, is_frozen=False) + STEP_SECONDS
    return images * settings.steps * step


def _draw_prompt(prompt: str, removal: Removal | None, settings: DrawingSettings) -> Work[Sheet]:
    """Draw one image: of the prompt, or of what a removal leaves of it."""
    prompt = read_prompt(prompt)
    encoder, embedding = yield from _load_and_encode(prompt, settings, None)
    target = Target(_AS_IT_IS, embedding[0], ViewEmbedder(encoder.backbone, encoder.dtype), prompt)
    if removal:
        subspace = yield from fit_removal(removal, encoder, settings.model)
        target = target.without(subspace, removal.label)
    return _with_remark_on_steps(
        (yield from draw_sheet(f"“{prompt}”", [target], encoder, settings))
    )


def _with_remark_on_steps(sheet: Sheet) -> Sheet:
    return replace(sheet, verdict=_TOO_FEW_STEPS) if sheet.steps < MIN_DRAWING_STEPS else sheet


def _load_and_encode(
    prompt: str, settings: DrawingSettings, cache: FeatureCache | None
) -> Work[tuple[Encoder, Tensor]]:
    encoder = yield from load_encoder(settings.model, settings.precision, cache, depth="all")
    require_readable(prompt, encoder.backbone)
    return encoder, (yield from encoder.encode_text([prompt]))


def _describe_removal(share: float, control: float | None = None) -> str:
    if share >= UNCHANGED_GAIN:
        return "the drawing still shows the part that was removed"
    loss = f"the drawing loses {percent(1 - share)} of that part"
    if control is None:
        return loss
    both = f"{loss}, where the control loses {percent(max(0, 1 - control))}"
    if share > control - MIN_LOSS_BEYOND_CONTROL:
        return f"{both}, so this score shows no effect of the theme itself"
    return both


def _as_name(typed: str) -> str:
    return name_key(typed.replace("-", " "))
