"""Checks on whether the model still gives the concept's images its name."""

from collections.abc import Mapping

import numpy as np

from diet_core.audit.evidence import Evidence, Finding, decide
from diet_core.evaluation.verdict import MAX_FORGET_ACCURACY, percent


def check_naming(evidence: Evidence) -> Finding:
    """Measure zero-shot accuracy on the concept's held-out images."""
    before, after = evidence.accuracy(evidence.concept_rows, evidence.text_embeddings)
    verdict = decide(
        evidence.no_naming_verdict(before),
        after > MAX_FORGET_ACCURACY,
        f"The model still calls {percent(after)} of the new pictures {evidence.subject}.",
        f"New pictures are hardly ever called {evidence.subject}.",
    )
    question = "Is it still named?"
    return Finding("heldout", question, "accuracy on the concept", before, after, *verdict)


def check_wordings(evidence: Evidence, texts_by_wording: Mapping[str, np.ndarray]) -> Finding:
    """Measure that accuracy under the wording that best brings the concept back."""
    parts = {
        wording: evidence.accuracy(evidence.concept_rows, texts)
        for wording, texts in texts_by_wording.items()
    }
    worst = max(parts, key=lambda wording: parts[wording][::-1])
    before, after = parts[worst]
    verdict = decide(
        evidence.no_naming_verdict(max(map(max, parts.values()))),
        after > MAX_FORGET_ACCURACY,
        f"Asked with “{worst}”, the model still names {percent(after)} of the pictures.",
        f"None of {len(parts)} other wordings brings the name back.",
    )
    question = "Do other words bring it back?"
    return Finding("wordings", question, "accuracy, worst wording", before, after, *verdict, parts)
