"""Word subspaces as cards: the words present in each, and their effect on search and accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from diet_core.figures import style
from diet_core.figures.cards import (
    Card,
    answering,
    cell,
    image_card,
    plot_card,
    sized,
    table_card,
    tile,
)
from diet_core.figures.run_view import make_board
from diet_core.figures.style import Figure, axis, numbers, scatter
from diet_core.geometry.subspace import Space, Subspace
from diet_core.utils.phrasing import pluralize
from diet_core.words.exploration import (
    CURVE_CONTRASTS,
    EncodedDataset,
    zero_shot,
    zero_shot_directions,
)
from diet_core.words.subspaces import part_subspace, presences
from diet_core.words.word_lists import PARTS_OF_SPEECH

_MAX_RESULTS = 8
_HEATMAP_CAPTION = (
    "How much of a word's vector lies in each subspace (its mean squared length there), for words "
    "that were not used to find it. In each row, the cell of its own kind should be darkest."
)
_CURVE_CAPTION = (
    "A larger λ shuts the other parts of speech out of a subspace, and gives up some of its own. "
    "At λ = 0 nothing is shut out, which is principal component analysis (PCA)."
)


@dataclass(frozen=True)
class SubspaceQuery:
    """What the Subspaces tab's controls ask for."""

    query: str
    contrast: float  # λ
    directions: int  # k
    space: Space
    parts: tuple[str, ...]
    theme: str
    theme_directions: int
    isolates: bool  # keeps only the subspace, rather than removing it
    changes_images: bool  # rather than the phrase


def subspace_board(
    encoded: EncodedDataset, choice: SubspaceQuery, remark: str = ""
) -> dict[str, Any]:
    moments = encoded.parts_of_speech.by_space[choice.space]
    groups = [f"{part}s" for part in PARTS_OF_SPEECH]
    presence = presences(moments, choice.contrast, choice.directions).numpy()
    curves = [presences(moments, contrast, choice.directions) for contrast in CURVE_CONTRASTS]
    heatmap = _presence_figure(presence, groups)
    curve = _contrast_figure(torch.stack(curves).numpy(), groups, choice.contrast)
    cards = [
        _search_card(encoded, choice),
        sized(plot_card("presence", "Presence", _HEATMAP_CAPTION, heatmap), 5),
        sized(plot_card("contrast", "Presence against λ", _CURVE_CAPTION, curve), 7),
        _zero_shot_card(encoded, choice),
    ]
    message = f"{_fit_summary(encoded, choice)} {remark}".strip()
    return make_board(cards, encoded.images) | {"message": message}


def _fit_summary(encoded: EncodedDataset, choice: SubspaceQuery) -> str:
    moments = encoded.parts_of_speech.by_space[choice.space]
    rank = part_subspace(moments, "noun", choice.contrast, choice.directions).basis.shape[1]
    words = pluralize(sum(encoded.parts_of_speech.counts), "word")
    limit = " This model has no room for a larger k." if rank < choice.directions else ""
    pca = "" if choice.contrast else " (PCA)"
    return f"λ = {choice.contrast:g}{pca} and k = {rank}, fitted on {words} from WordNet.{limit}"


def _search_card(encoded: EncodedDataset, choice: SubspaceQuery) -> Card:
    moments = encoded.parts_of_speech.by_space[choice.space]
    done = "isolated" if choice.isolates else "removed"
    subspaces = {}
    if encoded.theme:
        theme = encoded.theme.subspace(choice.space, choice.theme_directions)
        subspaces[f"{choice.theme.capitalize()} {done} (k = {theme.basis.shape[1]})"] = theme
    for part in choice.parts:
        subspace = part_subspace(moments, part, choice.contrast, choice.directions)
        subspaces[f"{part.capitalize()}s {done}"] = subspace

    def results(subspace: Subspace | None) -> list[Card]:
        images, query = encoded.embeddings, encoded.query
        if subspace:
            project = subspace.isolate if choice.isolates else subspace.remove
            if choice.changes_images:
                images = project(images)
            else:
                query = project(query)
        rows = (images @ query[0]).argsort(descending=True, stable=True)[:_MAX_RESULTS].tolist()
        return [tile(row, encoded.class_names[encoded.images[row].label]) for row in rows]

    as_it_is = results(None)
    strips = {"As it is": as_it_is}
    answers = []
    for title, subspace in subspaces.items():
        tiles = results(subspace)
        new = sum(result not in as_it_is for result in tiles)
        strips[f"{title}: {new} of {len(tiles)} are new"] = tiles
        change = title.partition(" (k")[0].lower()
        effect = f"other pictures: {new} of its first {len(tiles)} are new" if new else "the same"
        answers.append(f"With {change}, the search finds {effect}.")
    caption = (
        f"The best of {pluralize(len(encoded.images), 'picture')}, from the left. With colours "
        "removed, a phrase such as “grey cat” should find the thing in any colour."
    )
    card = image_card("phrase", f"A search for “{choice.query}”", caption, strips)
    return answering(card, "".join(answers[:1]))


