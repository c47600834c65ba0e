"""The commands that measure: audit and bench."""

from argparse import Namespace
from itertools import count

from diet_core.api import load_run
from diet_core.atomic_files import write_atomically
from diet_core.audit.runner import audit, concept_index
from diet_core.bench.grid import Bench, plan_cells
from diet_core.bench.runner import run_and_report
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.dataset_flags import chosen_dataset, outside_flag, retain_flag
from diet_core.cli.output_files import require_replaceable
from diet_core.cli.setting_flags import given_settings
from diet_core.data.class_names import split_class_names
from diet_core.data.relocate import candidate_files
from diet_core.models.hardware import unused_gpu_hint
from diet_core.reporting.bench_tables import Row, markdown_table
from diet_core.reporting.viewer.audit_view import LIMITS, audit_board, change_text
from diet_core.reporting.viewer.report import board_html, html_signature

_AUDIT_TITLE = "audit"


def audit_command(arguments: Namespace) -> None:
    if arguments.out:
        require_replaceable(arguments.out, html_signature(_AUDIT_TITLE), "an earlier audit")
    run = load_run(arguments.run)
    work = audit(
        run,
        candidate_files(run.metadata, arguments.pictures),
        concept_index(run, arguments.concept),
        arguments.wording,
        outside_flag(arguments),
    )
    audited = with_progress(work)
    for finding in audited.findings:
        status = finding.status.capitalize()
        print(f"{finding.question} {status}: {finding.measure} {change_text(finding)}")
        print(f"  {finding.sentence}")
    print(LIMITS)
    if arguments.out:
        write_atomically(arguments.out, board_html(_AUDIT_TITLE, audit_board(audited)))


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
