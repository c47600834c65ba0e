"""Where an audit finds its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

from diet_core.data.dataset import Dataset
from diet_core.data.files import ImageFile
from diet_core.data.pictures import Picture, absolute_paths
from diet_core.data.relocate import candidate_files, find_collection
from diet_core.data.task import FilesByClass, Task
from diet_core.errors import DietError
from diet_core.phrasing import quoted_list
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run


@dataclass(frozen=True)
class AuditPictures:
    """The files that an audit may read."""

    files: Sequence[ImageFile] = ()  # among them the run's own, which relearning needs
    classes: FilesByClass | None = None  # the run's whole collection
    outside: Dataset | None = None  # by default, the clip art that ships for this
    sources: tuple[str, ...] = ()  # where the user said that they are

    @classmethod
    def of_task(cls, task: Task, outside: Dataset | None = None) -> "AuditPictures":
        return cls(task.files, task.retained_images, outside)

    @classmethod
    def of_saved_run(
        cls, run: Run, concept: int | None, places: Sequence[Picture], outside: Dataset | None
    ) -> "AuditPictures":
        """Look in `places`, or else where the run found its images."""
        sources = (*absolute_paths(places), *(outside.sources if outside else ()))
        classes = collection_of(run.metadata, concept, places)
        return cls(candidate_files(run.metadata, places), classes, outside, sources)


def collection_of(
    metadata: RunMetadata, concept: int | None, places: Sequence[Picture] = ()
) -> FilesByClass:
    """Return the collection that has this concept, or with None, that has any of the run's."""
    if concept is not None or metadata.num_concepts == 1:
        return find_collection(metadata, concept or 0, places)
    refusals = []
    are_loose = False
    for label in range(metadata.num_concepts):
        try:
            classes = find_collection(metadata, label, places)
        except DietError as refusal:  # the collection may have another of the concepts
            refusals.append(refusal)
            continue
        if len(classes) > 1:
            return classes
        are_loose |= bool(classes)
    if any(image.role != "retained" for image in metadata.images):
        return {}  # these are the run's own pictures, which have moved
    if are_loose:
        raise DietError(
            f"Which of {quoted_list(metadata.concepts)} do these pictures show? Say so with "
            "--concept, or put them into a folder for each concept."
        )
    if refusals:
        raise refusals[0]
    return {}
