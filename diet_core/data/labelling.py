"""Make a data set of files in any of the usual layouts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from diet_core.data.archives import UNDECODED, is_archive_name, nested_archive_hint
from diet_core.data.class_names import name_key, some_of
from diet_core.data.dataset import FILE_NAMES, FOLDERS, UNNAMED_ADVICE, Dataset
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.data.label_names import are_ids, names_from_file, names_from_labels
from diet_core.data.label_tables import TABLE_SUFFIXES, labels_from_table, picture_index
from diet_core.data.layouts import (
    Labels,
    is_picture,
    labels_from_file_names,
    labels_from_folders,
    without_annotations,
)
from diet_core.errors import DietError

_NAMES_FILE = re.compile(
    r".*(class|label|categor|name|synset|words|mapping|data).*\.(txt|csv|tsv|json|ya?ml|xlsx|names)"
)
_MOST_TABLES = 20  # more are annotations, a file for each picture


def load_dataset(path: StrPath, class_names: StrPath | None = None) -> Dataset:
    """Open a folder or archive of labelled pictures. `class_names` is a file that names them."""
    files = find_files([path])
    names_file = None if class_names is None else _given_file(Path(class_names))
    if dataset := find_dataset(files, names_file):
        return replace(dataset, sources=(str(Path(path).resolve()),))
    hints = (nested_archive_hint(file.name) for file in files if is_archive_name(file.name))
    layouts = (
        "It needs one folder per class, names such as pug_1.jpg, or a table with the columns "
        "file_name and label."
    )
    raise DietError(f"{path} does not hold pictures of two classes or more. {next(hints, layouts)}")


def find_dataset(files: Sequence[ImageFile], names_file: ImageFile | None = None) -> Dataset | None:
    """Return the data set that the files form, if they have labels of two classes or more."""
    pictures = without_annotations(list(filter(is_picture, files)))
    others = [file for file in files if not is_picture(file)]
    labels, labelled_by = _find_labels(pictures, others, names_file)
    if len(set(map(name_key, set(labels.values())))) < 2:
        return None
    spellings: dict[str, str] = {}
    labels = {file: spellings.setdefault(name_key(each), each) for file, each in labels.items()}
    if names_file and labelled_by == names_file.name:
        names_file = None
    names, notices = _find_names(list(spellings.values()), others, names_file)
    _require_decoded(labels, names)

    classes: dict[str, list[ImageFile]] = {}
    spellings = {}
    for file in filter(labels.__contains__, pictures):
        name = names[labels[file]]
        classes.setdefault(spellings.setdefault(name_key(name), name), []).append(file)
    repeated = Counter(map(name_key, names.values()))
    if merged := [spellings[key] for key, count in repeated.items() if count > 1]:
        notices.append(f"Classes of the same name count as one: {some_of(merged)}.")
    if unlabelled := [file.name for file in pictures if file not in labels]:
        notices.append(f"Left out, for want of one label: {some_of(unlabelled, 3)}.")
    renamed = {
        name_key(each): name for each, name in names.items() if name_key(each) not in spellings
    }
    return Dataset(classes, labelled_by=labelled_by, names_by_label=renamed, notices=tuple(notices))


def _given_file(path: Path) -> ImageFile:
    if not path.is_file():
        raise DietError(f"The names file {path} does not exist. Give a file with a name a line.")
    return ImageFile(path.name, path)


def _find_labels(
    pictures: Sequence[ImageFile], others: Sequence[ImageFile], given: ImageFile | None
) -> tuple[Labels, str]:
    """Return the pictures' labels, and where those stood."""
    if labels := labels_from_folders(pictures):
        return labels, FOLDERS
    index = picture_index(pictures)
    tables = [file for file in others if file.name.lower().endswith(TABLE_SUFFIXES)]
    used = []
    for table in [*([given] if given else []), *sorted(tables, key=_depth)[:_MOST_TABLES]]:
        # Of several tables, one that labels a picture again is about something else.
        if (own := labels_from_table(table, index)) and own.keys().isdisjoint(labels):
            labels |= own
            used.append(table.name)
    return (labels, ", ".join(used)) if labels else (labels_from_file_names(pictures), FILE_NAMES)


def _find_names(
    labels: Sequence[str], others: Sequence[ImageFile], given: ImageFile | None
) -> tuple[dict[str, str], list[str]]:
    """Return each label's class name, and what the user should know about them."""
    if given:
        return names_from_file(labels, given), [f"The names are from {given.name}."]
    names = names_from_labels(labels)
    if not are_ids(names.values()):
        return names, []
    problems = []
    candidates = [file for file in others if _NAMES_FILE.fullmatch(file.parts[-1].lower())]
    for file in sorted(candidates, key=_depth)[:_MOST_TABLES]:
        try:
            found = names_from_file(labels, file)
        except DietError as error:
            problems.append(str(error))
            continue
        if not are_ids(found.values()):
            return found, [f"The names are from {file.name}."]
    return names, [*problems[:1], UNNAMED_ADVICE]


def _depth(file: ImageFile) -> int:
    return len(file.parts)


def _require_decoded(labels: Labels, names: Mapping[str, str]) -> None:
    for file, label in labels.items():
        if UNDECODED not in names[label]:
            continue
        if file.archive:
            raise DietError(
                f"{file.archive} names its classes in a legacy code page, and does not say which "
                "encoding that is. Unpack it on the computer that made it and give the folder, or "
                "pack it again with UTF-8 names."
            )
        raise DietError(f"The class of {file.name} has a name that is not UTF-8. Rename it.")
