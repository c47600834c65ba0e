"""Rebuild a run's task from its run.json, finding each picture again by its content."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diet_core.data.collection import BUILT_IN_FOLDER
from diet_core.data.files import PictureFile, StrPath, find_files
from diet_core.data.task import Task, make_task
from diet_core.errors import DietError
from diet_core.runs.settings import Settings
from diet_core.runs.storage import explaining_damage, read_summary


def task_of_saved_run(run: StrPath, places: Sequence[StrPath] = ()) -> tuple[Task, Settings]:
    """`places` hold the pictures, if those are no longer where the run found them."""
    summary = read_summary(run)
    with explaining_damage(run):
        sources = places or [source for source in summary["sources"] if Path(source).exists()]
        entries = summary["pictures"]
        files = _locate(
            {entry["digest"]: entry["name"] for entry in entries},
            find_files([*sources, BUILT_IN_FOLDER]),
        )
        names = [summary["concept"], *summary["retain"]]
        by_name = defaultdict(list)
        for entry in entries:
            by_name[names[entry["label"]]].append(files[entry["digest"]])
        task = replace(
            make_task(names[0], names[1:], by_name.pop(names[0])),
            retained_pictures=dict(by_name),
            chosen_shots=frozenset(each["digest"] for each in entries if each["role"] == "shot"),
            sources=tuple(str(Path(source).resolve()) for source in sources),
        )
        return task, Settings(**summary["settings"])


def _locate(wanted: Mapping[str, str], files: Sequence[PictureFile]) -> dict[str, PictureFile]:
    """From digests and names to files under those names, which decide the order of the shots."""
    base_names = {PurePosixPath(name).name for name in wanted.values()}
    found: dict[str, PictureFile] = {}
    for file in sorted(files, key=lambda file: file.parts[-1] not in base_names):
        with suppress(DietError):
            digest = hashlib.sha256(file.read()).hexdigest()
            if digest in wanted:
                found[digest] = replace(file, name=wanted[digest])
        if len(found) == len(wanted):
            return found
    missing = [name for digest, name in wanted.items() if digest not in found]
    raise DietError(
        f"{len(missing)} of the run's pictures have moved or changed, such as {missing[0]}. "
        "Say where they are with --pictures."
    )
