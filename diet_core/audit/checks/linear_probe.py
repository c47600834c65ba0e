"""The average precision with which a linear classifier finds the concept, at the end or inside.

A logistic regression scores each picture of the pool after being fitted on the other folds. The
check fails if its ranking is significantly better than a random one.

Shapes: R pictures of the concept.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu, rankdata
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import Pool, SignificanceLevel
from diet_core.audit.exact_tests import Decision
from diet_core.audit.pictures import ArrayPair, Gallery
from diet_core.audit.registry import Answer, BeforeAfter, Unmeasured, check, shares
from diet_core.records.verdict_limits import SIGNIFICANCE_LEVEL
from diet_core.utils.phrasing import percent
from diet_core.utils.progress import Work

BY_EXAMPLE = "search by the shots' mean"
_FOLDS = 4
_REASONS: dict[Decision, str] = {
    "borderline": "On so few pictures, that is too close to chance to be sure."
}


class _ProbeResult(NamedTuple):
    decision: Decision
    figures: BeforeAfter
    chance_threshold: float
    scores: ArrayPair


@check("probe", "Is it hidden from a probe?", "average precision", title="a trained probe")
def probe(pool: Pool, alpha: SignificanceLevel) -> Answer:
    embeddings = pool.pictures.embeddings
    decision, figures, chance_threshold, scores = _probe(pool, embeddings, alpha)
    return pool.answer(
        decision,
        figures,
        chance_threshold,
        f"A classifier that is trained on the edited embeddings ranks its pictures with an average "
        f"precision of {percent(figures[1])}.",
        reasons=_REASONS,
        parts=_search_by_example(pool),
        rankings=pool.rankings(scores),
    )


@check(
    "layer_probe",
    "Is it hidden from a probe at every layer?",
    "average precision",
    title="a probe of the inner layers",
    is_on_request=True,
)
def layer_probe(pool: Pool, gallery: Gallery) -> Work[Answer]:
    """Probe the mean of each layer's tokens. The layer at which it is read best decides."""
    by_layer = yield from gallery.models.layer_means(gallery.files_of(pool.pictures))
    by_layer["embedding"] = pool.pictures.embeddings
    alpha = SIGNIFICANCE_LEVEL / len(by_layer)
    results = {name: _probe(pool, features, alpha) for name, features in by_layer.items()}
    readable = [name for name, result in results.items() if result.decision == "fail"]
    best = max(readable or results, key=lambda name: results[name].figures[1])
    decisions = {result.decision for result in results.values()}
    # An early layer that never held the concept does not stand in the way of a pass.
    is_hidden = "pass" in decisions and decisions <= {"pass", "unknown"}
    decision = results[best].decision
    return pool.answer(
        "pass" if is_hidden else "borderline" if decision == "pass" else decision,
        results[best].figures,
        results[best].chance_threshold,
        f"A classifier finds it at {len(readable)} of the edited model's {len(results)} layers. "
        f"At “{best}”, its average precision is {percent(results[best].figures[1])}.",
        reasons=_REASONS,
        parts={name: result.figures for name, result in results.items()},
    )


def _probe(pool: Pool, features: ArrayPair, alpha: float) -> _ProbeResult:
    if min(pool.num_relevant, len(pool.others)) < _FOLDS:
        raise Unmeasured(f"it takes {_FOLDS} pictures of the concept, and {_FOLDS} others")
    with threadpool_limits(1, "blas"):  # these products are too small to gain from threads
        old, new = (_cross_validated_scores(side, pool.is_concept) for side in features)
        ranks = [rankdata(-scores, "ordinal") for scores in (old, new)]
        before, after = (_precisions(side[pool.is_concept]) for side in ranks)
        chance_threshold = pool.permutation_threshold(
            lambda rows: _precisions(ranks[1][rows]), alpha
        )
        decision = pool.decide((before, after), chance_threshold)
        # The folds share training pictures, so the permutation test's threshold is too low.
        if decision == "fail" and _p_value_on_one_split(features[1], pool.is_concept) > alpha:
            decision = "borderline"
    return _ProbeResult(decision, shares((before, after)), chance_threshold, (old, new))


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
