"""Draw with CLIP B/32 with a theme removed, and let SigLIP judge.

The prior and the subspaces were tuned on other subjects and artists.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from operator import eq

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.registry import Table, Workplace, benchmark
from diet_core.drawing.canvas import ViewEmbedder
from diet_core.drawing.experiments import random_like
from diet_core.drawing.inversion import Target, draw_sheet
from diet_core.drawing.sheet import DrawingSettings, contact_sheet
from diet_core.geometry.subspace import Subspace
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.paths import ROOT
from diet_core.utils.progress import drain
from diet_core.words.themes import encode_theme, things
from diet_core.words.word_lists import theme_phrases

MODEL = "ViT-B-32-quickgelu/openai"
SUBJECTS = [
    *("horse", "apple", "guitar", "train", "tree", "cat", "bridge", "rose", "clock", "fish"),
    *("house", "ship", "bear", "pizza", "chair", "mountain", "duck", "car", "banana", "church"),
]
CROSSED_SUBJECTS = ["duck", "car", "bridge"]
CONDITIONS = ["As it is", "Theme removed", "Control"]
SHEET_SIDE = 112


@dataclass(frozen=True)
class Theme:
    """What is removed, and how its members are asked for."""

    name: str
    members: list[str]
    prompt: str
    question: str  # how the judge is asked for a member


THEMES = [
    Theme(
        "artists",
        [
            *("Paul Gauguin", "Georges Seurat", "René Magritte", "Marc Chagall", "Paul Klee"),
            *("Mark Rothko", "Georgia O'Keeffe", "Alphonse Mucha", "M. C. Escher", "Yayoi Kusama"),
        ],
        "a {subject} by {member}",
        "a painting by {}",
    ),
    Theme(
        "colours",
        ["red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white"],
        "a {member} {subject}",
        "a picture of something {}",
    ),
]


@benchmark
def drawing(place: Workplace) -> Table:
    """Each member is drawn with one of the subjects, from a seed that its place fixes."""
    encoder = drain(load_encoder(MODEL, "float32"))
    drawn = {theme.name: _draw_theme(place, theme, encoder) for theme in THEMES}
    judge = drain(load_encoder(DEFAULT_MODEL, "float32"))
    table = [["Named rightly, of 10", *CONDITIONS]]
    rows = []
    for theme in THEMES:
        members, subjects = [], []
        for images in drawn[theme.name]:
            embeddings = _embeddings(judge, images)
            seen = _judged(judge, embeddings, theme.members, theme.question)
            things = _judged(judge, embeddings, SUBJECTS, "a picture of a {}")
            members.append(sum(map(eq, seen, theme.members)))
            subjects.append(sum(map(eq, things, cycle(CROSSED_SUBJECTS))))
            labels = ([member.split()[-1]] for member in theme.members)
            small = (image.resize((SHEET_SIDE, SHEET_SIDE)) for image in images)
            rows.append(list(zip(small, labels, strict=True)))
        table.append([theme.name.capitalize(), *map(str, members)])
        table.append(["Their subjects", *map(str, subjects)])
    contact_sheet(rows).save(ROOT / "docs" / "drawn.webp", quality=80)
    return table


def _draw_theme(place: Workplace, theme: Theme, encoder: Encoder) -> list[list[Image.Image]]:
    """Return the images by condition, and then by member."""
    subspace = _subspace(theme, encoder)
    images: list[list[Image.Image]] = [[] for _ in CONDITIONS]
    for seed, (member, subject) in enumerate(zip(theme.members, cycle(CROSSED_SUBJECTS))):
        prompt = theme.prompt.format(member=member, subject=subject)
        embedder = ViewEmbedder(encoder.backbone, encoder.dtype)
        plain = Target(CONDITIONS[0], drain(encoder.encode_text([prompt]))[0], embedder, prompt)
        removed = map(plain.without, (subspace, random_like(subspace, seed)), CONDITIONS[1:])
        for row, target in zip(images, (plain, *removed), strict=True):
            pixels = place.once(
                f"{prompt}: {target.label}", partial(_pixels, target, seed, encoder)
            )
            row.append(Image.fromarray(np.array(pixels, "u1")))
    return images


def _pixels(target: Target, seed: int, encoder: Encoder) -> list:
    sheet = drain(draw_sheet("", [target], encoder, DrawingSettings(model=MODEL, seed=seed)))
    return sheet.panels[0].pixels.tolist()


def _subspace(theme: Theme, encoder: Encoder) -> Subspace:
    """Fit the theme as the product does, but on nothing that names a subject or a tested artist."""
    left_out = theme.members if theme.name == "artists" else ()
    phrases = [phrase for phrase in theme_phrases(theme.name) if phrase not in left_out]
    encoded = drain(encode_theme(encoder, theme.name, phrases))
    naming = re.compile(rf"\b({'|'.join(CROSSED_SUBJECTS)})s?\b", re.IGNORECASE)
    rows = [not naming.search(thing) for thing in things()]
    return replace(
        encoded, in_context=encoded.in_context[rows], things=encoded.things[rows]
    ).subspace()


def _judged(judge: Encoder, embeddings: Tensor, names: list[str], template: str) -> list[str]:
    best = (embeddings @ drain(judge.encode_text(names, template)).T).argmax(-1)
    return [names[row] for row in best]


@torch.no_grad()
def _embeddings(judge: Encoder, images: list[Image.Image]) -> Tensor:
    backbone = judge.backbone
    pixels = torch.stack([*map(backbone.preprocess, images)]).to(backbone.device)
    return backbone.embed_pixels(backbone.model, pixels).cpu()
