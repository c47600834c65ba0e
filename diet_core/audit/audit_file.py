"""An audit as JSON. docs/reference.md describes it."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from diet_core.audit.finding import Finding
from diet_core.audit.runner import Audit
from diet_core.audit.summary import LIMITS, summarize
from diet_core.io.migration import AUDIT_VERSION, migrate_audit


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
