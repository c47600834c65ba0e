"""The commands that measure: audit and bench."""

from argparse import Namespace
from itertools import count, groupby

from diet_core.api import load_run
from diet_core.atomic_files import require_file_place, write_files
from diet_core.audit.audit_file import audit_json
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import Audit, audit
from diet_core.audit.summary import LIMITS, heading, objections, summarize
from diet_core.bench.grid import Bench, plan_cells
from diet_core.bench.runner import run_and_report
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.dataset_flags import chosen_dataset, outside_flag, retain_flag
from diet_core.cli.setting_flags import given_settings
from diet_core.data.class_names import concept_index, split_class_names
from diet_core.models.hardware import unused_gpu_hint
from diet_core.reporting.bench_tables import Row, markdown_table
from diet_core.reporting.viewer.audit_view import (
    audit_board,
    change_text,
    interval_text,
    provenance_lines,
    threshold_text,
)
from diet_core.reporting.viewer.report import board_html
from diet_core.service.searching import audit_index

_AUDIT_FAILED = 3  # 1 is an error, and 2 a wrong flag


def audit_command(arguments: Namespace) -> int:
    out = arguments.out
    if out:
        require_file_place(out, force=arguments.force)
    run = load_run(arguments.run)
    concept = concept_index(run.metadata.concepts, arguments.concept)
    pictures = AuditPictures.of_saved_run(run, concept, arguments.pictures, outside_flag(arguments))
    asked = (concept, arguments.wording, arguments.checks)
    if arguments.index:
        audited = with_progress(audit_index(run, arguments.index, pictures, *asked))
    else:
        audited = with_progress(audit(run, pictures, *asked))
    summary = summarize(audited)
    _print_findings(audited)
    print(f"{summary.conclusion}\n{LIMITS}")
    if out:
        as_json = out.suffix.lower() == ".json"
        content = audit_json(audited) if as_json else board_html("audit", audit_board(audited))
        write_files({out: content}, force=arguments.force)
    reasons = objections(audited, were_chosen=bool(arguments.checks))
    if arguments.strict and reasons:
        warn(" ".join(reasons))
        return _AUDIT_FAILED
    if not arguments.index and any(check.status == "unmeasured" for check in summary.checks):
        say("A check that lacks pictures can be given some with --pictures or --outside.")
    if all(check.status == "unmeasured" for check in summary.checks):
        warn("No check could be measured, so this audit shows nothing.")
    return 0


def _print_findings(audited: Audit) -> None:
    for concept, findings in groupby(audited.findings, lambda each: each.concept):
        print(heading(concept))
        for finding in findings:
            line = f"{finding.check:<17} {finding.status:<11}"
            if finding.after is not None:
                line += (
                    f"{finding.measure} {change_text(finding)} "
                    f"(interval: {interval_text(finding)}; to pass: {threshold_text(finding)})"
                )
            print(f"{line.rstrip()}\n  {finding.question} {finding.sentence}")
        print()
    for label, text in provenance_lines(audited.provenance).items():
        print(f"{label}: {text}")


def bench_command(arguments: Namespace) -> None:
    shared = given_settings(arguments)
    cells = plan_cells(
        chosen_dataset(arguments),
        shared,
        concepts=split_class_names(arguments.concepts or ""),
        methods=_listed(arguments.methods),
        variants=arguments.variants,
        seeds=_listed(arguments.seeds),
        retain=retain_flag(arguments),
    )
    if hint := unused_gpu_hint():
        warn(hint)
    numbers = count(1)

    def announce(row: Row) -> None:
        cell = "{concept}, {method}, {variant}, seed {seed}".format(**row)
        say(f"[{next(numbers)}/{len(cells)}] {cell}: {row.get('error', 'done')}")

    bench = Bench(cells, arguments.audit, outside_flag(arguments))
    rows = with_progress(run_and_report(bench, arguments.out, announce))
    print(
        f"\n{markdown_table(rows)}Wrote results.csv, the tables and the charts to {arguments.out}"
    )


def _listed(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()
