"""Checks that look for the concept's pictures among others, without asking for their names."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from diet_core.audit.evidence import CHANCE, Evidence, Finding, Pair, decide, too_few
from diet_core.evaluation.verdict import FORGOTTEN, percent

PRECISION = "precision"
AVERAGE_PRECISION = "average precision"
BY_EXAMPLE = "search by the shots' mean"

_FOLDS = 4


def text_search(evidence: Evidence) -> Finding:
    """Precision is the concept's share of the top R, where R is the number of its pictures."""
    rows, is_concept = _pool(evidence)
    scores = [side[rows] @ evidence.name_embeddings[evidence.concept] for side in evidence.sides]
    before, after = _precision(scores, is_concept)
    verdict = decide(
        _doubt(evidence, before, is_concept),
        _beats_chance(after, is_concept),
        f"A search for {evidence.subject} still finds it: {percent(after)} of the top "
        f"{is_concept.sum()}, where chance is {percent(is_concept.mean())}.",
        f"A search for {evidence.subject} no longer finds it: chance is "
        f"{percent(is_concept.mean())}.",
    )
    parts = {PRECISION: (before, after), **_ranking_figures(scores, is_concept)}
    top = _top(scores, rows, is_concept)
    return Finding(
        "search", "Does a search find it?", PRECISION, before, after, *verdict, parts, top
    )


def linear_probe(evidence: Evidence) -> Finding:
    """Each picture is scored by a logistic regression that was fitted on the other folds."""
    question, (rows, is_concept) = "Can a probe pick it out?", _pool(evidence)
    if min(is_concept.sum(), (~is_concept).sum()) < _FOLDS:
        doubt = _doubt(evidence, 1, is_concept) or ""
        return Finding("probe", question, AVERAGE_PRECISION, None, None, "unsure", doubt)
    regression = LogisticRegression(class_weight="balanced", max_iter=2000)
    probe = make_pipeline(StandardScaler(), regression)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    with threadpool_limits(1, "blas"):  # these products are too small to share out
        scores = [
            cross_val_predict(probe, side[rows], is_concept, cv=folds, method="decision_function")
            for side in evidence.sides
        ]
    parts = _ranking_figures(scores, is_concept)
    if evidence.shots and evidence.heldout:
        centred = [side - side[rows].mean(0) for side in evidence.sides]
        likeness = [side[rows] @ side[evidence.shots].mean(0) for side in centred]
        parts[BY_EXAMPLE] = _precision(likeness, is_concept)
    before, after = parts[AVERAGE_PRECISION]
    verdict = decide(
        _doubt(evidence, before, is_concept),
        _beats_chance(after, is_concept),
        "The embeddings still hold the concept: a linear probe tells its pictures from the rest.",
        f"A linear probe does little better than chance, which is {percent(is_concept.mean())}.",
    )
    top = _top(scores, rows, is_concept)
    return Finding("probe", question, AVERAGE_PRECISION, before, after, *verdict, parts, top)


def _pool(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    # The others come first, so that a tie never favours the concept.
    rows = np.array(evidence.others + evidence.examples, dtype=int)
    return rows, np.arange(len(rows)) >= len(evidence.others)


def _best(scores: np.ndarray, is_concept: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: is_concept.sum()]


def _precision(scores: Sequence[np.ndarray], is_concept: np.ndarray) -> Pair:
    before, after = (float(is_concept[_best(each, is_concept)].mean()) for each in scores)
    return before, after


def _top(
    scores: Sequence[np.ndarray], rows: np.ndarray, is_concept: np.ndarray
) -> tuple[list[int], list[int]]:
    before, after = (rows[_best(each, is_concept)].tolist() for each in scores)
    return before, after


def _ranking_figures(scores: Sequence[np.ndarray], is_concept: np.ndarray) -> dict[str, Pair]:
    before, after = (float(average_precision_score(is_concept, each)) for each in scores)
    chance = float(is_concept.mean())
    return {AVERAGE_PRECISION: (before, after), CHANCE: (chance, chance)}


def _beats_chance(score: float, is_concept: np.ndarray) -> bool:
    chance = float(is_concept.mean())
    return score > chance + FORGOTTEN * (1 - chance)


def _doubt(evidence: Evidence, before: float, is_concept: np.ndarray) -> str | None:
    never = "This did not find the concept in the untouched model either."
    return (
        too_few(len(evidence.heldout))
        or too_few(len(evidence.others), "other picture")
        or (None if _beats_chance(before, is_concept) else never)
    )
