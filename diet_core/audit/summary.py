"""An audit as the public API returns it, and as JSON. docs/audit.md describes both."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from diet_core.audit.choices import CHECKS
from diet_core.audit.finding import Bound, Finding, Status
from diet_core.audit.provenance import Provenance
from diet_core.audit.runner import Audit

FORMAT_VERSION = 1
JSON_SIGNATURE = b'{\n  "report": "DIET Lab audit"'
LIMITS = (
    "Removing the adapter or other edit restores the model at once, and none of this is erasure "
    "in a legal sense. A check that passes shows only that this check did not find the concept."
)

_STATUS_WORDS = {"fail": "Failed", "pass": "Passed", "unmeasured": "Not measured"}


@dataclass(frozen=True)
class Check:
    """One check's figure for the untouched and the edited model, and its verdict."""

    name: str
    before: float | None
    after: float | None
    status: Status
    explanation: str
    threshold: float | None
    bound: Bound
    measure: str


@dataclass(frozen=True)
class AuditSummary:
    """The checks on one concept of a run."""

    concept: str
    checks: tuple[Check, ...]
    conclusion: str
    provenance: Provenance = field(repr=False)

    def __str__(self) -> str:
        lines = (f"{each.name:<15} {each.status:<11} {each.explanation}" for each in self.checks)
        return "\n".join([f"Audit of “{self.concept}”", *lines, self.conclusion])


def summarize(audit: Audit) -> AuditSummary:
    """Return the checks that were asked for, and a conclusion that names those that were not."""
    checks = []
    for name, keys in CHECKS.items():
        if findings := [finding for finding in audit.findings if finding.key in keys]:
            worst = _deciding(name, findings, audit.evidence.outside.is_clip_art)
            explanation = (
                f"{worst.question} {worst.sentence}" if name == "damage" else worst.sentence
            )
            figures = (worst.before, worst.after, worst.status, explanation)
            checks.append(Check(name, *figures, worst.threshold, worst.bound, worst.measure))
    groups = {
        words: [check.name for check in checks if check.status == status]
        for status, words in _STATUS_WORDS.items()
    }
    groups["Not asked for"] = [name for name in CHECKS if all(c.name != name for c in checks)]
    sentences = (f"{words}: {', '.join(names)}." for words, names in groups.items() if names)
    concept = audit.evidence.class_names[audit.evidence.concept]
    conclusion = " ".join([*sentences, audit.index_advice])
    return AuditSummary(concept, tuple(checks), conclusion, audit.provenance)


def audit_json(audit: Audit) -> str:
    """Return the summary with its provenance, and each finding that a check is made of."""
    summary = summarize(audit)
    content = {
        "report": "DIET Lab audit",
        "format_version": FORMAT_VERSION,
        "concept": summary.concept,
        "conclusion": summary.conclusion,
        "limits": LIMITS,
        **asdict(summary.provenance),
        "checks": list(map(asdict, summary.checks)),
        "findings": [
            {key: value for key, value in asdict(finding).items() if key != "rankings"}
            for finding in audit.findings
        ],
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def _deciding(check: str, findings: Sequence[Finding], outside_is_clip_art: bool) -> Finding:
    """Return the worst failure, or else what is unmeasured, or else the closest pass.

    For damage it is enough that some group other than the clip art was measured.
    """

    def slack(finding: Finding) -> float:
        room = (finding.threshold or 0) - (finding.after or 0)
        return room if finding.bound == "at most" else -room

    failed, unmeasured, passed = (
        [each for each in findings if each.status == status]
        for status in ("fail", "unmeasured", "pass")
    )
    if check == "damage" and any(e.key != "outside" or not outside_is_clip_art for e in passed):
        unmeasured = []
    return min(failed or unmeasured[:1] or passed, key=slack)
