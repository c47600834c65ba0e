"""Word subspaces as cards."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from diet_core.evaluation.verdict import counted
from diet_core.figures import presence as figures
from diet_core.geometry.subspace import Subspace
from diet_core.runs.settings import Space
from diet_core.viewer.cards import Card, cell, picture_card, plot_card, sized, table_card, tile
from diet_core.viewer.view import board_of
from diet_core.words.exploring import CURVE_CONTRASTS, Material, zero_shot
from diet_core.words.fitting import part_subspace, presences, theme_subspace
from diet_core.words.lists import PARTS_OF_SPEECH

_MOST_FOUND = 9


@dataclass(frozen=True)
class Choice:
    query: str
    contrast: float
    directions: int
    space: Space
    parts: tuple[str, ...]
    theme: str
    theme_directions: int
    isolates: bool
    changes_pictures: bool  # rather than the phrase


def subspace_board(material: Material, choice: Choice) -> dict[str, Any]:
    spread = material.vocabulary.spreads[choice.space]
    groups = [f"{part}s" for part in PARTS_OF_SPEECH]
    now = presences(spread, choice.contrast, choice.directions).numpy()
    curves = torch.stack([presences(spread, each, choice.directions) for each in CURVE_CONTRASTS])
    heatmap = figures.presence_figure(now, groups)
    curve = figures.contrast_figure(CURVE_CONTRASTS, curves.numpy(), groups, choice.contrast)
    cards = [
        sized(plot_card("presence", "Presence", figures.HEATMAP_CAPTION, heatmap), 5),
        sized(plot_card("contrast", "Presence against λ", figures.CURVE_CAPTION, curve), 7),
        _search_card(material, choice),
        _zero_shot_card(material, choice),
    ]
    return board_of(cards, material.pictures) | {"message": " ".join(_remarks(material, choice))}


def _remarks(material: Material, choice: Choice) -> list[str]:
    spread = material.vocabulary.spreads[choice.space]
    room = part_subspace(spread, "noun", choice.contrast, choice.directions).basis.shape[1]
    return [
        f"λ = {choice.contrast:g} and k = {room}, fitted on "
        f"{counted(sum(material.vocabulary.counts), 'word')} from WordNet.",
        *["This model has no room for a larger k."] * (room < choice.directions),
    ]


def _search_card(material: Material, choice: Choice) -> Card:
    spread, done = (
        material.vocabulary.spreads[choice.space],
        "isolated" if choice.isolates else "removed",
    )
    subspaces = {
        f"{part.capitalize()}s {done}": part_subspace(
            spread, part, choice.contrast, choice.directions
        )
        for part in choice.parts
    }
    if material.theme is not None:
        theme = theme_subspace(spread, material.theme, choice.contrast, choice.theme_directions)
        used = theme.basis.shape[1]
        limit = ", all that its phrases span" * (used < choice.theme_directions)
        subspaces[f"{choice.theme.capitalize()} {done} (k = {used}{limit})"] = theme

    def found(subspace: Subspace | None) -> list[Card]:
        pictures, query = material.embeddings, material.query
        if subspace:
            project = subspace.isolate if choice.isolates else subspace.remove
            if choice.changes_pictures:
                pictures = project(pictures)
            else:
                query = project(query)
        return _tiles(material, pictures @ query[0])

    strips = {"As it is": found(None)} | {title: found(each) for title, each in subspaces.items()}
    caption = (
        f"The best of {counted(len(material.pictures), 'picture')}, from the left. Without its "
        "adjectives a phrase should find the thing in any colour, and without its nouns the "
        "colour on any thing. Expect a lean that way, not a clean split."
    )
    return picture_card("phrase", f"A search for “{choice.query}”", caption, strips)


def _tiles(material: Material, scores: Tensor) -> list[Card]:
    rows = scores.argsort(descending=True, stable=True)[:_MOST_FOUND].tolist()
    return [tile(row, material.names[material.pictures[row].label]) for row in rows]


def _zero_shot_card(material: Material, choice: Choice) -> Card:
    accuracies = zero_shot(material, choice.contrast, choice.directions).values()
    columns = ["As they are", "Nouns only, in the tangent space", "Nouns only, Euclidean"]
    caption = (
        "Accuracy on these pictures, with bare class names, when only their noun subspace is "
        "kept. The paper keeps 98% of the directions for this."
    )
    row: list[str | Card] = [cell(f"{each:.1%}", "figure") for each in accuracies]
    return table_card("zero-shot", "Zero-shot accuracy", caption, columns, [row])
