"""Find a saved run's pictures again by their content, and rebuild its task."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diet_core.data.collection import BUILT_IN_FOLDER
from diet_core.data.files import PictureFile, StrPath, find_files
from diet_core.data.task import ByName, Task
from diet_core.errors import DietError
from diet_core.runs.record import PictureRecord, Scene


def task_of(scene: Scene, places: Sequence[StrPath] = ()) -> Task:
    """`places` hold the pictures, if those are no longer where the run found them."""
    wanted = (*scene.pictures, *scene.training_pictures)
    files = locate(wanted, candidate_files(scene, places))
    if missing := [each.name for each in wanted if each.digest not in files]:
        raise DietError(
            f"{len(missing)} of the run's pictures have moved or changed, such as {missing[0]}. "
            "Say where they are with --pictures."
        )

    def by_name(pictures: Iterable[PictureRecord]) -> ByName:
        groups = defaultdict(list)
        for each in pictures:
            groups[scene.names[each.label]].append(files[each.digest])
        return dict(groups)

    measured = by_name(scene.pictures)
    return Task(
        concepts={name: measured.get(name, ()) for name in scene.names[: scene.concepts]},
        retain=scene.names[scene.concepts :],
        retained_pictures=measured,
        training_pictures=by_name(scene.training_pictures),
        chosen_shots=frozenset(each.digest for each in scene.pictures if each.role == "shot"),
        sources=tuple(str(Path(source).resolve()) for source in _sources(scene, places)),
        start=scene.start,
    )


def candidate_files(scene: Scene, places: Sequence[StrPath] = ()) -> list[PictureFile]:
    return find_files([*_sources(scene, places), BUILT_IN_FOLDER])


def locate(wanted: Sequence[PictureRecord], files: Sequence[PictureFile]) -> dict[str, PictureFile]:
    """The files found, by digest, under the run's names, which decide the order of the shots."""
    names = {each.digest: each.name for each in wanted}
    base_names = {PurePosixPath(name).name for name in names.values()}
    found: dict[str, PictureFile] = {}
    for file in sorted(files, key=lambda file: file.parts[-1] not in base_names):
        if len(found) == len(names):
            break
        with suppress(DietError):
            digest = hashlib.sha256(file.read()).hexdigest()
            if digest in names:
                found[digest] = replace(file, name=names[digest])
    return found


def _sources(scene: Scene, places: Sequence[StrPath]) -> Sequence[StrPath]:
    return places or [source for source in scene.sources if Path(source).exists()]
