"""An audit summed up in one verdict for each check and concept, and written as JSON."""

import html
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, groupby, repeat
from pathlib import Path

from pydantic import TypeAdapter

from diet_core.audit.registry import QUESTIONS, Bound, Finding, Status, deciding_finding
from diet_core.audit.runner import ALL_CHECKS, Audit, Provenance
from diet_core.io.migration import AUDIT_VERSION, migrate_audit
from diet_core.utils.phrasing import joined, quoted_list

LIMITS = (
    "Removing the adapter or other edit restores the model at once, and none of this is erasure "
    "in a legal sense. A check that passes shows only that this check did not find the concept. "
    "No edit here stops a search by picture, a trained probe, or teaching the concept again."
)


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
    findings: tuple[Finding, ...] = field(repr=False)  # the one behind each check

    def __str__(self) -> str:
        lines = [self.conclusion]
        for concept, findings in groupby(self.findings, lambda finding: finding.concept):
            lines.append(heading(concept))
            lines += (
                f"{row.check:<17} {status_word(row):<15} {_explanation(row)}" for row in findings
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """Show the checks as a table in a notebook."""
        rows = [["Concept", "Check", "Verdict", "What was found"]]
        rows += (
            [row.concept or "All", row.check, status_word(row), _explanation(row)]
            for row in self.findings
        )
        lines = (
            "".join(f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>' for text in row)
            for row, tag in zip(rows, chain(["th"], repeat("td")), strict=False)
        )
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        return f"<p>{html.escape(self.conclusion)}</p><table>{table}</table>"


def heading(concept: str | None) -> str:
    return f"Audit of “{concept}”" if concept else "Audit of the whole edit"


def status_word(finding: Finding) -> str:
    return finding.status if finding.applies else "does not apply"


def title_of(check: str) -> str:
    """Return what a sentence calls a check, such as “a search by picture”."""
    return ALL_CHECKS[check][0].title


def summarize(audit: Audit) -> AuditSummary:
    """Return the checks that were asked for, and a conclusion that opens with the answer."""
    deciding = _deciding_findings(audit)
    conclusion = f"{plain_answer(audit)} {remarks(audit)}"
    checks = tuple(map(_as_check, deciding))
    return AuditSummary(audit.concepts[0], checks, conclusion, audit.provenance, tuple(deciding))


def plain_answer(audit: Audit) -> str:
    """Say in a sentence whether the concept is gone, and in another whether the rest is harmed."""
    findings = [finding for finding in _deciding_findings(audit) if finding.applies]
    on_harm = [finding for finding in findings if QUESTIONS[finding.key].is_about_harm]
    on_concepts = [finding for finding in findings if finding not in on_harm]
    concepts = quoted_list(audit.concepts)
    sentences = []
    if leaks := _checks_with("fail", on_concepts, audit):
        left = dict.fromkeys(row.concept or "" for row in on_concepts if row.status == "fail")
        verb, pronoun = ("are", "they") if len(left) > 1 else ("is", "it")
        on_naming = {row.status for row in on_concepts if row.check == "naming"}
        opening = "The name is gone, but " if on_naming == {"pass"} else ""
        sentences.append(
            f"{opening}{quoted_list(left)} {verb} not{'' if opening else ' gone'}: {pronoun} can "
            f"still be found through {joined(leaks)}."
        )
    elif passes := _checks_with("pass", on_concepts, audit):
        sentences.append(f"{concepts} could not be found through {joined(passes, 'or')}.")
    elif on_concepts or not on_harm:
        sentences.append(f"This audit cannot tell whether the model forgot {concepts}.")
    if harms := _checks_with("fail", on_harm, audit):
        sentences.append(f"The edit harms {joined(harms)}.")
    elif unharmed := _checks_with("pass", on_harm, audit):
        sentences.append(f"No harm was found to {joined(unharmed, 'or')}.")
    elif on_harm:
        sentences.append("Whether the rest is unharmed is not settled.")
    return " ".join(sentences)


def remarks(audit: Audit) -> str:
    """Say what the answer leaves open, and what to do about stored embeddings."""
    deciding = _deciding_findings(audit)
    sentences = []
    if unsettled := _checks_with("unmeasured", [row for row in deciding if row.applies], audit):
        sentences.append(f"There is no verdict on {joined(unsettled, 'or')}.")
    asked = {finding.check for finding in deciding}
    if skipped := [title_of(name) for name in audit.offered if name not in asked]:
        sentences.append(f"The audit was not asked about {joined(skipped, 'or')}.")
    return " ".join([*sentences, *_nothing_measured(audit), audit.advice])


def strict_failures(audit: Audit, were_chosen: bool) -> list[str]:
    """Return why a strict audit is not passed. Checks that were chosen must have a verdict."""
    applicable = [finding for finding in _deciding_findings(audit) if finding.applies]
    reasons = []
    # The checks go by the names that `--checks` takes, and not by their titles.
    if failed := _checks_with("fail", applicable, audit, call=str):
        reasons.append(f"Failed: {', '.join(failed)}.")
    if were_chosen and (missing := _checks_with("unmeasured", applicable, audit, call=str)):
        reasons.append(f"Asked for, but not measured: {', '.join(missing)}.")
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


def _checks_with(
    status: Status, findings: Sequence[Finding], audit: Audit, call: Callable[[str], str] = title_of
) -> list[str]:
    """List each check with this status, and its concepts in brackets unless it is all."""
    findings = [finding for finding in findings if finding.status == status]
    listed = []
    for name in ALL_CHECKS:
        if of_check := [finding for finding in findings if finding.check == name]:
            concepts = [finding.concept for finding in of_check if finding.concept]
            is_for_some = 0 < len(concepts) < len(audit.concepts)
            listed.append(f"{call(name)} ({quoted_list(concepts)})" if is_for_some else call(name))
    return listed


def _deciding_findings(audit: Audit) -> list[Finding]:
    """Return the finding that gives each check its status, on each concept."""
    by_check = groupby(audit.findings, lambda finding: (finding.concept, finding.check))
    return [deciding_finding(findings) for _, findings in by_check]


def _explanation(finding: Finding) -> str:
    question = f"{finding.question} " if len(ALL_CHECKS[finding.check]) > 1 else ""
    return question + finding.sentence


def _as_check(finding: Finding) -> Check:
    return Check(
        name=finding.check,
        concept=finding.concept,
        before=finding.before,
        after=finding.after,
        interval=finding.interval,
        status=finding.status,
        explanation=_explanation(finding),
        threshold=finding.threshold,
        bound=finding.bound,
        measure=finding.measure,
    )
