"""The check on whether a linear classifier can still pick the concept out of the embeddings."""

import numpy as np
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import Evidence, Finding, decide
from diet_core.audit.retrieval import AVERAGE_PRECISION, RetrievalPool
from diet_core.evaluation.verdict import percent

BY_EXAMPLE = "search by the shots' mean"

_QUESTION = "Can a probe pick it out?"
_FOLDS = 4


def check_linear_probe(evidence: Evidence) -> Finding:
    """Score each image by a logistic regression fitted on the other folds, and rank them."""
    pool = RetrievalPool(evidence)
    if min(pool.is_concept.sum(), (~pool.is_concept).sum()) < _FOLDS:
        no_verdict = pool.no_verdict(1) or ""
        return Finding("probe", _QUESTION, AVERAGE_PRECISION, None, None, "unsure", no_verdict)
    sides = evidence.before_and_after
    scores = [_probe_scores(embeddings[pool.rows], pool.is_concept) for embeddings in sides]
    parts = pool.ranking_parts(scores)
    if evidence.shots and evidence.heldout:
        centred = [embeddings - embeddings[pool.rows].mean(0) for embeddings in sides]
        likeness = [each[pool.rows] @ each[evidence.shots].mean(0) for each in centred]
        parts[BY_EXAMPLE] = pool.precision(likeness)
    before, after = parts[AVERAGE_PRECISION]
    verdict = decide(
        pool.no_verdict(before),
        pool.beats_chance(after),
        "The embeddings still hold the concept: a linear probe tells its pictures from the rest.",
        f"A linear probe does little better than chance, which is {percent(pool.chance)}.",
    )
    rankings = pool.rankings(scores)
    return Finding("probe", _QUESTION, AVERAGE_PRECISION, before, after, *verdict, parts, rankings)


def _probe_scores(embeddings: np.ndarray, is_concept: np.ndarray) -> np.ndarray:
    # scikit-learn is slow to import.
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = LogisticRegression(class_weight="balanced", max_iter=2000)
    probe = make_pipeline(StandardScaler(), regression)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    with threadpool_limits(1, "blas"):  # these products are too small to share out
        return cross_val_predict(
            probe, embeddings, is_concept, cv=folds, method="decision_function"
        )
