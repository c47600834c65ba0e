"""Checks on whether a search finds the concept's pictures.

Shapes: N pictures in the pool, R of them of the concept.
"""

import numpy as np

from diet_core.audit.evidence import Pool, Risk
from diet_core.audit.registry import Answer, ArrayPair, Unmeasured, check, shares
from diet_core.models.zero_shot import similarity
from diet_core.records.run import is_muted


@check("search", "Is it gone from search?", "precision")
def search(pool: Pool, risk: Risk) -> Answer:
    """Rank the pictures by their cosine to the concept's prompt, and measure the precision."""
    how = f"A search for {pool.subject.concept}"
    return _search(pool, pool.scores(pool.subject.query), risk, how)


@check(
    "reverse_search", "Is it gone from the last results too?", "precision", shows_forgetting=False
)
def reverse_search(pool: Pool, risk: Risk) -> Answer:
    """Measure the concept's share of the last results, where a push below chance leaves it."""
    scores = pool.scores(pool.subject.query)
    backwards = -scores[0], -scores[1]
    found = pool.found(backwards)
    luck = pool.most_by_chance(risk)
    # What there was to hide is what the untouched model found at the top.
    outcome = pool.outcome((pool.found(scores)[0], found[1]), luck)
    how = "Sorting backwards"
    if outcome == "fail":
        how = f"The edit sinks it, which shows to whoever can see the last results. {how}"
    return pool.answer(outcome, shares(found), luck, how, rankings=pool.rankings(backwards))


@check("existing_index", "Is it gone from an index built before?", "precision")
def existing_index(pool: Pool, risk: Risk) -> Answer:
    """Search the untouched model's embeddings of the pictures with the edited model's prompt."""
    before, after = (pool.pictures.embeddings[0] @ each for each in pool.subject.query)
    return _search(pool, (before, after), risk, "A search of the untouched model's index")


@check("image_search", "Is it gone from search by picture?", "precision")
def image_search(pool: Pool, risk: Risk) -> Answer:
    """Search with each of the concept's pictures for its other ones."""
    if pool.wanted < 2:
        raise Unmeasured("it takes two of its pictures")
    before, after = (_nearest(each, pool.wanted - 1) for each in pool.pictures.embeddings)
    own = np.flatnonzero(pool.is_concept)
    precisions = _precisions(before, own), _precisions(after, own)
    luck = pool.most_by_shuffling(lambda rows: float(_precisions(after, rows).mean()), risk)
    how = "A search with one of its pictures"
    return pool.answer(pool.outcome(precisions, luck), shares(precisions), luck, how)


def _search(pool: Pool, scores: ArrayPair, risk: Risk, how: str) -> Answer:
    if is_muted(*pool.subject.query):
        how += ", whose query is muted,"
    found = pool.found(scores)
    luck = pool.most_by_chance(risk)
    outcome = pool.outcome(found, luck)
    return pool.answer(outcome, shares(found), luck, how, rankings=pool.rankings(scores))


def _nearest(embeddings: np.ndarray, count: int) -> np.ndarray:
    """Return each picture's nearest other ones. -> [N, count]"""
    cosines = similarity(embeddings, embeddings)
    np.fill_diagonal(cosines, -np.inf)
    return np.argpartition(-cosines, count - 1)[:, :count]


def _precisions(nearest: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each of these pictures, the share of its nearest that are among them. -> [R]"""
    is_among = np.zeros(len(nearest), dtype=bool)
    is_among[rows] = True
    return is_among[nearest[rows]].mean(-1)
