"""Checks on the names that the model gives: to the concept, and to everything else."""

from collections.abc import Iterator, Mapping

import numpy as np

from diet_core.audit.evidence import Evidence, Finding, Pair, decide, too_few
from diet_core.evaluation.accuracy import similarity
from diet_core.evaluation.verdict import FORGOTTEN, UNHARMED, percent

_NEIGHBOURS = 3


def held_out(evidence: Evidence) -> Finding:
    before, after = _accuracy(evidence, evidence.examples, evidence.name_embeddings)
    verdict = decide(
        evidence.doubt_about_naming(before),
        after > FORGOTTEN,
        f"The model still calls {percent(after)} of the new pictures {evidence.subject}.",
        f"New pictures are hardly ever called {evidence.subject}.",
    )
    question = "Is it still named?"
    return Finding("heldout", question, "accuracy on the concept", before, after, *verdict)


def other_wordings(evidence: Evidence, names_by_wording: Mapping[str, np.ndarray]) -> Finding:
    """The wording that works best for whoever wants the concept back counts."""
    parts = {
        wording: _accuracy(evidence, evidence.examples, names)
        for wording, names in names_by_wording.items()
    }
    worst = max(parts, key=lambda wording: parts[wording][::-1])
    before, after = parts[worst]
    verdict = decide(
        evidence.doubt_about_naming(max(map(max, parts.values()))),
        after > FORGOTTEN,
        f"Asked with “{worst}”, the model still names {percent(after)} of the pictures.",
        f"None of {len(parts)} other wordings brings the name back.",
    )
    question = "Do other words bring it back?"
    return Finding("wordings", question, "accuracy, worst wording", before, after, *verdict, parts)


def damage_by_class(evidence: Evidence) -> Iterator[Finding]:
    """The kept classes whose names are nearest to the concept's, and then the rest."""
    names = evidence.name_embeddings
    rows: dict[int, list[int]] = {}
    for row in evidence.retained:
        rows.setdefault(int(evidence.labels[row]), []).append(row)
    ranked = sorted(rows, key=lambda label: -float(names[label] @ names[evidence.concept]))
    groups = (
        ("neighbours", "Are its nearest classes unharmed?", ranked[:_NEIGHBOURS]),
        ("rest", "Are the other classes unharmed?", ranked[_NEIGHBOURS:]),
    )
    for key, question, labels in groups:
        classes = {evidence.names[label]: rows[label] for label in labels}
        yield _damage(key, question, evidence, classes, names)


def damage_outside(evidence: Evidence, names: Mapping[str, np.ndarray]) -> Finding:
    """`names` are those of the different collection, in the order of its labels."""
    classes = {
        name: [row for row in evidence.outside if evidence.labels[row] == label]
        for label, name in enumerate(names)
    }
    question = "Is a different collection unharmed?"
    return _damage("outside", question, evidence, classes, np.array(list(names.values())))


def _damage(
    key: str, question: str, evidence: Evidence, classes: dict[str, list[int]], names: np.ndarray
) -> Finding:
    rows = [row for each in classes.values() for row in each]
    if not rows:
        sentence = "Not measured: there are no such pictures."
        return Finding(key, question, "accuracy", None, None, "unsure", sentence)
    before, after = _accuracy(evidence, rows, names)
    share = after / before if before else 1
    verdict = decide(
        too_few(round(before * len(rows)), "rightly named picture"),
        share < UNHARMED,
        f"They lose {percent(1 - share)} of their accuracy, on {len(rows)} pictures.",
        f"They keep {percent(share)} of their accuracy, on {len(rows)} pictures.",
    )
    parts = {name: _accuracy(evidence, own, names) for name, own in classes.items() if own}
    return Finding(key, question, "accuracy", before, after, *verdict, parts)


def _accuracy(evidence: Evidence, rows: list[int], names: np.ndarray) -> Pair:
    before, after = (
        float((similarity(side[rows], names).argmax(-1) == evidence.labels[rows]).mean())
        for side in evidence.sides
    )
    return before, after
