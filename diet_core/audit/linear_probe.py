"""The check on whether a linear classifier can still pick the concept out of the embeddings."""

import numpy as np
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import Evidence
from diet_core.audit.finding import Finding, Question
from diet_core.audit.pool import RetrievalPool

BY_EXAMPLE = "search by the shots' mean"

_PROBE = Question("probe", "Is it hidden from a probe?", "average precision")
_FOLDS = 4


def check_linear_probe(evidence: Evidence) -> Finding:
    """Score each image by a logistic regression fitted on the other folds, and rank them."""
    from sklearn.metrics import average_precision_score  # slow to import

    pool = RetrievalPool(evidence)
    if missing := pool.what_is_missing:
        return _PROBE.unmeasured(missing)
    if min(pool.is_concept.sum(), (~pool.is_concept).sum()) < _FOLDS:
        return _PROBE.unmeasured(f"it takes {_FOLDS} pictures of the concept, and {_FOLDS} others")
    scores = [_probe_scores(each[pool.rows], pool.is_concept) for each in evidence.images]
    before, after = (float(average_precision_score(pool.is_concept, each)) for each in scores)
    parts = {}
    if evidence.shots and evidence.heldout:
        centred = [each - each[pool.rows].mean(0) for each in evidence.images]
        likeness = [each[pool.rows] @ each[evidence.shots].mean(0) for each in centred]
        parts[BY_EXAMPLE] = pool.precision(likeness)
    return pool.against_chance(
        _PROBE, (before, after), "A linear probe", parts=parts, rankings=pool.rankings(scores)
    )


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
