"""What to forget and what to keep."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from diet_core.data import limits
from diet_core.data.collection import (
    BUILT_IN_CONCEPT,
    PHOTO_TEMPLATE,
    Collection,
    built_in_collection,
    group_by_class,
)
from diet_core.data.files import PictureFile, StrPath, find_files
from diet_core.data.names import distinct_names, name_key, split_names, tidy_name
from diet_core.errors import DietError
from diet_core.runs.record import Run, Start

Names = str | Iterable[str]
ByName = Mapping[str, Sequence[PictureFile]]


@dataclass(frozen=True)
class Task:
    """One concept or several, with their pictures, and the names to keep.

    Make one with `from_pictures`, `from_folders` or `built_in`. `retain` there is a list of
    names, or one text with names separated by lines, commas or semicolons.
    """

    concepts: ByName = field(repr=False)
    retain: tuple[str, ...]
    # Pictures of kept classes measure damage. They never reach a method.
    retained_pictures: ByName = field(default_factory=dict, repr=False)
    # Others, which are set aside for methods that need them, and are never measured.
    training_pictures: ByName | None = field(default=None, repr=False)
    template: str = PHOTO_TEMPLATE
    chosen_shots: frozenset[str] | None = None  # digests; None leaves the choice to the seed
    sources: tuple[str, ...] = ()  # where `diet repeat` looks for the pictures again
    notices: tuple[str, ...] = ()
    start: Start | None = field(default=None, repr=False)

    @classmethod
    def from_pictures(
        cls, paths: StrPath | Iterable[StrPath], concept: str, retain: Names
    ) -> "Task":
        """Files, folders or zips that all show the concept."""
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        task = make_task({concept: find_files(given)}, retain)
        return replace(task, sources=tuple(str(Path(path).resolve()) for path in given))

    @classmethod
    def from_folders(
        cls, path: StrPath, concept: str | Sequence[str], retain: Names | None = None
    ) -> "Task":
        """A folder or zip with one folder per class. By default every other class is kept."""
        task = task_in_collection(collection_at(path), concept, retain)
        return replace(task, sources=(str(Path(path).resolve()),))

    @classmethod
    def built_in(
        cls, concept: str | Sequence[str] = BUILT_IN_CONCEPT, retain: Names | None = None
    ) -> "Task":
        """A class, or several, of the clip art that ships with the package."""
        return task_in_collection(built_in_collection(), concept, retain)

    def after(self, run: Run) -> "Task":
        """The same task for the model as `run` left it, whose concepts are to stay forgotten."""
        if run.result.edit.projection:
            raise DietError("A run cannot go on from a projection, which changes no weights.")
        scene, own = run.scene, set(map(name_key, self.concepts))
        earlier = [name for name in scene.names[: scene.concepts] if name_key(name) not in own]
        by_key = {name_key(name): files for name, files in self.retained_pictures.items()}
        kept, _ = names_to_keep(earlier, self.retain)
        shots = {picture.digest for picture in scene.pictures if picture.role == "shot"}
        shots |= scene.start.shots if scene.start else set()
        return replace(
            self,
            concepts={**self.concepts, **{n: by_key.get(name_key(n), ()) for n in earlier}},
            retain=_require_some(kept),
            start=Start(tuple(earlier), frozenset(shots), run.settings, run.result.edit),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.concepts, *self.retain)

    @property
    def files(self) -> list[PictureFile]:
        groups = (self.concepts, self.retained_pictures, self.training_pictures or {})
        return [file for group in groups for files in group.values() for file in files]


def collection_at(path: StrPath) -> Collection:
    classes = group_by_class(find_files([path]))
    if not classes:
        raise DietError(f"{path} does not hold one folder per class, for two classes or more.")
    return Collection(classes)


def names_to_keep(concepts: Iterable[str], retain: Names) -> tuple[list[str], list[str]]:
    """The names as understood, and a notice for each concept that had to be left out of them."""
    names = distinct_names(split_names(retain) if isinstance(retain, str) else retain)
    by_key = {name_key(concept): tidy_name(concept) for concept in concepts}
    return [name for name in names if name_key(name) not in by_key], [
        f"“{by_key[key]}” is the concept, so it was left out of the names to keep."
        for key in map(name_key, names)
        if key in by_key
    ]


def make_task(concepts: ByName, retain: Names) -> Task:
    if not concepts or not all(distinct_names([concept]) for concept in concepts):
        raise DietError("The concept has no name. Say what the pictures show.")
    if len(concepts) > limits.CONCEPTS:
        raise DietError(f"That is more than the limit of {limits.CONCEPTS} concepts at once.")
    kept, notices = names_to_keep(concepts, retain)
    for pictures in concepts.values():
        require_few_enough(pictures)
    tidy = {tidy_name(concept): tuple(pictures) for concept, pictures in concepts.items()}
    return Task(tidy, _require_some(kept), notices=tuple(notices))


def require_few_enough(pictures: Sequence[PictureFile]) -> None:
    if len(pictures) > limits.CONCEPT_PICTURES:
        raise DietError(
            f"The concept has {len(pictures):,} pictures, more than the limit of "
            f"{limits.CONCEPT_PICTURES:,}. A few dozen are enough."
        )


def task_in_collection(
    collection: Collection, concept: str | Sequence[str], retain: Names | None = None
) -> Task:
    concepts = distinct_names([concept] if isinstance(concept, str) else concept)
    if retain is None:
        retain, _ = names_to_keep(concepts, collection.classes)
    task = make_task({name: collection.pictures_of(name) for name in concepts}, retain)
    # Every other class, since a concept of an earlier run is measured without being kept.
    spellings = {name_key(name): name for name in task.retain}
    retained = {spellings.get(name_key(n), n): files for n, files in collection.classes.items()}
    return replace(task, retained_pictures=retained, template=collection.template)


def _require_some(kept: list[str]) -> tuple[str, ...]:
    if not kept:
        raise DietError("Give at least one name to keep, other than the concept itself.")
    return tuple(kept)
