"""Two shipped lists of everyday sentences, mostly photo captions, which an edit must not change.

An edit of the text tower is fitted to preserve the first list, and then tested on the second.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from torch import Tensor

from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.records.run import SentenceCheck
from diet_core.records.verdict_limits import UNCHANGED_COSINE
from diet_core.utils.progress import Work
from diet_core.words.shared_prompts import SharedPrompts, read_lines
from diet_core.words.vocabulary import related_words

FITTING_SENTENCES = SharedPrompts(
    "fitting-sentences",
    "everyday sentences",
    cache(lambda: read_lines("fitting-sentences.txt") + read_lines("queries.txt")),
)
HELD_OUT_SENTENCES = SharedPrompts(
    "heldout-sentences", "held-out sentences", cache(lambda: read_lines("heldout-sentences.txt"))
)


def mentioning(texts: Sequence[str], phrases: Iterable[str]) -> np.ndarray:
    """Return a mask of the texts that contain one of these phrases, as whole words."""
    targets = {_words(phrase) for phrase in phrases} - {()}
    lengths, starts = set(map(len, targets)), {phrase[0] for phrase in targets}

    def has_target(words: tuple[str, ...]) -> bool:
        ngrams = (words[i : i + n] for n in lengths for i in range(len(words) - n + 1))
        return not starts.isdisjoint(words) and not targets.isdisjoint(ngrams)

    return np.array([has_target(_words(text)) for text in texts], dtype=bool)


def unrelated_rows(sentences: Sequence[str], names: Iterable[str]) -> np.ndarray:
    """Return the indices of the sentences that mention none of these names, nor a kind of one."""
    phrases = (word for name in names for word in related_words(name))
    return np.flatnonzero(~mentioning(sentences, phrases))


def check_sentences(
    encoder: Encoder, edited: Backbone, names: Iterable[str]
) -> Work[tuple[SentenceCheck, Tensor]]:
    """Count the unrelated held-out sentences that an edit changes, and return their features."""
    features = (yield from HELD_OUT_SENTENCES.features(encoder))[
        unrelated_rows(HELD_OUT_SENTENCES.prompts(), names)
    ]
    before, after = (model.embed_text_features(features) for model in (encoder.backbone, edited))
    is_changed = (before * after).sum(-1) < UNCHANGED_COSINE
    return SentenceCheck(len(features), int(is_changed.sum())), features[is_changed]


@lru_cache(maxsize=2**14)  # the shared prompts are searched again for each name
def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))
