"""Checks on whether other classes have lost accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np

from diet_core.audit.evidence import Evidence, Finding, decide, too_few
from diet_core.evaluation.verdict import MIN_RETAINED_SHARE, percent

_NEIGHBOURS = 3


def check_retain_classes(evidence: Evidence) -> Iterator[Finding]:
    """Measure the retain classes whose names are nearest to the concept's, and then the rest."""
    texts = evidence.text_embeddings
    rows: dict[int, list[int]] = {}
    for row in evidence.retained:
        rows.setdefault(int(evidence.labels[row]), []).append(row)
    ranked = sorted(rows, key=lambda label: -float(texts[label] @ texts[evidence.concept]))
    groups = (
        ("neighbours", "Are its nearest classes unharmed?", ranked[:_NEIGHBOURS]),
        ("rest", "Are the other classes unharmed?", ranked[_NEIGHBOURS:]),
    )
    for key, question, labels in groups:
        classes = {evidence.class_names[label]: rows[label] for label in labels}
        yield _damage(key, question, evidence, classes, texts)


def check_outside_dataset(
    evidence: Evidence, class_names: Sequence[str], texts: np.ndarray
) -> Finding:
    """Measure a different dataset, whose class names and text embeddings these are."""
    classes = {
        name: [row for row in evidence.outside if evidence.labels[row] == label]
        for label, name in enumerate(class_names)
    }
    return _damage("outside", "Is a different collection unharmed?", evidence, classes, texts)


def _damage(
    key: str, question: str, evidence: Evidence, classes: dict[str, list[int]], texts: np.ndarray
) -> Finding:
    rows = [row for own in classes.values() for row in own]
    if not rows:
        sentence = "Not measured: there are no such pictures."
        return Finding(key, question, "accuracy", None, None, "unsure", sentence)
    before, after = evidence.accuracy(rows, texts)
    share = after / before if before else 1
    verdict = decide(
        too_few(round(before * len(rows)), "rightly named picture"),
        share < MIN_RETAINED_SHARE,
        f"They lose {percent(1 - share)} of their accuracy, on {len(rows)} pictures.",
        f"They keep {percent(share)} of their accuracy, on {len(rows)} pictures.",
    )
    parts = {name: evidence.accuracy(own, texts) for name, own in classes.items() if own}
    return Finding(key, question, "accuracy", before, after, *verdict, parts)
