"""Build a Dataset from files. If their labels can be read in two ways, ask the user to choose."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from diet_core.data import labels, limits
from diet_core.data.archives import ARCHIVE_SUFFIXES
from diet_core.data.class_names import name_key
from diet_core.data.dataset import BY_FILE_NAMES, BY_FOLDERS, UNNAMED_ADVICE, Dataset
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.data.labels import Labels, are_ids
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import short_list

_LAYOUTS = (
    "It needs one folder per class, names such as pug_1.jpg, or a table with the columns "
    "file_name and label."
)
# Annotation formats that are refused: the suffix of their files, and a pattern in their content.
_UNSUPPORTED = {
    "WebDataset": (".cls", rb"\A\s*\d+\s*\Z"),
    "COCO": (".json", rb'"(category_id|supercategory|coco_url)"\s*:|"images"\s*:\s*\[\s*\{'),
    "YOLO": (".txt", rb"\A\d+( [01](\.[\de-]+)?){4}"),
}
_NAMES_FILE = re.compile(
    r".*(class|label|categor|name|synset|words|mapping|data).*\.(txt|csv|tsv|json|ya?ml|xlsx|names)"
)
_UNDECODED = re.compile(r"\\x[89a-f][0-9a-f]")
_MAX_TABLES = 20  # where there are more, they are annotations, one file for each picture


def load_dataset(path: StrPath, class_names: StrPath | None = None) -> Dataset:
    """Open a folder or archive of labelled pictures. `class_names` is a file that names them."""
    files = find_files([path])
    chosen = None if class_names is None else ImageFile(Path(class_names).name, Path(class_names))
    if chosen and not chosen.path.is_file():
        raise DietError(f"The names file {chosen.path} does not exist.")
    if dataset := find_dataset(files, chosen):
        return replace(dataset, sources=(str(Path(path).resolve()),))
    nested = [file.name for file in files if file.name.lower().endswith(ARCHIVE_SUFFIXES)]
    advice = f"{nested[0]} is an archive. Unpack it first." if nested else _LAYOUTS
    raise DietError(f"{path} does not hold pictures of two classes or more. {advice}")


def find_dataset(files: Sequence[ImageFile], chosen: ImageFile | None = None) -> Dataset | None:
    """Return the data set that the files form, or None if they have fewer than two classes.

    `chosen` is the user's own file of class names, or table of labels.
    """
    pictures = labels.without_annotations([file for file in files if file.is_picture])
    others = sorted((file for file in files if not file.is_picture), key=lambda f: len(f.parts))
    label_of, labelled_by = _find_labels(pictures, others, chosen)
    spellings: dict[str, str] = {}
    label_of = {file: spellings.setdefault(name_key(text), text) for file, text in label_of.items()}
    if len(spellings) < 2:
        return None
    names_file = None if chosen and labelled_by == chosen.name else chosen
    names, notices = _find_names(list(spellings.values()), others, names_file)
    if undecoded := next(filter(_UNDECODED.search, names.values()), None):
        raise DietError(
            f"The class “{undecoded}” has a name that is not UTF-8, but in a legacy code page. "
            "Rename it, or unpack the zip on the computer that made it."
        )

    classes: dict[str, list[ImageFile]] = {}
    spellings = {}
    for file in filter(label_of.__contains__, pictures):
        name = names[label_of[file]]
        classes.setdefault(spellings.setdefault(name_key(name), name), []).append(file)
    repeated = Counter(map(name_key, names.values()))
    if merged := [spellings[key] for key, count in repeated.items() if count > 1]:
        notices.append(f"Classes of the same name count as one: {short_list(merged)}.")
    if unlabelled := [file.name for file in pictures if file not in label_of]:
        notices.append(f"Left out, for having no label or several: {short_list(unlabelled, 3)}.")
    by_key = ((name_key(label), name) for label, name in names.items())
    renamed = {key: name for key, name in by_key if key not in spellings}
    return Dataset(classes, labelled_by=labelled_by, names_by_label=renamed, notices=tuple(notices))


def _find_labels(
    pictures: Sequence[ImageFile], others: Sequence[ImageFile], chosen: ImageFile | None
) -> tuple[Labels, str]:
    """Return the pictures' labels, and their source in words."""
    if in_rows := {file: file.label for file in pictures if file.label}:
        return in_rows, "the Parquet files"
    index = labels.picture_index(pictures)
    if chosen and (in_table := labels.from_table(chosen, index)):
        return in_table, chosen.name
    folders = labels.from_folders(pictures)
    tables = [file for file in others if labels.is_label_table(file)][:_MAX_TABLES]
    if not are_ids(labels.names_from_labels(sorted(set(folders.values()))).values()):
        for table in tables:
            _require_agreement(BY_FOLDERS, folders, table.name, _headed_labels(table, index))
        return folders, BY_FOLDERS

    # There are no folders, or only numbered ones, which may be shards and not classes.
    by_table = {table.name: labels.from_table(table, index) for table in tables}
    merged: Labels = {}
    used: list[str] = []
    for name, table_labels in by_table.items():
        _require_agreement(", ".join(used), merged, name, table_labels)
        if table_labels and table_labels.keys().isdisjoint(merged):
            merged |= table_labels
            used.append(name)
    if merged:
        return merged, ", ".join(used)
    _refuse_unsupported(others, ["WebDataset"] if folders else list(_UNSUPPORTED))
    return (folders, BY_FOLDERS) if folders else (labels.from_file_names(pictures), BY_FILE_NAMES)


