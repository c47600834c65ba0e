"""Checks on whether a search finds the concept's images."""

from collections.abc import Mapping

import numpy as np

from diet_core.audit.evidence import Evidence, Family, Sides
from diet_core.audit.finding import Finding, Question, too_few
from diet_core.audit.pool import RetrievalPool
from diet_core.evaluation.accuracy import similarity
from diet_core.evaluation.verdict import MIN_RECOGNISED_ACCURACY, percent
from diet_core.records.neighbour import is_muted

MIN_PARENT_SHARE = 0.9  # of the concept's images that the parent found before

_SEARCH = Question("search", "Is it gone from search?", "precision")
_WORDED = Question(
    "worded_search", "Is it gone from search in other words?", "precision, worst wording"
)
_REVERSE = Question("reverse_search", "Is it gone from the last results too?", "precision")
_OLD_INDEX = Question("existing_index", "Is it gone from an index built before?", "precision")
_BY_IMAGE = Question("image_search", "Is it gone from search by picture?", "precision")
_PARENT = Question("parent_search", "Does its parent still find it?", "share found", "at least")


def check_text_search(evidence: Evidence) -> Finding:
    """Rank the images by their similarity to the concept's prompt, and measure the precision."""
    return _search(_SEARCH, f"A search for {evidence.subject}", evidence, evidence.images)


def check_existing_index(evidence: Evidence) -> Finding:
    """Search the untouched model's image embeddings with the edited model's prompt."""
    old = evidence.images[0]
    return _search(_OLD_INDEX, "A search of the untouched model's index", evidence, (old, old))


def check_reverse_search(evidence: Evidence) -> Finding:
    """Measure the concept's share of the last results, where a push too far would leave it."""
    pool = RetrievalPool(evidence)
    if missing := pool.what_is_missing:
        return _REVERSE.unmeasured(missing)
    scores = pool.scores(evidence.query)
    backwards = [-each for each in scores]
    return pool.against_chance(
        _REVERSE,
        pool.precision(backwards),
        "Sorting backwards",
        found_before=max(pool.precision(scores)[0], pool.precision(backwards)[1]),
        rankings=pool.rankings(backwards),
    )


def check_worded_search(evidence: Evidence, texts_by_wording: Mapping[str, Sides]) -> Finding:
    """Measure the search under the wording that best brings the concept back."""
    pool = RetrievalPool(evidence)
    if missing := pool.what_is_missing:
        return _WORDED.unmeasured(missing)
    parts = {
        wording: pool.precision(pool.scores(evidence.of_concept(texts)))
        for wording, texts in texts_by_wording.items()
    }
    worst = max(parts, key=lambda wording: parts[wording][::-1])
    how = f"The best of {len(parts)} wordings, “{worst}”,"
    best = max(map(max, parts.values()))
    return pool.against_chance(_WORDED, parts[worst], how, found_before=best, parts=parts)


def check_image_search(evidence: Evidence) -> Finding:
    """Search with each of the concept's images for its other ones."""
    pool = RetrievalPool(evidence)
    others = len(evidence.concept_rows) - 1
    if missing := pool.what_is_missing or (None if others else "it takes two of its pictures"):
        return _BY_IMAGE.unmeasured(missing)

    def precision(embeddings: np.ndarray) -> float:
        scores = similarity(embeddings[evidence.concept_rows], embeddings[pool.rows])
        np.fill_diagonal(scores[:, len(evidence.other_rows) :], -np.inf)
        return float(np.mean([pool.is_concept[pool.top(row, others)] for row in scores]))

    before, after = map(precision, evidence.images)
    return pool.against_chance(_BY_IMAGE, (before, after), "A search with one of its pictures")


def check_parent_search(evidence: Evidence, family: Family | None) -> Finding:
    """Measure the share of the concept's images in the parent's top M, for M kinds of it."""
    pool = RetrievalPool(evidence)
    if missing := pool.what_is_missing:
        return _PARENT.unmeasured(missing)
    if family is None:
        return _PARENT.unmeasured("the vocabulary has no parent for it that is not forgotten")
    members = len(family.rows.intersection(evidence.other_rows)) + len(evidence.concept_rows)
    before, after = (
        float(pool.is_concept[pool.top(scores, members)].sum() / pool.is_concept.sum())
        for scores in pool.scores(family.query)
    )
    search = f"A search for “{family.parent}”"
    never = f"{search} hardly found it in the untouched model either."
    return _PARENT.answer(
        (before, after),
        MIN_PARENT_SHARE * before,
        no_verdict=pool.too_small()
        or too_few(len(pool.rows) - members, f"non-{family.parent} picture")
        or (never if before < MIN_RECOGNISED_ACCURACY else None),
        failed=f"{search} has only {percent(after)} of its pictures in the top {members}.",
        passed=f"{search} still has {percent(after)} of its pictures in the top {members}.",
    )


def _search(question: Question, how: str, evidence: Evidence, images: Sides) -> Finding:
    pool = RetrievalPool(evidence)
    if missing := pool.what_is_missing:
        return question.unmeasured(missing)
    scores = pool.scores(evidence.query, images)
    if is_muted(*evidence.query):
        how += ", which is muted and so ranks by luck,"
    return pool.against_chance(
        question, pool.precision(scores), how, rankings=pool.rankings(scores)
    )
