"""The commands of a takedown: build, scan, patch, and audit with --index."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from diet_core.cli.console import warn, with_progress
from diet_core.cli.parser import Commands, Parser, add_force_flag
from diet_core.utils.atomic_files import require_empty_folder, require_file_place
from diet_core.utils.phrasing import pluralize, quoted_list

_INDEX = "stored embeddings: a .npy file, a Parquet file, or a folder of either"


def add_commands(commands: Commands) -> None:
    """Add build, scan and patch, and give audit its --index."""
    parser = commands.add("build", "Make one edit from a policy of takedowns.", build_command)
    parser.add("policy", "POLICY.toml", "the concepts, and what has to go on working", type=Path)
    parser.add("--out", "RUN", "a new folder", type=Path, required=True)

    parser = commands.add(
        "scan", "List the rows of a stored index that show a run's concepts.", scan_command
    )
    _add_index_flags(parser)
    parser.add("--out", "HITS.csv", "row, concept, score and is_hit", type=Path, required=True)

    parser = commands.add(
        "patch",
        "Write an index again, with its concepts' rows as the edited model would embed them.",
        patch_command,
    )
    _add_index_flags(parser)
    parser.add("--out", "FILE", "like the index, or a new folder for one", type=Path, required=True)
    parser.add_argument(
        "--changed-only",
        action="store_true",
        help="write only those rows and their ids, as Parquet",
    )

    parser = commands["audit"]
    parser.add("--index", "FILE", f"audit the policy's queries on {_INDEX}", type=Path)
    parser.set_defaults(handler=audit_command)


def _add_index_flags(parser: Parser) -> None:
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("--index", "FILE", _INDEX, type=Path, required=True)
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
    for label, each in enumerate(policy.takedowns):
        line = f"{each.name}: Mute"
        if pictures := len(run.metadata.rows("shot", label)):
            line += f", and Guarded on {pluralize(pictures, 'picture')}"
        if each.fitted or each.held_out:
            line += f". Of must_fail, {len(each.fitted)} fitted and {len(each.held_out)} held out"
        print(f"{line}.")
    for notice in run.metadata.notices:
        warn(notice)
    _warn_of_unknown_names(scanner.is_unknown, run.metadata.concepts)
    file, digest = edit_hash(run.result.edit)
    print(f"Saved. The edit is {arguments.out / file}, with the SHA-256\n{digest}")


def scan_command(arguments: Namespace) -> None:
    from diet_core.api import load_run
    from diet_core.takedown.index import open_index
    from diet_core.takedown.scanner import scanner_of
    from diet_core.takedown.scanning import write_scan

    require_file_place(arguments.out, force=arguments.force)
    run, index = load_run(arguments.run), open_index(arguments.index)
    scanner, concepts = with_progress(scanner_of(run)), run.metadata.concepts
    scan = with_progress(write_scan(scanner, concepts, index, arguments.out, force=arguments.force))
    for label, (name, count) in enumerate(scan.counts.items()):
        by_name = "" if run.concept_embeddings(label) else ", by its name alone"
        print(f"{name}: {count:,} of {pluralize(index.rows, 'row')}{by_name}.")
    _warn_of_unknown_names(scanner.is_unknown, concepts)
    if len(scan.unusable_rows):
        warn(f"{_unusable(len(scan.unusable_rows))} The first is row {scan.unusable_rows[0]}.")
    print(
        f"Wrote {arguments.out}. A row is a hit from the score 0 up, and the nearest misses follow."
    )


def patch_command(arguments: Namespace) -> None:
    from diet_core.api import load_run
    from diet_core.takedown.index import open_index
    from diet_core.takedown.patching import Patcher
    from diet_core.takedown.rows import steering_vectors_of
    from diet_core.takedown.scanner import scanner_of

    run, index = load_run(arguments.run), open_index(arguments.index)
    steering = steering_vectors_of(run)
    patcher = Patcher(with_progress(scanner_of(run)), steering, index)
    counts = with_progress(
        patcher.write(arguments.out, changed_only=arguments.changed_only, force=arguments.force)
    )
    if left := [
        n for label, n in enumerate(run.metadata.concepts) if label not in steering.concepts
    ]:
        print(f"The edit moves no picture of {quoted_list(left)}, so those rows stay as they are.")
    _warn_of_unknown_names(patcher.scanner.is_unknown, run.metadata.concepts)
    if counts.unusable:
        warn(_unusable(counts.unusable))
    print(
        f"Changed {counts.changed:,} of {pluralize(counts.rows, 'row')}, and wrote {arguments.out}"
    )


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
            "flags more look-alikes. If it knows another name, add that to also in the policy."
        )


def _unusable(count: int) -> str:

    return (
        f"Passed over {pluralize(count, 'row')} whose embedding is missing, zero, NaN or infinite."
    )
