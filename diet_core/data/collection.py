"""Labelled pictures: one folder per class."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from diet_core.data.files import PictureFile, find_files
from diet_core.data.names import name_key, tidy_name
from diet_core.errors import DietError
from diet_core.paths import ASSETS

PHOTO_TEMPLATE = "a photo of a {}."
BUILT_IN_TEMPLATE = "a drawing of a {}."
BUILT_IN_CONCEPT = "bird"
BUILT_IN_FOLDER = ASSETS / "collection"


@dataclass(frozen=True)
class Collection:
    classes: Mapping[str, Sequence[PictureFile]]
    template: str = PHOTO_TEMPLATE

    def pictures_of(self, name: str) -> Sequence[PictureFile]:
        by_key = {name_key(label): files for label, files in self.classes.items()}
        if name_key(name) not in by_key:
            nearest = difflib.get_close_matches(name, self.classes, n=5, cutoff=0)
            raise DietError(
                f"There is no class “{name}” among these {len(self.classes)}. "
                f"The closest names are: {', '.join(nearest)}."
            )
        return by_key[name_key(name)]


def group_by_class(files: Sequence[PictureFile]) -> dict[str, list[PictureFile]]:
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
    classes: dict[str, list[PictureFile]] = {}
    for file in nested:
        if len(file.parts) > level + 1:
            folder = file.parts[level]
            label = spellings.setdefault(name_key(folder), tidy_name(folder))
            classes.setdefault(label, []).append(file)
    return classes


# Data sets often keep their class folders inside these.
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


@cache
def built_in_collection() -> Collection:
    return Collection(group_by_class(find_files([BUILT_IN_FOLDER])), BUILT_IN_TEMPLATE)


@cache
def outside_collection() -> Collection:
    """More clip art, of classes that no run is offered, on which the audit measures damage."""
    return Collection(group_by_class(find_files([ASSETS / "outside"])), BUILT_IN_TEMPLATE)
