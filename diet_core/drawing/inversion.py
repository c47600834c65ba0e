"""Invert a text embedding t: find an image x whose embedding f(x) points the same way.

    maximise over x:   mean over random views v of  ⟨f(v(x)), t − 0.6 a − s⟩

a is the mean direction of texts that any image, or a failed drawing, matches. s keeps a thing's
colour from being read as a skin colour. Without it, “a black cat” would get a human face.
canvas.py has the views, and the prior under which x takes its steps.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import inflection
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data import limits
from diet_core.data.class_names import SURROGATE
from diet_core.drawing.canvas import Canvas, ViewEmbedder
from diet_core.drawing.sheet import DrawingProgress, DrawingSettings, Panel, Sheet
from diet_core.geometry.subspace import Subspace
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder, tokenize
from diet_core.utils.errors import DietError, explain_out_of_memory
from diet_core.utils.progress import Work
from diet_core.words.vocabulary import entries, rows_named

_AVOIDED_TEXTS = ("a photo", "a pattern", "a texture", "text", "a blurry image", "noise")
_AVOIDED_WEIGHT = 0.6
_FINAL_RATE = 0.3  # the rate falls linearly from 1
_GPU_STEPS_PER_VIEW = 10  # to show a drawing, the CPU has to wait for the GPU

_COLOURS = ("black", "brown", "white")  # those that are also said of skin
_PEOPLE = ("man", "woman", "person", "child")
_THINGS = ("car", "bag", "chair", "shoe", "stone", "bird")
_MOST_NAME_WORDS = 3  # that are read after a colour, as in “black labrador retriever”


@dataclass(frozen=True, eq=False)
class Target:
    """A unit text embedding [D] to draw, and the image tower through which it is drawn."""

    label: str
    embedding: Tensor
    embedder: ViewEmbedder
    text: str  # the prompt that the embedding came from
    removed: Subspace | None = None  # what was taken out of the prompt's embedding

    def without(self, subspace: Subspace, label: str) -> "Target":
        embedding = subspace.remove(self.embedding[None])[0]
        return replace(self, label=label, embedding=embedding, removed=subspace)


class Inversion:
    """The optimisation of one drawing. Targets with the same seed get the same random views."""

    def __init__(self, target: Target, avoided: Tensor, seed: int) -> None:
        self._target = target
        self._direction = (target.embedding - avoided).to(target.embedder.device)
        self._generator = torch.Generator().manual_seed(seed)
        self._canvas = Canvas(target.embedder.preset, target.embedder.image_device)

    @torch.enable_grad()
    def step(self, rate: float) -> None:
        image = self._canvas.rgb().requires_grad_()
        embeddings = self._target.embedder.embed_views(image, self._generator)
        (gradient,) = torch.autograd.grad((embeddings @ self._direction).mean(), image)
        self._canvas.ascend(gradient, rate)

    def panel(self) -> Panel:
        pixels = (255 * self._canvas.averaged_rgb()).round().byte().cpu().permute(1, 2, 0)
        return Panel(
            self._target.label, self._target.embedding.numpy(), pixels.contiguous().numpy()
        )


def draw_sheet(
    title: str, targets: Sequence[Target], encoder: Encoder, settings: DrawingSettings
) -> Work[Sheet]:
    """Draw the targets a step each in turn, so that they stay comparable if the work is stopped."""
    avoided = F.normalize((yield from encoder.encode_text(_AVOIDED_TEXTS)).mean(0), dim=0)
    inversions = []
    for target in targets:
        skin = yield from _skin_direction(target.text, encoder)
        if target.removed:  # s holds the colour too, and must not bring a removed one back
            skin -= target.removed.project(skin)
        inversions.append(Inversion(target, _AVOIDED_WEIGHT * avoided + skin, settings.seed))
    sheet = Sheet(title, (), settings.model, encoder.precision, settings.seed, settings.steps, 0)
    steps_per_view = 1 if encoder.backbone.device.type == "cpu" else _GPU_STEPS_PER_VIEW
    for step in range(settings.steps):
        with explain_out_of_memory():
            for inversion in inversions:
                inversion.step(rate=1 - (1 - _FINAL_RATE) * step / settings.steps)
        if step % steps_per_view == 0 or step + 1 == settings.steps:
            panels = tuple(inversion.panel() for inversion in inversions)
            sheet = replace(sheet, panels=panels, steps_done=step + 1)
        yield DrawingProgress("Drawing", step + 1, settings.steps, sheet=sheet)
    return sheet


def read_prompt(typed: str) -> str:
    """Return a prompt on one line, and refuse one that is empty or overlong."""
    prompt = " ".join(typed.split())
    if not prompt:
        raise DietError("The prompt is empty. Type what to draw, such as: a lighthouse.")
    if SURROGATE.search(prompt):
        raise DietError("The prompt has bytes that are not text. Type it again.")
    if len(prompt) > limits.NAME_CHARACTERS:
        raise DietError(
            f"The prompt has {len(prompt):,} characters. Shorten it to {limits.NAME_CHARACTERS}."
        )
    return prompt


def require_readable(prompt: str, backbone: Backbone) -> None:
    """Refuse a prompt that the tokenizer would silently cut short, or drop altogether."""
    ids, longer, empty = tokenize(backbone, [prompt, f"{prompt} and", ""])
    if torch.equal(ids, empty):
        raise DietError(f"This model reads nothing in “{prompt}”. Type some words.")
    if torch.equal(ids, longer):
        raise DietError(f"The prompt is too long: this model reads {len(ids)} tokens. Shorten it.")


def colours_of_things(text: str) -> list[str]:
    """Return the colours that the text gives to known things, and to nothing else.

    A word that is not known may name a person, whose colour must be drawn as it was asked for.
    """
    words = [inflection.singularize(word) for word in re.findall(r"\w+", text.lower())]

    def is_thing(word: str) -> bool:
        parents = {entries()[row].parent for row in rows_named(word)}
        return bool(parents) and "person" not in parents

    def describes_a_thing(position: int) -> bool:
        following = words[position + 1 : position + 1 + _MOST_NAME_WORDS]
        return any(is_thing(" ".join(following[:end])) for end in range(1, _MOST_NAME_WORDS + 1))

    uses = {colour: [n for n, word in enumerate(words) if word == colour] for colour in _COLOURS}
    return [colour for colour in uses if uses[colour] and all(map(describes_a_thing, uses[colour]))]


def _skin_direction(text: str, encoder: Encoder) -> Work[Tensor]:
    """Return s: how the text's colours move a person's embedding, less how they move a thing's."""
    direction = torch.zeros(encoder.backbone.dimensions)
    for colour in colours_of_things(text):
        for sign, nouns in ((1, _PEOPLE), (-1, _THINGS)):
            coloured = yield from encoder.encode_text(nouns, f"a {colour} {{}}")
            plain = yield from encoder.encode_text(nouns, "a {}")
            direction += sign * (coloured - plain).mean(0)
    return direction