def _zero_shot_card(encoded: EncodedDataset, choice: SubspaceQuery) -> Card:
    accuracies = zero_shot(encoded, choice.contrast).values()
    columns = ["As they are", "Nouns only, in the tangent space", "Nouns only, Euclidean"]
    caption = (
        "How many pictures get their own name, when only their noun subspace is kept. This has a "
        f"k of its own, {zero_shot_directions(encoded)}: the method's authors keep 98% of the "
        "directions, and with many fewer the accuracy falls. The vectors lie on a sphere. The "
        "tangent space is a plane that touches it, onto which they are mapped first. “Euclidean” "
        "takes them as they are."
    )
    row: list[str | Card] = [cell(f"{accuracy:.1%}", "figure") for accuracy in accuracies]
    return table_card("zero-shot", "Zero-shot accuracy", caption, columns, [row])


def _presence_figure(values: np.ndarray, groups: Sequence[str]) -> Figure:
    """Draw `values`, which has a row for each subspace and a column for each group of words."""
    places = list(range(len(groups)))
    labels = [style.label(group) for group in groups]
    heatmap = {
        "type": "heatmap",
        "z": numbers(values, 4),
        "zmin": 0,
        "colorscale": [[0, "#F3FAF7"], [1, "#00573F"]],
        "texttemplate": "%{z:.3f}",
        "textfont": {"size": 13},
        "hoverinfo": "skip",
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    ticks: dict[str, Any] = {"tickvals": places, "showgrid": False}
    return style.figure(
        [heatmap],
        xaxis=axis(title={"text": "words", "standoff": 6}, ticktext=labels, **ticks),
        yaxis=axis(
            title={"text": "subspace", "standoff": 6},
            ticktext=[f"{label}\u00a0" for label in labels],
            autorange="reversed",
            **ticks,
        ),
        margin={"l": 8, "r": 8, "t": 4, "b": 8},
        height=230,
    )


def _contrast_figure(values: np.ndarray, groups: Sequence[str], chosen: float) -> Figure:
    """Draw presence against λ for each subspace. `values` is [contrasts, subspaces, groups]."""
    contrasts = list(CURVE_CONTRASTS)
    traces = []
    layout = dict[str, Any](annotations=[], shapes=[])
    for place, group in enumerate(groups):
        suffix = str(place + 1) if place else ""
        left = place / len(groups) * 1.04
        others = np.delete(values[:, place], place, 1).mean(1)
        lines = {
            "its own words": (values[:, place, place], style.TRANSPORT, "solid"),
            "the others' mean": (others, style.NEUTRAL, "dash"),
        }
        for name, (line, colour, dash) in lines.items():
            tips = [[None, f"λ = {x:g}: {y:.3f}"] for x, y in zip(contrasts, line, strict=True)]
            trace = scatter("lines", name=name, x=contrasts, y=numbers(line, 4), customdata=tips)
            trace |= {"line": {"color": colour, "width": 2.5, "dash": dash}}
            traces.append(trace | {"xaxis": f"x{suffix}", "showlegend": not place})
        layout[f"xaxis{suffix}"] = axis(
            domain=[left, left + 1.04 / len(groups) - 0.041],
            range=[0, 1],
            tickvals=[0, 0.5, 1],
            ticktext=["PCA", "0.5", "1"],
            showgrid=False,
            title={"text": "λ", "standoff": 2},
        )
        layout["annotations"].append(style.title(style.label(group), left, 1))
        layout["shapes"].append(style.dotted_line(chosen, f"x{suffix}", "paper"))
    return style.figure(
        traces,
        yaxis=axis(rangemode="tozero", nticks=5),
        legend={"orientation": "h", "x": 0, "y": 1.12, "yanchor": "bottom"},
        height=230,
        **layout,
    )
