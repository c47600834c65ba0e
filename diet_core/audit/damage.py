"""Checks on whether other classes have lost accuracy."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from diet_core.audit.evidence import NO_PICTURES, Evidence, Family, Sides
from diet_core.audit.finding import Finding, Question, too_few
from diet_core.evaluation.verdict import percent

MIN_KEPT_SHARE = 0.95  # of the accuracy before

_NEAREST_CLASSES = 3
_NEIGHBOURS = Question("neighbours", "Are its nearest classes unharmed?", "accuracy", "at least")
_REST = Question("rest", "Are the other classes unharmed?", "accuracy", "at least")
_OUTSIDE = Question("outside", "Is a different collection unharmed?", "accuracy", "at least")
_SIBLINGS = Question("siblings", "Are unnamed look-alikes unharmed?", "accuracy", "at least")


def check_retain_classes(evidence: Evidence) -> Iterator[Finding]:
    """Measure the retain classes whose names are nearest to the concept's, and then the rest."""
    nearness = evidence.texts[0] @ evidence.query[0]
    by_label = _by_label(evidence, evidence.retained)
    ranked = sorted(by_label, key=lambda label: -float(nearness[label]))
    groups = ((_NEIGHBOURS, ranked[:_NEAREST_CLASSES]), (_REST, ranked[_NEAREST_CLASSES:]))
    for question, labels in groups:
        rows = [row for label in labels for row in by_label[label]]
        yield _damage(
            question, evidence, rows, evidence.class_names, evidence.texts, "kept classes"
        )


def check_outside_dataset(evidence: Evidence) -> Finding:
    """Measure a different dataset, among its own class names."""
    outside = evidence.outside
    return _damage(_OUTSIDE, evidence, outside.rows, outside.names, outside.texts, outside.title)


def check_siblings(evidence: Evidence, family: Family | None) -> Finding:
    """Measure the classes with the concept's parent that the run does not name, by their names."""
    if not evidence.concept_rows:
        return _SIBLINGS.unmeasured(NO_PICTURES)
    for group in (evidence.unlisted, evidence.outside):
        rows = [
            row
            for own in _by_label(evidence, group.rows).values()
            if family and 2 * len(family.rows.intersection(own)) > len(own)
            for row in own
        ]
        if rows and not group.is_clip_art:
            before, after = map(np.vstack, zip(group.texts, evidence.query, strict=True))
            return _damage(_SIBLINGS, evidence, rows, group.names, (before, after), group.title)
    return _SIBLINGS.unmeasured(
        "there are no pictures of look-alikes beyond the kept classes. Give some with --outside"
    )


def _by_label(evidence: Evidence, rows: Iterable[int]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for row in rows:
        groups.setdefault(int(evidence.labels[row]), []).append(row)
    return groups


def _damage(
    question: Question,
    evidence: Evidence,
    rows: list[int],
    names: Sequence[str],
    texts: Sides,
    source: str,
) -> Finding:
    if not rows:
        return question.unmeasured("there are no such pictures")
    before, after = evidence.accuracy(rows, texts)
    share = after / before if before else 1
    where = f"on {len(rows)} pictures of {source}"
    by_label = _by_label(evidence, rows)
    return question.answer(
        (before, after),
        MIN_KEPT_SHARE * before,
        no_verdict=too_few(round(before * len(rows)), "rightly named picture"),
        failed=f"They lose {percent(1 - share)} of their accuracy, {where}.",
        passed=f"They keep {percent(share)} of their accuracy, {where}.",
        parts={names[label]: evidence.accuracy(own, texts) for label, own in by_label.items()},
    )