def _headed_labels(table: ImageFile, index: Mapping[str, list[ImageFile]]) -> Labels:
    """Return the labels under a table's label heading, or none if the table is unclear."""
    try:
        return labels.from_table(table, index, needs_heading=True)
    except DietError:
        return {}


def _require_agreement(source: str, known: Labels, table: str, listed: Labels) -> None:
    """Refuse a table that lists two labels for pictures which `source` puts in one class."""
    first: dict[str, ImageFile] = {}
    for file in filter(known.__contains__, listed):
        peer = first.setdefault(known[file], file)
        if name_key(listed[peer]) != name_key(listed[file]):
            raise DietError(
                f"By {source}, {peer.name} and {file.name} are both “{known[file]}”. By {table}, "
                f"they are “{listed[peer]}” and “{listed[file]}”. Choose a table with "
                "--class-names FILE, or take out the one that is not meant."
            )


def _refuse_unsupported(others: Sequence[ImageFile], formats: Sequence[str]) -> None:
    for name in formats:
        suffix, pattern = _UNSUPPORTED[name]
        for file in [other for other in others if other.name.endswith(suffix)][:_MAX_TABLES]:
            with file.open() as content:
                start = content.read(limits.MEGABYTE)
            if re.search(pattern, start):
                raise DietError(
                    f"{file.name} is in the {name} format, which is not read. {_LAYOUTS} Pictures "
                    "that all show the concept need no such file."
                )


def _find_names(
    class_labels: Sequence[str], others: Sequence[ImageFile], chosen: ImageFile | None
) -> tuple[dict[str, str], list[str]]:
    """Return each label's class name, and what the user should know about them."""
    if chosen:
        return labels.names_from_file(class_labels, chosen), [f"The names are from {chosen.name}."]
    names = labels.names_from_labels(class_labels)
    if not are_ids(names.values()):
        return names, []
    readings: dict[str, dict[str, str]] = {}
    for file in [f for f in others if _NAMES_FILE.fullmatch(f.parts[-1].lower())][:_MAX_TABLES]:
        with suppress(DietError):  # the file is not a list of these classes
            if not are_ids((reading := labels.names_from_file(class_labels, file)).values()):
                readings[file.name] = reading
    if not readings:
        return names, [UNNAMED_ADVICE]
    for label in class_labels:
        by_source = {source: reading[label] for source, reading in readings.items()}
        if len(set(map(name_key, by_source.values()))) > 1:
            choices = " or ".join(f"“{name}” by {source}" for source, name in by_source.items())
            advice = "Keep only one of them, or choose with --class-names FILE."
            raise DietError(f"The class {label} is {choices}. {advice}")
    source = next(iter(readings))
    return readings[source], [f"The names are from {source}."]
