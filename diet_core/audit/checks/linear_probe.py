"""The check on whether a linear classifier can still pick the concept out of the embeddings.

Shapes: N pictures in the pool, R of them of the concept.
"""

from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu, rankdata
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import Pool, Risk
from diet_core.audit.registry import Answer, Unmeasured, check, shares

BY_EXAMPLE = "search by the shots' mean"

_FOLDS = 4


@check("probe", "Is it hidden from a probe?", "average precision")
def probe(pool: Pool, risk: Risk) -> Answer:
    """Score each picture by a logistic regression fitted on the other folds, and rank them."""
    if min(pool.wanted, len(pool.others)) < _FOLDS:
        raise Unmeasured(f"it takes {_FOLDS} pictures of the concept, and {_FOLDS} others")
    embeddings = pool.pictures.embeddings
    with threadpool_limits(1, "blas"):  # these products are too small to share out
        old, new = (_scores(each, pool.is_concept) for each in embeddings)
        ranks = [rankdata(-each, "ordinal") for each in (old, new)]
        before, after = (_precisions(each[pool.is_concept]) for each in ranks)
        luck = pool.most_by_shuffling(lambda rows: float(_precisions(ranks[1][rows]).mean()), risk)
        outcome = pool.outcome((before, after), luck)
        # Folds share their training pictures, so shuffling their scores understates luck.
        if outcome == "fail" and _p_on_one_split(embeddings[1], pool.is_concept) > risk:
            outcome = "too few"
    return pool.answer(
        outcome,
        shares((before, after)),
        luck,
        "A linear probe",
        parts=_by_example(pool),
        rankings=pool.rankings((old, new)),
    )


def _precisions(ranks: np.ndarray) -> np.ndarray:
    """Return the precision at each of these ranks, whose mean is the average precision. -> [R]"""
    return (ranks.argsort().argsort() + 1) / ranks


def _by_example(pool: Pool) -> dict[str, tuple[float, float]]:
    shots = pool.subject.shots
    if not (shots and pool.subject.heldout):
        return {}
    before, after = (
        (every - every.mean(0)) @ (own.mean(0) - every.mean(0))
        for every, own in zip(pool.pictures.embeddings, shots.embeddings, strict=True)
    )
    return {BY_EXAMPLE: shares(pool.found((before, after)))}


def _scores(embeddings: np.ndarray, is_concept: np.ndarray) -> np.ndarray:
    from sklearn.model_selection import StratifiedKFold, cross_val_predict  # slow to import

    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return cross_val_predict(
        _regression(), embeddings, is_concept, cv=folds, method="decision_function"
    )


def _p_on_one_split(embeddings: np.ndarray, is_concept: np.ndarray) -> float:
    """Return the p-value of the exact rank test on half of the pictures, after fitting the rest."""
    scores = _regression().fit(embeddings[::2], is_concept[::2]).decision_function(embeddings[1::2])
    tested = is_concept[1::2]
    return float(
        mannwhitneyu(scores[tested], scores[~tested], method="exact", alternative="greater").pvalue
    )


def _regression() -> Any:
    # scikit-learn is slow to import.
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = LogisticRegression(class_weight="balanced", max_iter=2000)
    return make_pipeline(StandardScaler(), regression)
