"""A data set of pictures grouped by class, and the small data sets that ship with the package."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from diet_core.data.class_names import name_key, normalize_name
from diet_core.data.files import ImageFile, find_files
from diet_core.data.labels import are_ids
from diet_core.utils.errors import DietError
from diet_core.utils.paths import ASSETS
from diet_core.utils.phrasing import short_list

PHOTO_TEMPLATE = "a photo of a {}."
BUILT_IN_TEMPLATE = "a drawing of a {}."
BUILT_IN_CONCEPT = "bird"
BUILT_IN_FOLDER = ASSETS / "collection"
BREEDS = "breeds"
BREEDS_CONCEPT = "pug"
BREEDS_FOLDER = ASSETS / BREEDS
BREEDS_CREDIT = (
    "Resized photos from Oxford-IIIT Pet (Parkhi, Vedaldi, Zisserman and Jawahar, 2012), "
    "under CC BY-SA 4.0."
)
SHIPPED_FOLDERS = (BUILT_IN_FOLDER, BREEDS_FOLDER)

# Values of `Dataset.labelled_by`, worded to fit into a sentence.
BY_FOLDERS = "the folders"
BY_FILE_NAMES = "the files' names"
UNNAMED_ADVICE = (
    "The classes are numbered, and a model needs their names. Put a file such as classes.txt "
    "beside the pictures, or give it with --class-names FILE."
)


@dataclass(frozen=True)
class Dataset:
    """Image files by class name, with the prompt template that suits them."""

    classes: Mapping[str, Sequence[ImageFile]]
    template: str = PHOTO_TEMPLATE
    sources: tuple[str, ...] = ()  # its paths, unless it is built in or uploaded
    labelled_by: str = BY_FOLDERS
    names_by_label: Mapping[str, str] = field(default_factory=dict)  # {"001.pug": "Pug"}
    notices: tuple[str, ...] = ()

    def name_of(self, label: str) -> str:
        """Return the class name for a label such as "001.pug". Other text is returned as it is."""
        return self.names_by_label.get(name_key(label), label)

    def has_class(self, name: str) -> bool:
        return name_key(self.name_of(name)) in map(name_key, self.classes)

    def images_of(self, name: str) -> Sequence[ImageFile]:
        """Return a class's files, whatever the letter case of its name."""
        if self.has_class(name):
            by_key = {name_key(label): files for label, files in self.classes.items()}
            return by_key[name_key(self.name_of(name))]
        advice = f"The closest names are: {', '.join(self.closest_names(name))}."
        raise DietError(
            f"There is no class “{name}” among these {len(self.classes)}. "
            + (UNNAMED_ADVICE if are_ids(self.classes) else advice)
        )

    def closest_names(self, name: str) -> list[str]:
        return difflib.get_close_matches(name, self.classes, n=5, cutoff=0)

    def describe(self) -> str:
        """Return a summary of the pictures and classes found, for the user to check."""
        pictures = sum(map(len, self.classes.values()))
        summary = (
            f"Read {pictures:,} pictures in {len(self.classes):,} classes from {self.labelled_by}: "
            f"{short_list(list(self.classes))}."
        )
        return " ".join([summary, *self.notices])


def class_folders(folder: Path) -> dict[str, list[ImageFile]]:
    """Return the files of a folder that this package laid out, with a subfolder for each class."""
    classes: dict[str, list[ImageFile]] = {}
    for file in find_files([folder]):
        if len(file.parts) > 1:
            classes.setdefault(normalize_name(file.parts[0]), []).append(file)
    return classes


@cache
def built_in_dataset() -> Dataset:
    """Return the clip art that ships with the package."""
    return Dataset(class_folders(BUILT_IN_FOLDER), BUILT_IN_TEMPLATE)


@cache
def breeds_dataset() -> Dataset:
    """Return the photos of cats and dogs that ship with the package."""
    return Dataset(class_folders(BREEDS_FOLDER), "a photo of a {}, a type of pet.")


@cache
def outside_dataset() -> Dataset:
    """Return clip art of other classes than any run's, on which the audit measures damage."""
    return Dataset(class_folders(ASSETS / "outside"), BUILT_IN_TEMPLATE)
