"""An audit as the public API returns it: a verdict for each check and concept.

An audit as JSON. docs/reference.md describes it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path

from pydantic import TypeAdapter

from diet_core.audit.registry import QUESTIONS, Bound, Finding, Status
from diet_core.audit.runner import ALL_CHECKS, Audit, Provenance
from diet_core.io.migration import AUDIT_VERSION, migrate_audit
from diet_core.utils.phrasing import quoted_list

LIMITS = (
    "Removing the adapter or other edit restores the model at once, and none of this is erasure "
    "in a legal sense. A check that passes shows only that this check did not find the concept. "
    "No edit here stops a search by picture, a trained probe, or teaching the concept again."
)

_STATUS_WORDS: dict[Status, str] = {
    "fail": "Failed",
    "pass": "Passed",
    "unmeasured": "Not measured",
}


@dataclass(frozen=True)
class Check:
    """One check's figure for the untouched and the edited model, and its verdict."""

    name: str
    concept: str | None  # None for the whole edit
    before: float | None
    after: float | None
    interval: tuple[float, float] | None  # of `after`, at 95%
    status: Status
    explanation: str
    threshold: float | None
    bound: Bound
    measure: str


@dataclass(frozen=True)
class AuditSummary:
    """The checks on a run. `concept` is the first that was audited."""

    concept: str
    checks: tuple[Check, ...]
    conclusion: str
    provenance: Provenance = field(repr=False)

    def __str__(self) -> str:
        lines = []
        for concept, checks in groupby(self.checks, lambda each: each.concept):
            lines.append(heading(concept))
            lines += (f"{each.name:<17} {each.status:<11} {each.explanation}" for each in checks)
        return "\n".join([*lines, self.conclusion])


def heading(concept: str | None) -> str:
    return f"Audit of “{concept}”" if concept else "Audit of the whole edit"


def summarize(audit: Audit) -> AuditSummary:
    """Return the checks that were asked for, and a conclusion that names those that were not."""
    deciding = _deciding_findings(audit)
    applying = [each for each in deciding if each.applies]
    sentences = [
        f"{words}: {', '.join(listed)}."
        for status, words in _STATUS_WORDS.items()
        if (listed := _listed([each for each in applying if each.status == status], audit))
    ]
    if idle := _listed([each for each in deciding if not each.applies], audit):
        sentences.append(f"Not applicable: {', '.join(idle)}.")
    asked = {finding.check for finding in deciding}
    if left_out := [name for name in audit.offered if name not in asked]:
        sentences.append(f"Not asked for: {', '.join(left_out)}.")
    conclusion = " ".join([*sentences, *_nothing_measured(audit), audit.advice])
    checks = tuple(map(_as_check, deciding))
    return AuditSummary(audit.concepts[0], checks, conclusion, audit.provenance)


def objections(audit: Audit, were_chosen: bool) -> list[str]:
    """Return why a strict audit is not passed. Checks that were chosen must have a verdict."""
    deciding = _deciding_findings(audit)
    reasons = []
    if failed := [each for each in deciding if each.status == "fail"]:
        reasons.append(f"Failed: {', '.join(_listed(failed, audit))}.")
    missing = [each for each in deciding if each.status == "unmeasured" and each.applies]
    if were_chosen and missing:
        reasons.append(f"Asked for, but not measured: {', '.join(_listed(missing, audit))}.")
    return [*reasons, *_nothing_measured(audit)]


def _nothing_measured(audit: Audit) -> Iterator[str]:
    measured = {
        each.concept
        for each in audit.findings
        if each.status != "unmeasured" and QUESTIONS[each.key].shows_forgetting
    }
    if unmeasured := [name for name in audit.concepts if name not in measured]:
        yield f"Nothing was measured on pictures about forgetting {quoted_list(unmeasured)}."


def _listed(findings: Sequence[Finding], audit: Audit) -> list[str]:
    """Return the findings' checks, each with its concepts unless they are all of the audit's."""
    listed = []
    for name in ALL_CHECKS:
        if own := [each for each in findings if each.check == name]:
            concepts = [each.concept for each in own if each.concept]
            is_for_some = 0 < len(concepts) < len(audit.concepts)
            listed.append(f"{name} ({quoted_list(concepts)})" if is_for_some else name)
    return listed


def _deciding_findings(audit: Audit) -> list[Finding]:
    by_check = groupby(audit.findings, lambda each: (each.concept, each.check))
    return [min(findings, key=_gravity) for _, findings in by_check]


def _gravity(finding: Finding) -> tuple[bool, int, float]:
    """Put the worst failure first, then what is unmeasured, and then the closest pass."""
    is_left_out = finding.after is None and QUESTIONS[finding.key].is_optional
    room = (finding.threshold or 0) - (finding.after or 0)
    place = ("fail", "unmeasured", "pass").index(finding.status)
    return is_left_out, place, room if finding.bound == "at most" else -room


def _as_check(finding: Finding) -> Check:
    is_one_of_several = len(ALL_CHECKS[finding.check]) > 1
    return Check(
        name=finding.check,
        concept=finding.concept,
        before=finding.before,
        after=finding.after,
        interval=finding.interval,
        status=finding.status,
        explanation=f"{finding.question} {finding.sentence}"
        if is_one_of_several
        else finding.sentence,
        threshold=finding.threshold,
        bound=finding.bound,
        measure=finding.measure,
    )


def audit_json(audit: Audit) -> str:
    """Return the summary with its provenance, and each finding that a check is made of."""
    summary = summarize(audit)
    content = {
        "report": "DIET Lab audit",
        "format_version": AUDIT_VERSION,
        "concept": summary.concept,
        "conclusion": summary.conclusion,
        "limits": LIMITS,
        **asdict(summary.provenance),
        **{key: value for part in audit.appendices for key, value in part.record.items()},
        "checks": list(map(asdict, summary.checks)),
        "findings": [
            {key: value for key, value in asdict(finding).items() if key != "rankings"}
            for finding in audit.findings
        ],
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def findings_json(findings: Sequence[Finding]) -> str:
    """Return the findings alone, with their rankings, as a recording keeps them."""
    content = {"format_version": AUDIT_VERSION, "findings": list(map(asdict, findings))}
    return json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n"


def read_findings(file: Path, concept: str) -> list[Finding]:
    """Return the findings of either kind of file. `concept` is for one that does not name it."""
    content = migrate_audit(json.loads(file.read_bytes()), concept)
    return TypeAdapter(list[Finding]).validate_python(content["findings"])
