"""An audit summed up in one verdict for each check and concept, and written as JSON."""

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
        for concept, checks in groupby(self.checks, lambda check: check.concept):
            lines.append(heading(concept))
            lines += (f"{row.name:<17} {row.status:<11} {row.explanation}" for row in checks)
        return "\n".join([*lines, self.conclusion])


def heading(concept: str | None) -> str:
    return f"Audit of “{concept}”" if concept else "Audit of the whole edit"


def summarize(audit: Audit) -> AuditSummary:
    """Return the checks that were asked for, and a conclusion that names those that were not."""
    deciding = _deciding_findings(audit)
    applicable = [finding for finding in deciding if finding.applies]
    sentences = [
        f"{words}: {listed}."
        for status, words in _STATUS_WORDS.items()
        if (listed := _list_checks(applicable, status, audit))
    ]
    inapplicable = [finding for finding in deciding if not finding.applies]
    if listed := _list_checks(inapplicable, "unmeasured", audit):
        sentences.append(f"Not applicable: {listed}.")
    asked = {finding.check for finding in deciding}
    if left_out := [name for name in audit.offered if name not in asked]:
        sentences.append(f"Not asked for: {', '.join(left_out)}.")
    conclusion = " ".join([*sentences, *_nothing_measured(audit), audit.advice])
    checks = tuple(map(_as_check, deciding))
    return AuditSummary(audit.concepts[0], checks, conclusion, audit.provenance)


def strict_failures(audit: Audit, were_chosen: bool) -> list[str]:
    """Return why a strict audit is not passed. Checks that were chosen must have a verdict."""
    applicable = [finding for finding in _deciding_findings(audit) if finding.applies]
    reasons = []
    if failed := _list_checks(applicable, "fail", audit):
        reasons.append(f"Failed: {failed}.")
    if were_chosen and (missing := _list_checks(applicable, "unmeasured", audit)):
        reasons.append(f"Asked for, but not measured: {missing}.")
    return [*reasons, *_nothing_measured(audit)]


def audit_json(audit: Audit) -> str:
    """Return the summary, the provenance and all findings, as docs/reference.md describes them."""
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
    """Read an audit's JSON or a recording's. `concept` is for old files, which do not name it."""
    content = migrate_audit(json.loads(file.read_bytes()), concept)
    return TypeAdapter(list[Finding]).validate_python(content["findings"])


def _nothing_measured(audit: Audit) -> Iterator[str]:
    measured = {
        finding.concept
        for finding in audit.findings
        if finding.status != "unmeasured" and QUESTIONS[finding.key].shows_forgetting
    }
    if unmeasured := [name for name in audit.concepts if name not in measured]:
        yield f"Nothing was measured on pictures about forgetting {quoted_list(unmeasured)}."


def _list_checks(findings: Sequence[Finding], status: Status, audit: Audit) -> str:
    """List the checks with this status, each with its concepts unless that is all of them."""
    findings = [finding for finding in findings if finding.status == status]
    listed = []
    for name in ALL_CHECKS:
        if of_check := [finding for finding in findings if finding.check == name]:
            concepts = [finding.concept for finding in of_check if finding.concept]
            is_for_some = 0 < len(concepts) < len(audit.concepts)
            listed.append(f"{name} ({quoted_list(concepts)})" if is_for_some else name)
    return ", ".join(listed)


def _deciding_findings(audit: Audit) -> list[Finding]:
    """Return the worst finding of each check on each concept, which gives the check its status."""
    by_check = groupby(audit.findings, lambda finding: (finding.concept, finding.check))
    return [min(findings, key=_worst_first) for _, findings in by_check]


def _worst_first(finding: Finding) -> tuple[bool, int, float]:
    """Sort the worst failure first, then what is unmeasured, and then the narrowest pass."""
    is_left_out = finding.after is None and QUESTIONS[finding.key].is_optional
    margin = (finding.threshold or 0) - (finding.after or 0)
    rank = ("fail", "unmeasured", "pass").index(finding.status)
    return is_left_out, rank, margin if finding.bound == "at most" else -margin


def _as_check(finding: Finding) -> Check:
    question = f"{finding.question} " if len(ALL_CHECKS[finding.check]) > 1 else ""
    return Check(
        name=finding.check,
        concept=finding.concept,
        before=finding.before,
        after=finding.after,
        interval=finding.interval,
        status=finding.status,
        explanation=question + finding.sentence,
        threshold=finding.threshold,
        bound=finding.bound,
        measure=finding.measure,
    )
