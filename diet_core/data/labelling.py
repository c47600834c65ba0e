"""Make a data set of files. Where they can be read in two ways, the user has to choose."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from diet_core.data import limits
from diet_core.data.archives import ARCHIVE_SUFFIXES
from diet_core.data.class_names import name_key
from diet_core.data.dataset import FILE_NAMES, FOLDERS, UNNAMED_ADVICE, Dataset
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.data.labels import (
    Labels,
    are_ids,
    is_label_table,
    labels_from_file_names,
    labels_from_folders,
    labels_from_table,
    names_from_file,
    names_from_labels,
    picture_index,
    without_annotations,
)
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import short_list

_LAYOUTS = (
    "It needs one folder per class, names such as pug_1.jpg, or a table with the columns "
    "file_name and label."
)
# Formats that are not read: the suffix of their own files, and what those hold.
_UNREAD = {
    "WebDataset": (".cls", rb"\A\s*\d+\s*\Z"),
    "COCO": (".json", rb'"(category_id|supercategory|coco_url)"\s*:|"images"\s*:\s*\[\s*\{'),
    "YOLO": (".txt", rb"\A\d+( [01](\.[\de-]+)?){4}"),
}
_NAMES_FILE = re.compile(
    r".*(class|label|categor|name|synset|words|mapping|data).*\.(txt|csv|tsv|json|ya?ml|xlsx|names)"
)
_UNDECODED = re.compile(r"\\x[89a-f][0-9a-f]")
_MOST_TABLES = 20  # more are annotations, a file for each picture


def load_dataset(path: StrPath, class_names: StrPath | None = None) -> Dataset:
    """Open a folder or archive of labelled pictures. `class_names` is a file that names them."""
    files = find_files([path])
    given = None if class_names is None else ImageFile(Path(class_names).name, Path(class_names))
    if given and not given.path.is_file():
        raise DietError(f"The names file {given.path} does not exist.")
    if dataset := find_dataset(files, given):
        return replace(dataset, sources=(str(Path(path).resolve()),))
    nested = [file.name for file in files if file.name.lower().endswith(ARCHIVE_SUFFIXES)]
    advice = f"{nested[0]} is an archive. Unpack it first." if nested else _LAYOUTS
    raise DietError(f"{path} does not hold pictures of two classes or more. {advice}")


def find_dataset(files: Sequence[ImageFile], given: ImageFile | None = None) -> Dataset | None:
    """Return the data set that the files form, if they have labels of two classes or more."""
    pictures = without_annotations([file for file in files if file.is_picture])
    others = sorted((file for file in files if not file.is_picture), key=lambda f: len(f.parts))
    labels, labelled_by = _find_labels(pictures, others, given)
    spellings: dict[str, str] = {}
    labels = {file: spellings.setdefault(name_key(each), each) for file, each in labels.items()}
    if len(spellings) < 2:
        return None
    names_file = None if given and labelled_by == given.name else given
    names, notices = _find_names(list(spellings.values()), others, names_file)
    if undecoded := next(filter(_UNDECODED.search, names.values()), None):
        raise DietError(
            f"The class “{undecoded}” has a name that is not UTF-8, but in a legacy code page. "
            "Rename it, or unpack the zip on the computer that made it."
        )

    classes: dict[str, list[ImageFile]] = {}
    spellings = {}
    for file in filter(labels.__contains__, pictures):
        name = names[labels[file]]
        classes.setdefault(spellings.setdefault(name_key(name), name), []).append(file)
    repeated = Counter(map(name_key, names.values()))
    if merged := [spellings[key] for key, count in repeated.items() if count > 1]:
        notices.append(f"Classes of the same name count as one: {short_list(merged)}.")
    if unlabelled := [file.name for file in pictures if file not in labels]:
        notices.append(f"Left out, for want of one label: {short_list(unlabelled, 3)}.")
    renamed = {
        name_key(each): name for each, name in names.items() if name_key(each) not in spellings
    }
    return Dataset(classes, labelled_by=labelled_by, names_by_label=renamed, notices=tuple(notices))


def _find_labels(
    pictures: Sequence[ImageFile], others: Sequence[ImageFile], given: ImageFile | None
) -> tuple[Labels, str]:
    """Return the pictures' labels, and where those stood."""
    if in_rows := {file: file.label for file in pictures if file.label}:
        return in_rows, "the Parquet files"
    index = picture_index(pictures)
    if given and (chosen := labels_from_table(given, index)):
        return chosen, given.name
    folders = labels_from_folders(pictures)
    tables = [file for file in others if is_label_table(file)][:_MOST_TABLES]
    if not are_ids(names_from_labels(sorted(set(folders.values()))).values()):
        for table in tables:
            _require_agreement(FOLDERS, folders, table.name, _headed_labels(table, index))
        return folders, FOLDERS

    # There are no folders, or numbered ones, which may be shards.
    by_table = {table.name: labels_from_table(table, index) for table in tables}
    labels: Labels = {}
    used: list[str] = []
    for name, own in by_table.items():
        _require_agreement(", ".join(used), labels, name, own)
        if own and own.keys().isdisjoint(labels):
            labels |= own
            used.append(name)
    if labels:
        return labels, ", ".join(used)
    _refuse_unread_formats(others, ["WebDataset"] if folders else list(_UNREAD))
    return (folders, FOLDERS) if folders else (labels_from_file_names(pictures), FILE_NAMES)


