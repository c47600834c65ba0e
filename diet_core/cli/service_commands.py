"""The commands of a takedown: build, scan and patch."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import compress

from diet_core.api import load_run, save_run
from diet_core.atomic_files import require_empty_folder, require_file_place
from diet_core.cli.console import warn, with_progress
from diet_core.io.edit_files import edit_hash
from diet_core.phrasing import pluralize, quoted_list
from diet_core.records.scanner import Scanner
from diet_core.service.building import build_policy
from diet_core.service.calibration import scanner_of
from diet_core.service.index import open_index
from diet_core.service.patching import Patcher
from diet_core.service.rows import pushes_of
from diet_core.service.scanning import write_scan


def build_command(arguments: Namespace) -> None:
    require_empty_folder(arguments.out)
    run = with_progress(build_policy(arguments.policy))
    save_run(run, arguments.out)
    assert run.policy
    for label, each in enumerate(run.policy.takedowns):
        line = f"{each.name}: Mute"
        if pictures := len(run.metadata.rows("shot", label)):
            line += f", and Guarded on {pluralize(pictures, 'picture')}"
        if each.fitted or each.held_out:
            line += f". Of must_fail, {len(each.fitted)} fitted and {len(each.held_out)} held out"
        print(f"{line}.")
    for notice in run.metadata.notices:
        warn(notice)
    assert run.scanner
    _warn_of_unknown_names(run.scanner, run.metadata.concepts)
    file, digest = edit_hash(run.result.edit)
    print(f"Saved. The edit is {arguments.out / file}, with the SHA-256\n{digest}")


def scan_command(arguments: Namespace) -> None:
    require_file_place(arguments.out, force=arguments.force)
    run, index = load_run(arguments.run), open_index(arguments.index)
    scanner, concepts = with_progress(scanner_of(run)), run.metadata.concepts
    scan = with_progress(write_scan(scanner, concepts, index, arguments.out, force=arguments.force))
    for label, (name, count) in enumerate(scan.counts.items()):
        by_name = "" if label in run.metadata.labels else ", by its name alone"
        print(f"{name}: {count:,} of {pluralize(index.rows, 'row')}{by_name}.")
    _warn_of_unknown_names(scanner, concepts)
    if len(scan.unusable_rows):
        warn(f"{_unusable(len(scan.unusable_rows))} The first is row {scan.unusable_rows[0]}.")
    print(
        f"Wrote {arguments.out}. A row is a hit from the score 0 up, and the nearest misses follow."
    )


def patch_command(arguments: Namespace) -> None:
    run, index = load_run(arguments.run), open_index(arguments.index)
    pushes = pushes_of(run)
    patcher = Patcher(with_progress(scanner_of(run)), pushes, index)
    counts = with_progress(
        patcher.write(arguments.out, changed_only=arguments.changed_only, force=arguments.force)
    )
    if left := [n for label, n in enumerate(run.metadata.concepts) if label not in pushes.concepts]:
        print(f"The edit moves no picture of {quoted_list(left)}. Only its text tower hides them.")
    _warn_of_unknown_names(patcher.scanner, run.metadata.concepts)
    if counts.unusable:
        warn(_unusable(counts.unusable))
    print(
        f"Changed {counts.changed:,} of {pluralize(counts.rows, 'row')}, and wrote {arguments.out}"
    )


def _warn_of_unknown_names(scanner: Scanner, concepts: Sequence[str]) -> None:
    if unknown := list(compress(concepts, scanner.is_unknown)):
        warn(
            f"The model does not know the pictures of {quoted_list(unknown)} by name, so the scan "
            "flags more look-alikes. If it knows another name, add that to also in the policy."
        )


def _unusable(count: int) -> str:
    return (
        f"Passed over {pluralize(count, 'row')} whose embedding is missing, zero, NaN or infinite."
    )
