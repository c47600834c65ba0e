"""Audits of every format version open whole."""

import json
from dataclasses import asdict, fields
from pathlib import Path

import pytest

from diet_core import DietError
from diet_core.audit.summary import Check, findings_json, read_findings
from diet_core.io.migration import migrate_audit

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("name", ["audit-v1", "audit-v1-recording", "audit-v2"])
def test_no_figure_of_a_finding_is_lost(name):
    file = SAMPLES / f"{name}.json"
    content = json.loads(file.read_bytes())
    stored = content if isinstance(content, list) else content["findings"]
    findings = read_findings(file, "pug")
    for old, new in zip(stored, findings, strict=True):
        assert old.items() <= json.loads(json.dumps(asdict(new))).items()
    about = {finding.key: (finding.check, finding.concept) for finding in findings}
    assert (about["naming"], about["rest"]) == (("naming", "pug"), ("damage", None))


def test_version_1_gets_the_keys_of_version_2():
    old, new = (json.loads((SAMPLES / f"audit-v{n}.json").read_bytes()) for n in (1, 2))
    migrated = migrate_audit(old, "ignored")
    assert migrate_audit(new, "ignored") == new
    assert migrated.keys() == new.keys()
    assert all(migrated[key] == old[key] for key in old.keys() - {"checks", "findings"})
    for before, after in zip(old["checks"], migrated["checks"], strict=True):
        assert before.items() <= after.items()
        assert after.keys() == {field.name for field in fields(Check)}
    assert [check["concept"] for check in migrated["checks"]] == ["pug", None]


def test_a_recording_is_read_back_as_it_was_written(tmp_path):
    findings = read_findings(SAMPLES / "audit-v1-recording.json", "pug")
    assert any(finding.rankings for finding in findings)
    (tmp_path / "audit.json").write_text(findings_json(findings), encoding="utf-8")
    assert read_findings(tmp_path / "audit.json", "ignored") == findings


def test_a_later_version_is_refused():
    with pytest.raises(DietError, match="newer"):
        migrate_audit({"format_version": 3}, "pug")
