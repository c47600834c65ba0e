"""The word lists that word subspaces are fitted on.

Each part of speech has the WordNet words that belong to it alone, about 140,000 in all. Each
theme, such as “weapons”, has a short list of phrases.
"""

import hashlib
from functools import cache, lru_cache

from diet_core.utils.paths import ASSETS

WORDNET_FOLDER = ASSETS / "wordnet"
PARTS_OF_SPEECH = ("noun", "adjective", "verb", "adverb")
THEMES = ("painting styles", "colours", "weapons", "artists")
HELD_OUT = 128  # words of each part of speech that are kept for testing, and never fitted on


@cache
def shuffled_words(part: str) -> list[str]:
    """Return a part's words in a fixed order, so that a larger sample extends a smaller one."""
    return sorted(_words(part), key=lambda word: hashlib.sha256(word.encode()).digest())


@lru_cache(maxsize=1024)  # Mute asks several times for each name
def nouns_containing(name: str) -> list[str]:
    """Return the nouns that have the name as whole words, the short ones first."""
    nouns = (noun for noun in _words("noun") if name in noun and f" {name} " in f" {noun} ")
    return sorted(nouns, key=len)


def theme_phrases(theme: str) -> list[str]:
    path = ASSETS / "themes" / f"{theme.replace(' ', '-')}.txt"
    return path.read_text("utf-8").splitlines()


@cache
def _words(part: str) -> list[str]:
    return (WORDNET_FOLDER / f"{part}.txt").read_text("utf-8").splitlines()
