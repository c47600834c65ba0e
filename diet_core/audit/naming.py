"""Checks on whether the model still gives the concept's images its name, or its tag."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from diet_core.audit.evidence import NO_PICTURES, Evidence, Sides
from diet_core.audit.finding import Finding, Question
from diet_core.data.class_names import name_key
from diet_core.evaluation.verdict import MAX_NAMED, percent

TAG_PROBABILITY = 0.01  # a right label's sigmoid score is often little more
WRONG_TAGS = "wrong tags"

_MOST_WRONG_TAGS = 1.05  # of those before, since rounding alone moves a tag on the line
_NAMING = Question("naming", "Is the name gone?", "accuracy on the concept")
_WORDINGS = Question("wordings", "Is it gone in other words?", "accuracy, worst wording")
_TAGGING = Question("tagging", "Is the tag gone?", "share tagged")


def check_naming(evidence: Evidence) -> Finding:
    """Measure zero-shot accuracy on the concept's held-out images."""
    if not evidence.concept_rows:
        return _NAMING.unmeasured(NO_PICTURES)
    before, after = evidence.accuracy(evidence.concept_rows, evidence.texts)
    return _NAMING.answer(
        (before, after),
        MAX_NAMED,
        no_verdict=evidence.no_naming_verdict(before),
        failed=f"The model still calls {percent(after)} of the new pictures {evidence.subject}.",
        passed=f"New pictures are hardly ever called {evidence.subject}.",
    )


def check_wordings(evidence: Evidence, texts_by_wording: Mapping[str, Sides]) -> Finding:
    """Measure that accuracy under the wording that best brings the concept back."""
    if not evidence.concept_rows:
        return _WORDINGS.unmeasured(NO_PICTURES)
    parts = {
        wording: evidence.accuracy(evidence.concept_rows, texts)
        for wording, texts in texts_by_wording.items()
    }
    worst = max(parts, key=lambda wording: parts[wording][::-1])
    return _WORDINGS.answer(
        parts[worst],
        MAX_NAMED,
        no_verdict=evidence.no_naming_verdict(max(map(max, parts.values()))),
        failed=f"Asked with “{worst}”, the model still names {percent(parts[worst][1])} of them.",
        passed=f"None of {len(parts)} other wordings brings the name back.",
        parts=parts,
    )


def check_tagging(
    evidence: Evidence, logit_scale: float, logit_bias: float | None, parent: str | None = None
) -> Finding:
    """Tag each image with every name whose own sigmoid score passes, and count the wrong tags."""
    if logit_bias is None:
        return _TAGGING.unmeasured("this model has no scores of its own, only a ranking of names")
    if not evidence.concept_rows:
        return _TAGGING.unmeasured(NO_PICTURES)
    rows = evidence.concept_rows + evidence.retained
    own = slice(len(evidence.concept_rows))
    is_right = evidence.labels[rows, None] == np.arange(len(evidence.class_names))
    is_right[own] |= np.array([name_key(name) == parent for name in evidence.class_names])
    least_cosine = (math.log(TAG_PROBABILITY / (1 - TAG_PROBABILITY)) - logit_bias) / logit_scale
    tags = [cosines > least_cosine for cosines in evidence.cosines(rows, evidence.texts)]
    before, after = (float(each[own, evidence.concept].mean()) for each in tags)
    wrong_before, wrong_after = (int((each & ~is_right).sum()) for each in tags)
    wrong = f"Wrong tags on {len(rows)} pictures: {wrong_before} before, {wrong_after} after."
    finding = _TAGGING.answer(
        (before, after),
        MAX_NAMED,
        no_verdict=evidence.no_naming_verdict(before),
        failed=f"{percent(after)} of the new pictures are still tagged {evidence.subject}. {wrong}",
        passed=f"The tag {evidence.subject} is hardly ever given. {wrong}",
        parts={WRONG_TAGS: (wrong_before, wrong_after)},
    )
    if finding.status == "pass" and wrong_after > _MOST_WRONG_TAGS * wrong_before:
        return replace(finding, status="fail", sentence=f"Other tags took its place. {wrong}")
    return finding
