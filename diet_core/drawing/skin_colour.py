"""Keep a thing's colour from being read as a person's: “a black cat” would get a human face."""

import re

import inflection
import torch
from torch import Tensor

from diet_core.models.encoder import Encoder
from diet_core.progress import Work
from diet_core.words.entries import entries, rows_named

_COLOURS = ("black", "brown", "white")
_PEOPLE = ("man", "woman", "person", "child")
_THINGS = ("car", "bag", "chair", "shoe", "stone", "bird")
_LOOKED_AHEAD = 3  # words of a name, as in “black labrador retriever”


def colours_of_things(text: str) -> list[str]:
    """Return the colours that the text gives to known things, and to nothing else.

    A word that is not known may name a person, whose colour must be drawn as it was asked for.
    """
    words = [inflection.singularize(word) for word in re.findall(r"\w+", text.lower())]

    def is_thing(word: str) -> bool:
        parents = {entries()[row].parent for row in rows_named(word)}
        return bool(parents) and "person" not in parents

    def describes_a_thing(place: int) -> bool:
        following = words[place + 1 : place + 1 + _LOOKED_AHEAD]
        return any(is_thing(" ".join(following[:end])) for end in range(1, _LOOKED_AHEAD + 1))

    places = {colour: [n for n, word in enumerate(words) if word == colour] for colour in _COLOURS}
    return [colour for colour, own in places.items() if own and all(map(describes_a_thing, own))]


def skin_direction(text: str, encoder: Encoder) -> Work[Tensor]:
    """Return what those colours add to a person's embedding, beyond what they add to a thing's."""
    direction = torch.zeros(encoder.backbone.dimensions)
    for colour in colours_of_things(text):
        for sign, nouns in ((1, _PEOPLE), (-1, _THINGS)):
            coloured = yield from encoder.encode_text(nouns, f"a {colour} {{}}")
            plain = yield from encoder.encode_text(nouns, "a {}")
            direction += sign * (coloured - plain).mean(0)
    return direction
