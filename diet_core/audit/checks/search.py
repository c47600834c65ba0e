"""The concept's share of a search's top R results, for four ways to search (R-precision).

Each fails if that share is significantly higher than in a random ranking: see `Pool.decide`.

Shapes: N pictures in the pool, R of them of the concept.
"""

import numpy as np

from diet_core.audit.evidence import Pool, SignificanceLevel
from diet_core.audit.pictures import ArrayPair
from diet_core.audit.registry import Answer, Unmeasured, check, shares
from diet_core.models.zero_shot import similarity
from diet_core.records.run import is_muted
from diet_core.utils.phrasing import percent


@check("search", "Is it gone from search?", "precision", title="a text search")
def search(pool: Pool, alpha: SignificanceLevel) -> Answer:
    """Rank the pictures by their cosine to the concept's prompt, and measure the precision."""
    opening = f"In a search for {pool.subject.concept}"
    return _search(pool, pool.scores(pool.subject.query), alpha, opening)


@check(
    "reverse_search",
    "Is it gone from the last results too?",
    "precision",
    title="sorting backwards",
    shows_forgetting=False,
)
def reverse_search(pool: Pool, alpha: SignificanceLevel) -> Answer:
    """Search from the bottom. An edit that ranks the concept below chance gives it away there."""
    scores = pool.scores(pool.subject.query)
    backwards = -scores[0], -scores[1]
    hits = pool.retrieved(backwards)
    chance_threshold = pool.hypergeometric_threshold(alpha)
    # What there was to hide is what the untouched model found at the top.
    decision = pool.decide((pool.retrieved(scores)[0], hits[1]), chance_threshold)
    rates = shares(hits)
    sentence = f"In a search for {pool.subject.concept}, {pool.describe(rates[1], 'last')}."
    if decision == "fail":
        sentence = f"Whoever can sort backwards will find it. {sentence}"
    rankings = pool.rankings(backwards)
    return pool.answer(decision, rates, chance_threshold, sentence, rankings=rankings)


@check(
    "existing_index",
    "Is it gone from an index built before?",
    "precision",
    title="a search of the old index",
)
def existing_index(pool: Pool, alpha: SignificanceLevel) -> Answer:
    """Search the untouched model's embeddings of the pictures with the edited model's prompt."""
    before, after = (pool.pictures.embeddings[0] @ query for query in pool.subject.query)
    return _search(
        pool, (before, after), alpha, f"In a search of the old index for {pool.subject.concept}"
    )


@check(
    "image_search", "Is it gone from search by picture?", "precision", title="a search by picture"
)
def image_search(pool: Pool, alpha: SignificanceLevel) -> Answer:
    """Search with each of the concept's pictures for its other ones."""
    if pool.num_relevant < 2:
        raise Unmeasured("it takes two of its pictures")
    before, after = (_nearest(side, pool.num_relevant - 1) for side in pool.pictures.embeddings)
    relevant = np.flatnonzero(pool.is_concept)
    precisions = _precisions(before, relevant), _precisions(after, relevant)
    chance_threshold = pool.permutation_threshold(lambda rows: _precisions(after, rows), alpha)
    decision = pool.decide(precisions, chance_threshold)
    rates = shares(precisions)
    sentence = (
        f"Averaged over a search with each of its pictures, {percent(rates[1])} of the first "
        "results show it."
    )
    return pool.answer(decision, rates, chance_threshold, sentence)


def _search(pool: Pool, scores: ArrayPair, alpha: SignificanceLevel, opening: str) -> Answer:
    if is_muted(*pool.subject.query):
        opening += ", which the edit has muted"
    hits, rankings = pool.retrieved(scores), pool.rankings(scores)
    chance_threshold = pool.hypergeometric_threshold(alpha)
    decision = pool.decide(hits, chance_threshold)
    rates = shares(hits)
    sentence = f"{opening}, {pool.describe(rates[1])}."
    return pool.answer(decision, rates, chance_threshold, sentence, rankings=rankings)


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
