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

Names = str | Iterable[str]


@dataclass(frozen=True)
class Task:
    """A concept with its pictures, and the names to keep.

    Make one with `from_pictures`, `from_folders` or `built_in`. `retain` there is a list of
    names, or one text with names separated by lines, commas or semicolons.
    """

    concept: str
    retain: tuple[str, ...]
    pictures: tuple[PictureFile, ...] = field(repr=False)
    # Pictures of kept classes measure damage. They never reach a method.
    retained_pictures: Mapping[str, Sequence[PictureFile]] = field(default_factory=dict, repr=False)
    template: str = PHOTO_TEMPLATE
    chosen_shots: frozenset[str] | None = None  # digests; None leaves the choice to the seed
    sources: tuple[str, ...] = ()  # where `diet repeat` looks for the pictures again
    notices: tuple[str, ...] = ()

    @classmethod
    def from_pictures(
        cls, paths: StrPath | Iterable[StrPath], concept: str, retain: Names
    ) -> "Task":
        """Files, folders or zips that all show the concept."""
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        task = make_task(concept, retain, find_files(given))
        return replace(task, sources=tuple(str(Path(path).resolve()) for path in given))

    @classmethod
    def from_folders(cls, path: StrPath, concept: str, retain: Names | None = None) -> "Task":
        """A folder or zip with one folder per class. By default every other class is kept."""
        classes = group_by_class(find_files([path]))
        if not classes:
            raise DietError(f"{path} does not hold one folder per class, for two classes or more.")
        task = task_in_collection(Collection(classes), concept, retain)
        return replace(task, sources=(str(Path(path).resolve()),))

    @classmethod
    def built_in(cls, concept: str = BUILT_IN_CONCEPT, retain: Names | None = None) -> "Task":
        """One class of the clip art that ships with the package."""
        return task_in_collection(built_in_collection(), concept, retain)


def names_to_keep(concept: str, retain: Names) -> tuple[list[str], list[str]]:
    """The names as understood, and a notice if the concept had to be left out of them."""
    names = distinct_names(split_names(retain) if isinstance(retain, str) else retain)
    kept = [name for name in names if name_key(name) != name_key(concept)]
    notice = f"“{tidy_name(concept)}” is the concept, so it was left out of the names to keep."
    return kept, [notice] if len(kept) < len(names) else []


def make_task(concept: str, retain: Names, pictures: Sequence[PictureFile]) -> Task:
    if not distinct_names([concept]):
        raise DietError("The concept has no name. Say what the pictures show.")
    kept, notices = names_to_keep(concept, retain)
    if not kept:
        raise DietError("Give at least one name to keep, other than the concept itself.")
    if not pictures:
        raise DietError(f"There are no pictures of “{tidy_name(concept)}”. Add at least one.")
    require_few_enough(pictures)
    return Task(tidy_name(concept), tuple(kept), tuple(pictures), notices=tuple(notices))


def require_few_enough(pictures: Sequence[PictureFile]) -> None:
    if len(pictures) > limits.CONCEPT_PICTURES:
        raise DietError(
            f"The concept has {len(pictures):,} pictures, more than the limit of "
            f"{limits.CONCEPT_PICTURES:,}. A few dozen are enough."
        )


def task_in_collection(collection: Collection, concept: str, retain: Names | None = None) -> Task:
    if retain is None:
        retain = [label for label in collection.classes if name_key(label) != name_key(concept)]
    task = make_task(concept, retain, collection.pictures_of(concept))
    by_key = {name_key(label): files for label, files in collection.classes.items()}
    retained = {name: by_key[name_key(name)] for name in task.retain if name_key(name) in by_key}
    return replace(task, retained_pictures=retained, template=collection.template)
