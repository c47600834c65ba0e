"""The words: WordNet's lemmas that have just one part of speech, and our ready-made themes."""

import hashlib
from functools import cache

from diet_core.utils.paths import ASSETS

WORDNET_FOLDER = ASSETS / "wordnet"
PARTS_OF_SPEECH = ("noun", "adjective", "verb", "adverb")
THEMES = ("painting styles", "colours", "weapons", "artists")
HELD_OUT = 128  # words of each part, which no subspace is fitted on


@cache
def shuffled_words(part: str) -> list[str]:
    """Return a part's words in a fixed order, so that a larger sample extends a smaller one."""
    return sorted(_words(part), key=lambda word: hashlib.sha256(word.encode()).digest())


def nouns_containing(name: str) -> list[str]:
    """Return the nouns with a word that starts as this name: whole words first, and short ones."""
    name = name.lower()
    found = [noun for noun in _words("noun") if name in noun and noun != name]
    found = [noun for noun in found if f" {name}" in f" {noun}"]
    return sorted(found, key=lambda noun: (f" {name} " not in f" {noun} ", len(noun)))


def theme_phrases(theme: str) -> list[str]:
    """Return the phrases of a ready-made theme."""
    path = ASSETS / "themes" / f"{theme.replace(' ', '-')}.txt"
    return path.read_text("utf-8").splitlines()


@cache
def _words(part: str) -> list[str]:
    return (WORDNET_FOLDER / f"{part}.txt").read_text("utf-8").splitlines()
