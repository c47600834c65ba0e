"""The average precision with which a linear classifier finds the concept in the embeddings.

A logistic regression scores each picture of the pool after being fitted on the other folds. The
check fails if its ranking is significantly better than a random one.

Shapes: R pictures of the concept.
"""

from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu, rankdata
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import Pool, SignificanceLevel
from diet_core.audit.registry import Answer, Unmeasured, check, shares
from diet_core.utils.phrasing import percent

BY_EXAMPLE = "search by the shots' mean"
_FOLDS = 4


@check("probe", "Is it hidden from a probe?", "average precision", title="a trained probe")
def probe(pool: Pool, alpha: SignificanceLevel) -> Answer:
    if min(pool.num_relevant, len(pool.others)) < _FOLDS:
        raise Unmeasured(f"it takes {_FOLDS} pictures of the concept, and {_FOLDS} others")
    embeddings = pool.pictures.embeddings
    with threadpool_limits(1, "blas"):  # these products are too small to gain from threads
        old, new = (_cross_validated_scores(side, pool.is_concept) for side in embeddings)
        ranks = [rankdata(-scores, "ordinal") for scores in (old, new)]
        before, after = (_precisions(side[pool.is_concept]) for side in ranks)
        chance_threshold = pool.permutation_threshold(
            lambda rows: _precisions(ranks[1][rows]), alpha
        )
        decision = pool.decide((before, after), chance_threshold)
        # The folds share training pictures, so the permutation test's chance_threshold is too low.
        if decision == "fail" and _p_value_on_one_split(embeddings[1], pool.is_concept) > alpha:
            decision = "borderline"
    return pool.answer(
        decision,
        shares((before, after)),
        chance_threshold,
        f"A classifier that is trained on the edited embeddings ranks its pictures with an average "
        f"precision of {percent(after.mean())}.",
        reasons={"borderline": "On so few pictures, that is too close to chance to be sure."},
        parts=_search_by_example(pool),
        rankings=pool.rankings((old, new)),
    )


def _precisions(ranks: np.ndarray) -> np.ndarray:
    """Return the precision at each of these ranks, whose mean is the average precision. -> [R]"""
    return (ranks.argsort().argsort() + 1) / ranks


def _search_by_example(pool: Pool) -> dict[str, tuple[float, float]]:
    """Return the precision of a search with the shots' mean embedding, centred on the pool's."""
    shots = pool.subject.shots
    if not (shots and pool.subject.heldout):
        return {}
    before, after = (
        (pooled - pooled.mean(0)) @ (examples.mean(0) - pooled.mean(0))
        for pooled, examples in zip(pool.pictures.embeddings, shots.embeddings, strict=True)
    )
    return {BY_EXAMPLE: shares(pool.retrieved((before, after)))}


def _cross_validated_scores(embeddings: np.ndarray, is_concept: np.ndarray) -> np.ndarray:
    from sklearn.model_selection import StratifiedKFold, cross_val_predict  # slow to import

    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return cross_val_predict(
        _regression(), embeddings, is_concept, cv=folds, method="decision_function"
    )


def _p_value_on_one_split(embeddings: np.ndarray, is_concept: np.ndarray) -> float:
    """Return the p-value of the exact rank test on half of the pictures, after fitting the rest."""
    scores = _regression().fit(embeddings[::2], is_concept[::2]).decision_function(embeddings[1::2])
    positives, negatives = scores[is_concept[1::2]], scores[~is_concept[1::2]]
    return float(mannwhitneyu(positives, negatives, method="exact", alternative="greater").pvalue)


def _regression() -> Any:
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = LogisticRegression(class_weight="balanced", max_iter=2000)
    return make_pipeline(StandardScaler(), regression)
