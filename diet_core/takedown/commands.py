"""The commands of a takedown: build, scan, patch, and audit with --index."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from diet_core.cli.console import warn, with_progress
from diet_core.cli.parser import Commands, Parser, add_force_flag, add_saved_run_flag
from diet_core.utils.atomic_files import require_empty_folder, require_writable_file
from diet_core.utils.phrasing import pluralize, quoted_list

_INDEX_HELP = "stored picture embeddings: a .npy file, a Parquet file, or a folder of either"


def add_commands(commands: Commands) -> None:
    """Add build, scan and patch, and give audit its --index."""
    summary = "Make a model forget all the concepts that a policy file lists, and save the run."
    parser = commands.add("build", summary, build_command)
    parser.add("policy", "POLICY.toml", "the policy file (see docs/takedowns.md)", type=Path)
    parser.add("--out", "RUN", "a new folder for the edit and its report", type=Path, required=True)

    summary = "Find the pictures of a run's concepts in an index of stored embeddings."
    parser = commands.add("scan", summary, scan_command)
    _add_index_flags(parser, "HITS.csv", "the table to write: the matching rows, and near misses")

    summary = "Update an index of stored embeddings to match a run's edit, without the pictures."
    parser = commands.add("patch", summary, patch_command)
    _add_index_flags(parser, "PATH", "the new index: a file of the same format, or a new folder")
    parser.add_switch("--changed-only", "write only the changed rows and their numbers, as Parquet")

    parser = commands["audit"]
    parser.add("--index", "PATH", f"audit text searches in these {_INDEX_HELP}", type=Path)
    parser.set_defaults(handler=audit_command)


def _add_index_flags(parser: Parser, out_metavar: str, out_help: str) -> None:
    add_saved_run_flag(parser)
    parser.add("--index", "PATH", _INDEX_HELP, type=Path, required=True)
    parser.add("--out", out_metavar, out_help, type=Path, required=True)
    add_force_flag(parser)


def build_command(arguments: Namespace) -> None:
    from diet_core.api import save_run
    from diet_core.io.edit_files import edit_hash
    from diet_core.takedown.building import build_policy
    from diet_core.takedown.policy import policy_of
    from diet_core.takedown.scanner import stored_scanner

    require_empty_folder(arguments.out)
    run = with_progress(build_policy(arguments.policy))
    save_run(run, arguments.out)
    policy, scanner = policy_of(run), stored_scanner(run)
    assert policy and scanner
    for label, takedown in enumerate(policy.takedowns):
        line, fitted, held_out = f"{takedown.name}: Mute", takedown.fitted, takedown.held_out
        if pictures := len(run.metadata.rows("shot", label)):
            line += f", and Guarded on {pluralize(pictures, 'picture')}"
        if fitted or held_out:
            line += f". Of must_fail, {len(fitted)} fitted and {len(held_out)} held out"
        print(f"{line}.")
    for notice in run.metadata.notices:
        warn(notice)
    _warn_of_unknown_names(scanner.is_unknown, run.metadata.concepts)
    file, digest = edit_hash(run.result.edit)
    print(f"Saved. The edit is {arguments.out / file}, with the SHA-256\n{digest}")


def scan_command(arguments: Namespace) -> None:
    # Scan and patch avoid diet_core.api, which imports the audit and the training too.
    from diet_core.io.run_folder import read_run
    from diet_core.takedown.index import open_index
    from diet_core.takedown.scanner import scanner_of
    from diet_core.takedown.scanning import write_scan

    require_writable_file(arguments.out, force=arguments.force)
    run, index = read_run(arguments.run), open_index(arguments.index)
    scanner, concepts = with_progress(scanner_of(run)), run.metadata.concepts
    scan = with_progress(write_scan(scanner, concepts, index, arguments.out, force=arguments.force))
    for label, (name, count) in enumerate(scan.counts.items()):
        by_name = "" if run.concept_embeddings(label) else ", by its name alone"
        print(f"{name}: {count:,} of {pluralize(index.rows, 'row')}{by_name}.")
    _warn_of_unknown_names(scanner.is_unknown, concepts)
    if len(scan.unusable_rows):
        warn(f"{_unusable(len(scan.unusable_rows))} The first is row {scan.unusable_rows[0]}.")
    print(f"Wrote {arguments.out}. It lists the hits, which score 0 or more, and then near misses.")


def patch_command(arguments: Namespace) -> None:
    from diet_core.io.run_folder import read_run
    from diet_core.takedown.index import open_index
    from diet_core.takedown.patching import Patcher
    from diet_core.takedown.rows import steering_vectors_of
    from diet_core.takedown.scanner import scanner_of

    run, index = read_run(arguments.run), open_index(arguments.index)
    steering = steering_vectors_of(run)
    patcher = Patcher(with_progress(scanner_of(run)), steering, index)
    counts = with_progress(
        patcher.write(arguments.out, changed_only=arguments.changed_only, force=arguments.force)
    )
    concepts = run.metadata.concepts
    if left := [name for label, name in enumerate(concepts) if label not in steering.concepts]:
        print(f"The edit moves no picture of {quoted_list(left)}, so those rows stay as they are.")
    _warn_of_unknown_names(patcher.scanner.is_unknown, concepts)
    if counts.unusable:
        warn(_unusable(counts.unusable))
    total = pluralize(counts.rows, "row")
    print(f"Changed {counts.changed:,} of {total}, and wrote {arguments.out}")


def audit_command(arguments: Namespace) -> int:
    from diet_core.cli import run_commands
    from diet_core.takedown.searching import audit_index

    if not arguments.index:
        return run_commands.audit_command(arguments)
    return run_commands.audit_command(arguments, partial(audit_index, path=arguments.index))


def _warn_of_unknown_names(is_unknown: Iterable[bool], concepts: Sequence[str]) -> None:
    if unknown := list(compress(concepts, is_unknown)):
        warn(
            f"The model does not know the pictures of {quoted_list(unknown)} by name, so the scan "
            "flags more look-alikes. If it knows another name, add that to the policy's `also`."
        )


def _unusable(count: int) -> str:
    return f"Skipped {pluralize(count, 'row')} whose embedding is missing, zero, NaN or infinite."
