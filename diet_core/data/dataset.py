"""Labelled images: one folder per class."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from diet_core.config.paths import ASSETS
from diet_core.data.class_names import name_key, normalize_name
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.errors import DietError

PHOTO_TEMPLATE = "a photo of a {}."
BUILT_IN_TEMPLATE = "a drawing of a {}."
BUILT_IN_CONCEPT = "bird"
BUILT_IN_FOLDER = ASSETS / "collection"


@dataclass(frozen=True)
class Dataset:
    """Image files by class name, with the prompt template that suits them."""

    classes: Mapping[str, Sequence[ImageFile]]
    template: str = PHOTO_TEMPLATE
    sources: tuple[str, ...] = ()  # where it lies, unless it is built in or uploaded

    def has_class(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.classes)

    def images_of(self, name: str) -> Sequence[ImageFile]:
        """Return a class's files, whatever the letter case of its name."""
        by_key = {name_key(label): files for label, files in self.classes.items()}
        if name_key(name) not in by_key:
            nearest = difflib.get_close_matches(name, self.classes, n=5, cutoff=0)
            raise DietError(
                f"There is no class “{name}” among these {len(self.classes)}. "
                f"The closest names are: {', '.join(nearest)}."
            )
        return by_key[name_key(name)]


def group_by_class(files: Sequence[ImageFile]) -> dict[str, list[ImageFile]]:
    """Group by the first level of folders that differ. Empty when there are no class folders.

    Folders that wrap everything are passed over, as are loose files beside the class folders.
    """
    level = 0
    while True:
        nested = [file for file in files if len(file.parts) > level + 1]
        if not nested:
            return {}
        if len({name_key(file.parts[level]) for file in nested}) > 1:
            break
        level += 1
    if all(file.parts[level].casefold() in _SPLITS for file in nested):
        level += 1
    spellings: dict[str, str] = {}
    classes: dict[str, list[ImageFile]] = {}
    for file in nested:
        if len(file.parts) > level + 1:
            folder = file.parts[level]
            label = spellings.setdefault(name_key(folder), normalize_name(folder))
            classes.setdefault(label, []).append(file)
    return classes


# Data sets often keep their class folders inside these.
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def load_dataset(path: StrPath) -> Dataset:
    """Open a folder or zip with one folder per class."""
    classes = group_by_class(find_files([path]))
    if not classes:
        raise DietError(f"{path} does not hold one folder per class, for two classes or more.")
    return Dataset(classes, sources=(str(Path(path).resolve()),))


def dataset_or_files(files: Sequence[ImageFile]) -> Dataset | Sequence[ImageFile]:
    """Return a dataset if the files lie in class folders, and else the files as they are."""
    classes = group_by_class(files)
    return Dataset(classes) if classes else files


@cache
def built_in_dataset() -> Dataset:
    """Return the clip art that ships with the package."""
    return Dataset(group_by_class(find_files([BUILT_IN_FOLDER])), BUILT_IN_TEMPLATE)


@cache
def outside_dataset() -> Dataset:
    """Return more clip art, of classes that no run is offered, for the audit's damage check."""
    return Dataset(group_by_class(find_files([ASSETS / "outside"])), BUILT_IN_TEMPLATE)
