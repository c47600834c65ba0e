"""Everyday sentences: some that an edit is fitted to leave alone, and others that test that."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from torch import Tensor

from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.records.run import SentenceCheck
from diet_core.utils.progress import Work
from diet_core.words.shared_prompts import SharedPrompts, read_lines
from diet_core.words.vocabulary import related_words

CHANGED_BELOW = 0.99  # the cosine between an embedding and its untouched self
MOST_CHANGED = 0.003  # of unrelated sentences


@cache
def _fitting() -> list[str]:
    return read_lines("fitting-sentences.txt") + read_lines("queries.txt")


@cache
def _held_out() -> list[str]:
    return read_lines("heldout-sentences.txt")


FITTING = SharedPrompts("fitting-sentences", "everyday sentences", _fitting)
HELD_OUT = SharedPrompts("heldout-sentences", "held-out sentences", _held_out)


def mentioning(texts: Sequence[str], phrases: Iterable[str]) -> np.ndarray:
    """Return which texts have one of these phrases in them, as whole words."""
    wanted = {_words(phrase) for phrase in phrases} - {()}
    lengths, starts = set(map(len, wanted)), {phrase[0] for phrase in wanted}
    return np.array(
        [
            not starts.isdisjoint(own)
            and any(own[i : i + n] in wanted for n in lengths for i in range(len(own) - n + 1))
            for own in map(_words, texts)
        ],
        dtype=bool,
    )


def unrelated_rows(sentences: Sequence[str], names: Iterable[str]) -> np.ndarray:
    """Return the sentences that have none of these names in them, in any form, nor their kinds."""
    phrases = (word for name in names for word in related_words(name))
    return np.flatnonzero(~mentioning(sentences, phrases))


def check_sentences(
    encoder: Encoder, edited: Backbone, names: Iterable[str]
) -> Work[tuple[SentenceCheck, Tensor]]:
    """Count the unrelated held-out sentences that an edit changes, with their features."""
    features = (yield from HELD_OUT.features(encoder))[unrelated_rows(HELD_OUT.prompts(), names)]
    before, after = (model.embed_text_features(features) for model in (encoder.backbone, edited))
    is_changed = (before * after).sum(-1) < CHANGED_BELOW
    return SentenceCheck(len(features), int(is_changed.sum())), features[is_changed]


@lru_cache(maxsize=2**14)  # the shared prompts are searched again for each name
def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))