def _headed_labels(table: ImageFile, index: Mapping[str, list[ImageFile]]) -> Labels:
    """Return labels that could rival named folders. An unclear table beside those is no rival."""
    try:
        return labels_from_table(table, index, needs_heading=True)
    except DietError:
        return {}


def _require_agreement(source: str, labels: Labels, table: str, others: Labels) -> None:
    """Refuse a table that parts pictures which another source puts in one class."""
    first: dict[str, ImageFile] = {}
    for file in filter(labels.__contains__, others):
        peer = first.setdefault(labels[file], file)
        if name_key(others[peer]) != name_key(others[file]):
            raise DietError(
                f"By {source}, {peer.name} and {file.name} are both “{labels[file]}”. By {table}, "
                f"they are “{others[peer]}” and “{others[file]}”. Choose a table with "
                "--class-names FILE, or take out the one that is not meant."
            )


def _refuse_unread_formats(others: Sequence[ImageFile], formats: Sequence[str]) -> None:
    for name in formats:
        suffix, mark = _UNREAD[name]
        for file in [each for each in others if each.name.endswith(suffix)][:_MOST_TABLES]:
            with file.open() as content:
                start = content.read(limits.MEGABYTE)
            if re.search(mark, start):
                raise DietError(
                    f"{file.name} is in the {name} format, which is not read. {_LAYOUTS} Pictures "
                    "that all show the concept need no such file."
                )


def _find_names(
    labels: Sequence[str], others: Sequence[ImageFile], given: ImageFile | None
) -> tuple[dict[str, str], list[str]]:
    """Return each label's class name, and what the user should know about them."""
    if given:
        return names_from_file(labels, given), [f"The names are from {given.name}."]
    names = names_from_labels(labels)
    if not are_ids(names.values()):
        return names, []
    readings: dict[str, dict[str, str]] = {}
    for file in [f for f in others if _NAMES_FILE.fullmatch(f.parts[-1].lower())][:_MOST_TABLES]:
        with suppress(DietError):  # it is about something else
            if not are_ids((own := names_from_file(labels, file)).values()):
                readings[file.name] = own
    if not readings:
        return names, [UNNAMED_ADVICE]
    for label in labels:
        if len({name_key(own[label]) for own in readings.values()}) > 1:
            said = " or ".join(f"“{own[label]}” by {name}" for name, own in readings.items())
            advice = "Keep only one of them, or choose with --class-names FILE."
            raise DietError(f"The class {label} is {said}. {advice}")
    source = next(iter(readings))
    return readings[source], [f"The names are from {source}."]
