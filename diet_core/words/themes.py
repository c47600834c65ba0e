"""A theme's subspace, fitted in context: on what its phrases do to texts about everyday things.

As in subspaces.py, it has the directions along which one group of points varies most and another
least. The first group is the differences between “a red kettle” and “a kettle”, and the second is
the things themselves. The embedding of “red” alone would not do: it points in another direction
than the change that “red” makes to a sentence.

Shapes: N pairs of texts, M things, D dimensions.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice

import torch
from torch import Tensor

from diet_core.geometry.subspace import Space, Subspace, fit_frame, ranked_directions, second_moment
from diet_core.models.encoder import Encoder
from diet_core.utils.progress import Work
from diet_core.words.shared_prompts import SharedPrompts
from diet_core.words.vocabulary import entries
from diet_core.words.word_lists import theme_phrases

THEME_CONTRAST = 0.3  # λ
_NUM_THINGS = 600
_MOST_PAIRS_PER_PHRASE = 24
_DIRECTIONS_PER_PHRASE = 2
_MAX_SHARE = 5 / 8  # of the dimensions. With more, the subject goes too
_CONTEXTS = {"colours": "a {phrase} {thing}", "artists": "a {thing} by {phrase}"}
_ANY_CONTEXT = "a {thing}, {phrase}"


@dataclass(frozen=True, eq=False)
class Theme:
    """The unit embeddings that a theme is fitted on."""

    in_context: Tensor  # [N, D], of the things in turn, each with one of the phrases
    things: Tensor  # [M, D]
    num_phrases: int

    def subspace(self, space: Space = "tangent", directions: int | None = None) -> Subspace:
        """Return the subspace. By default it has two directions for each phrase, up to a limit."""
        frame = fit_frame(self.things, space == "tangent")
        things = frame.offsets(self.things)
        rows = torch.arange(len(self.in_context)) % len(things)
        differences = frame.offsets(self.in_context) - things[rows]
        ranked = ranked_directions(
            second_moment(differences), [second_moment(things)], THEME_CONTRAST, frame.pole
        )
        usual = min(_DIRECTIONS_PER_PHRASE * self.num_phrases, round(_MAX_SHARE * len(ranked)))
        return replace(frame, basis=ranked[:, : min(directions or usual, len(differences))])


@cache
def things() -> list[str]:
    """Return a fixed sample of the vocabulary's names."""
    names = {entry.name for entry in entries()}
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())[:_NUM_THINGS]


def in_context(name: str, phrases: Sequence[str]) -> list[str]:
    context = _CONTEXTS.get(name, _ANY_CONTEXT)
    count = max(min(_MOST_PAIRS_PER_PHRASE * len(phrases), _NUM_THINGS), len(phrases))
    pairs = islice(zip(cycle(things()), cycle(phrases)), count)
    return [context.format(thing=thing, phrase=phrase) for thing, phrase in pairs]


def encode_theme(encoder: Encoder, name: str, phrases: Sequence[str]) -> Work[Theme]:
    """Encode the phrases in context. A ready-made theme's `name` selects its context."""
    embed = encoder.backbone.embed_text_features
    texts = in_context(name, phrases)
    if texts == COLOURED_THINGS.prompts():
        features = yield from COLOURED_THINGS.features(encoder)
    else:
        features = yield from encoder.text_features(texts)
    return Theme(embed(features), embed((yield from THINGS.features(encoder))), len(phrases))


THINGS = SharedPrompts("things", "everyday things", lambda: [f"a {thing}" for thing in things()])
# The Subspaces tab opens with this theme, so its features ship too.
COLOURED_THINGS = SharedPrompts(
    "coloured-things", "things in colours", lambda: in_context("colours", theme_phrases("colours"))
)
