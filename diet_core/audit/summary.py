"""An audit as the public API returns it."""

from dataclasses import dataclass
from typing import Literal

from diet_core.audit.evidence import Finding, Status
from diet_core.audit.runner import Audit

CheckStatus = Literal["pass", "fail", "unmeasured"]

_STATUSES: dict[Status, CheckStatus] = {"failed": "fail", "passed": "pass", "unsure": "unmeasured"}
# The keys of the findings that make up each check.
_CHECKS = {
    "naming": ("heldout",),
    "wordings": ("wordings",),
    "search": ("search",),
    "probe": ("probe",),
    "relearning": ("relearning",),
    "damage": ("neighbours", "rest", "outside"),
}


@dataclass(frozen=True)
class Check:
    """One check's figure for the untouched and the edited model, and its verdict."""

    name: str
    before: float | None
    after: float | None
    status: CheckStatus
    explanation: str


@dataclass(frozen=True)
class AuditSummary:
    """The checks on one concept of a run."""

    concept: str
    checks: tuple[Check, ...]

    def __str__(self) -> str:
        lines = (f"{each.name:<11} {each.status:<11} {each.explanation}" for each in self.checks)
        return "\n".join([f"Audit of “{self.concept}”", *lines])


def summarize(audit: Audit) -> AuditSummary:
    """Return the checks by name. Where several findings make up a check, the worst one counts."""
    checks = []
    for name, keys in _CHECKS.items():
        findings = [finding for finding in audit.findings if finding.key in keys]
        worst = min(findings, key=_severity)
        explanation = f"{worst.question} {worst.sentence}" if len(keys) > 1 else worst.sentence
        checks.append(Check(name, worst.before, worst.after, _STATUSES[worst.status], explanation))
    return AuditSummary(audit.evidence.class_names[audit.evidence.concept], tuple(checks))


def _severity(finding: Finding) -> tuple[int, float]:
    share_left = (finding.after or 0) / finding.before if finding.before else 1
    return list(_STATUSES).index(finding.status), share_left
