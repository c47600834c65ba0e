"""Find a saved run's images again by their content, and rebuild its task."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diet_core.data.dataset import BY_FOLDERS, SHIPPED_FOLDERS, breeds_dataset, built_in_dataset
from diet_core.data.files import ImageFile
from diet_core.data.images import Picture, absolute_paths, picture_files
from diet_core.data.labelling import find_dataset
from diet_core.data.task import FilesByClass, Task
from diet_core.records.metadata import ImageRecord, RunMetadata
from diet_core.utils.errors import DietError


def rebuild_task(metadata: RunMetadata, places: Sequence[Picture] = ()) -> Task:
    """Return the run's task with exactly its images. If those have moved, `places` says where."""
    records = (*metadata.images, *metadata.training_images)
    files = locate_images(records, candidate_files(metadata, places))
    if missing := [image.name for image in records if image.digest not in files]:
        raise DietError(
            f"{len(missing)} of the run's pictures have moved or changed, such as {missing[0]}. "
            "Say where they are with --pictures."
        )

    def by_class(images: Iterable[ImageRecord]) -> FilesByClass:
        groups = defaultdict(list)
        for image in images:
            groups[metadata.class_names[image.label]].append(files[image.digest])
        return dict(groups)

    evaluated = by_class(metadata.images)
    return Task(
        concepts={name: evaluated.get(name, ()) for name in metadata.concepts},
        retain=metadata.retain,
        retained_images=evaluated,
        training_images=by_class(metadata.training_images),
        chosen_shots=frozenset(image.digest for image in metadata.images if image.role == "shot"),
        sources=absolute_paths(_sources(metadata, places)),
        start=metadata.start,
        queries=metadata.queries,
    )


def candidate_files(metadata: RunMetadata, places: Sequence[Picture] = ()) -> list[ImageFile]:
    """Return the files among which the run's images should be."""
    return picture_files([*_sources(metadata, places), *SHIPPED_FOLDERS])


def find_collection(
    metadata: RunMetadata, concept: int, places: Sequence[Picture] = ()
) -> FilesByClass:
    """Return all classes of the collection that a concept's images came from, if there is one.

    For a run that has no images of the concept, `places` may also hold just those.
    """
    name = metadata.class_names[concept]
    records = [image for image in metadata.images if image.label == concept]
    if not (sources := _sources(metadata, places)):
        for shipped in (breeds_dataset(), built_in_dataset()):
            if shipped.has_class(name) and locate_images(records[:1], shipped.images_of(name)):
                return shipped.classes
        return {}
    files = picture_files(sources)
    dataset = None
    with suppress(DietError):  # the run may have needed a names file to read it
        dataset = find_dataset(files)
    if dataset and dataset.has_class(name):
        return dataset.classes
    if records or not places:
        return {}
    is_labelled = dataset and dataset.labelled_by == BY_FOLDERS
    return {name: dataset.images_of(name) if dataset and is_labelled else files}


def locate_images(
    images: Sequence[ImageRecord], files: Sequence[ImageFile]
) -> dict[str, ImageFile]:
    """Return the images' files by digest. Each gets its recorded name, which orders the shots."""
    names = {image.digest: image.name for image in images}
    base_names = {PurePosixPath(name).name for name in names.values()}
    located: dict[str, ImageFile] = {}
    for file in sorted(files, key=lambda file: file.parts[-1] not in base_names):
        if len(located) == len(names):
            break
        with suppress(DietError):
            digest = hashlib.sha256(file.read()).hexdigest()
            if digest in names:
                located[digest] = replace(file, name=names[digest])
    return located


def _sources(metadata: RunMetadata, places: Sequence[Picture]) -> Sequence[Picture]:
    return places or [source for source in metadata.sources if Path(source).exists()]
