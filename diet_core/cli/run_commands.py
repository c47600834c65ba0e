"""The commands that make a run or use one: unlearn, repeat, audit, embed and export."""

from argparse import Namespace
from collections.abc import Callable
from itertools import groupby

from diet_core.api import embed, embed_text, export_merged, load_run, save_run
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import Audit, audit
from diet_core.audit.summary import (
    LIMITS,
    audit_json,
    heading,
    status_word,
    strict_failures,
    summarize,
)
from diet_core.audit.verdict import judge
from diet_core.cli.arguments import chosen_task, given_settings, outside_flag
from diet_core.cli.console import say, warn, with_progress
from diet_core.data.class_names import concept_index
from diet_core.data.relocate import rebuild_task
from diet_core.data.task import Task
from diet_core.data.text_files import read_queries
from diet_core.figures import audit_view
from diet_core.figures.latent_map import with_latent_map
from diet_core.figures.report import board_html
from diet_core.io.migration import current_fingerprint, remark_on_run
from diet_core.models.hardware import portable_precision, unused_gpu_hint
from diet_core.models.loading import load_backbone
from diet_core.records.epoch_log import ACCURACY_LABELS
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils import atomic_files
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import percent, pluralize, short_list
from diet_core.utils.progress import Work

_AUDIT_FAILED = 3  # 1 is an error, and 2 a wrong flag


def unlearn_command(arguments: Namespace) -> None:
    from_flags = given_settings(arguments)
    settings = Settings(**from_flags)
    settings.require_all_read()
    atomic_files.require_empty_folder(arguments.out)
    earlier = load_run(arguments.after) if arguments.after else None
    task = chosen_task(arguments, settings.method_spec, earlier)
    if earlier:
        inherited = {"model": earlier.settings.model, "depth": earlier.settings.depth}
        settings = Settings(**inherited | from_flags)
    say(_describe_task(task))
    _train_and_save(task, settings, arguments)


def repeat_command(arguments: Namespace) -> None:
    atomic_files.require_empty_folder(arguments.out)
    run = load_run(arguments.run)
    if attachment := next(iter(run.attachments.values()), None):
        raise DietError(f"{arguments.run} was made by `{attachment.command}`. Run that again.")
    first = run.metadata
    settings = first.settings.changed(precision=portable_precision(first.settings.precision))
    task = rebuild_task(first, arguments.pictures)
    if remark := remark_on_run(first):
        warn(f"{remark} This repeats the run's task with the present method.")
    second = _train_and_save(task, settings, arguments).metadata

    then, now = (
        {**saved.environment, "precision": saved.settings.precision} for saved in (first, second)
    )
    backbone = load_backbone(settings.model)
    then["model_fingerprint"] = current_fingerprint(first.model_fingerprint, backbone)
    if differing := [key for key in now if then.get(key) != now[key]]:
        warn(f"The first run had another {', '.join(differing)}, so its figures may differ.")


def audit_command(arguments: Namespace, auditor: Callable[..., Work[Audit]] = audit) -> int:
    """Run `diet audit`. An application may pass an `auditor` that adds evidence of its own."""
    out = arguments.out
    if out:
        atomic_files.require_writable_file(out, force=arguments.force)
    run = load_run(arguments.run)
    concept = concept_index(run.metadata.concepts, arguments.concept)
    pictures = AuditPictures.of_saved_run(run, concept, arguments.pictures, outside_flag(arguments))
    audited = with_progress(auditor(run, pictures, concept, arguments.wording, arguments.checks))
    summary = summarize(audited)
    print(f"{summary.conclusion}\n")
    _print_findings(audited)
    print(LIMITS)
    if out:
        if out.suffix.lower() == ".json":
            content = audit_json(audited)
        else:
            content = board_html("audit", audit_view.audit_board(audited))
        atomic_files.write_files({out: content}, force=arguments.force)
    reasons = strict_failures(audited, were_chosen=bool(arguments.checks))
    if arguments.strict and reasons:
        warn(" ".join(reasons))
        return _AUDIT_FAILED
    if auditor is audit and any(row.applies and row.after is None for row in summary.findings):
        say("A check that lacks pictures can be given some with --pictures or --outside.")
    if all(check.status == "unmeasured" for check in summary.checks):
        warn("No check could be measured, so this audit shows nothing.")
    return 0


def embed_command(arguments: Namespace) -> None:
    if bool(arguments.paths) == bool(arguments.text):
        arguments.refuse("give either pictures, or --text FILE")
    atomic_files.require_writable_file(arguments.out, force=arguments.force)
    run = load_run(arguments.run)
    if arguments.text:
        embeddings = embed_text(run, read_queries(arguments.text))
    else:
        embeddings = embed(run, arguments.paths)
    atomic_files.write_files(
        {arguments.out: atomic_files.npy_bytes(embeddings)}, force=arguments.force
    )
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export_command(arguments: Namespace) -> None:
    export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


def _describe_task(task: Task) -> str:
    counts = {name: pluralize(len(files), "file") for name, files in task.concepts.items()}
    concepts = [f"“{name}” ({count})" for name, count in counts.items()]
    kept = f"{pluralize(len(task.retain), 'name')}: {short_list(task.retain)}"
    return f"Forgetting {short_list(concepts)}, and keeping {kept if task.retain else 'the rest'}."


def _train_and_save(task: Task, settings: Settings, arguments: Namespace) -> Run:
    if hint := unused_gpu_hint():
        warn(hint)
    run = with_progress(train(task, settings))
    save_run(with_latent_map(run) if arguments.map else run, arguments.out)
    _print_verdict(run)
    print(f"Saved. Open {arguments.out / 'report.html'}")
    return run


def _print_verdict(run: Run) -> None:
    verdict = judge(run)
    print(f"{verdict.headline}.")
    for name, label in ACCURACY_LABELS.items():
        before = getattr(run.before, name)
        if before is not None:
            print(f"  {label:<18}{percent(before):>5} -> {percent(getattr(run.after, name))}")
    for note in verdict.notes:
        print(note)
    for warning in verdict.warnings:
        warn(warning)


def _print_findings(audited: Audit) -> None:
    for concept, findings in groupby(audited.findings, lambda finding: finding.concept):
        print(heading(concept))
        for finding in findings:
            line = f"{finding.check:<17} {status_word(finding):<11}"
            if finding.after is not None:
                change = audit_view.change_text(finding)
                interval = audit_view.interval_text(finding)
                threshold = audit_view.threshold_text(finding)
                line += f"{finding.measure} {change} (interval: {interval}; to pass: {threshold})"
            print(f"{line.rstrip()}\n  {finding.question} {finding.sentence}")
        print()
    for label, text in audit_view.provenance_lines(audited).items():
        print(f"{label}: {text}")
