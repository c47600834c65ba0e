"""Find each picture's label, and each label's class name.

A label is what a data set calls a class, such as 001.Pug, n02110958 or 17. It comes from a
picture's folder, from its file name, or from a table. A class name is what the model reads: "Pug".
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from unicodedata import normalize

from diet_core.data import limits, text_files
from diet_core.data.class_names import ID, as_class_name, name_key
from diet_core.data.class_names_file import read_entries
from diet_core.data.files import ImageFile
from diet_core.data.text_files import BLANK, DELIMITERS, TITLE_LINES, TableRows, table_rows
from diet_core.utils.errors import DietError

Labels = dict[ImageFile, str]

_SYNSET = re.compile(r"n\d{8}")
_PREFIXED = re.compile(r"(n\d{8}|\d+)([ _.)-]+)(?!\d)(.+)")
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]{2,}([A-Z][a-z]+)+")  # but not iPhone or McLaren
_MIN_NUMBERED_LABELS = 3  # among fewer, "1 cent" and "2 euros" are taken as names
_PICTURE_FOLDER = re.compile(r"images?|imgs?|jpegimages|jpg")
_ANNOTATION_FOLDER = re.compile(
    r"annotations?|meta(data)?|labels?|masks?|seg(mim|mentation.*)|lists?"
)
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing|val)?|val(id(ation)?)?|test(ing)?|dev|eval|pred|unlabell?ed"
    r"|(part|shard|batch|chunk|fold|images)[ -]?\d+|\d{3}(apple|canon|nikon|andro))(?![a-z])"
)
# As photo libraries export them: 2023, 2023-05-14, "Photos from 2023" or "Fotos von 2023".
_DATE_FOLDER = re.compile(r"((ph|f)otos? (\w+ )?)?(19|20)\d\d([ .-]\d\d){0,2}")
_NUMBERED_FILE = re.compile(r"(.*?[^\W\d_])[ _.(-]*\d+\)?")
_GENERIC_FILE_NAME = re.compile(
    r"img|im|image|dsc[a-z]?|pxl|p|photo|pic(ture)?|frame|scan|download|untitled|.*\d{4}.*"
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl")
# A competition's sample submission holds only placeholders.
_NOT_LABELS = re.compile("submission|readme|licen[cs]e", re.IGNORECASE)
_LABEL_HEADING = re.compile(r"(label|class|category|breed|species|target)s? ?(name|id)?")
_UNLABELLED_CELLS = ("", "na", "n/a", "nan", "null", "-1")
_ONE_HOT = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def are_ids(labels: Collection[str]) -> bool:
    """Return whether the labels are numbers or the like, which say nothing to a model."""
    return all(ID.fullmatch(name_key(label)) for label in labels)


def names_from_labels(labels: Sequence[str]) -> dict[str, str]:
    """Return each label's name, as far as the labels alone tell it."""
    if all(map(_SYNSET.fullmatch, labels)):
        return _wordnet_names(labels)
    names = list(map(as_class_name, _without_numbering(labels)))
    if not any(" " in name for name in names):
        names = [
            re.sub("(?<=[a-z])(?=[A-Z])", " ", name) if _CAMEL_CASE.fullmatch(name) else name
            for name in names
        ]
    return dict(zip(labels, names, strict=True))


def names_from_file(labels: Sequence[str], file: ImageFile) -> dict[str, str]:
    """Return each label's name from a file that pairs them, or that lists the names in order."""
    entries = read_entries(file.read(), file.name, labels)
    paired = {_id_key(label): name for label, name in reversed(entries)}
    missing = [label for label in labels if _id_key(label) not in paired]
    if not missing:
        names = [paired[_id_key(label)] for label in labels]
    elif len(missing) < len(labels) and are_ids(labels):
        raise DietError(f"{file.name} has no name for the class {missing[0]}.")
    else:
        names = _listed_names(labels, [name for _, name in entries], file.name)
    return dict(zip(labels, map(as_class_name, _without_numbering(names)), strict=True))


def without_annotations(pictures: Sequence[ImageFile]) -> list[ImageFile]:
    """Leave out the pictures in folders such as masks/ that are siblings of an images/ folder."""
    folders = {file.parts[:end] for file in pictures for end in range(1, len(file.parts))}
    parents = {folder[:-1] for folder in folders if _PICTURE_FOLDER.fullmatch(folder[-1].lower())}
    annotations = tuple(
        "/".join(folder) + "/"
        for folder in folders
        if folder[:-1] in parents and _ANNOTATION_FOLDER.fullmatch(folder[-1].lower())
    )
    return [file for file in pictures if not file.name.startswith(annotations)]


def from_folders(pictures: Sequence[ImageFile]) -> Labels:
    """Label by the first level at which folders differ, skipping train/test splits and dates."""
    below = {file: file.parts[:-1] for file in pictures}
    while below := {file: folders for file, folders in below.items() if folders}:
        firsts = {folders[0] for folders in below.values()}
        dates = {name for name in firsts if _DATE_FOLDER.fullmatch(name_key(name))}
        if any(map(str.isdigit, firsts - dates)):  # then 2023 is a class's number too
            dates = set()
        names = set(map(name_key, firsts - dates))
        if len(names) > 1 and not _are_splits(names):
            if all(map(_is_under_its_initial, below.values())):
                return {file: " ".join(folders[1:]) for file, folders in below.items()}
            return {file: folders[0] for file, folders in below.items() if folders[0] not in dates}
        below = {file: _inside(folders, len(names) > 1) for file, folders in below.items()}
    return {}


def from_file_names(pictures: Sequence[ImageFile]) -> Labels:
    """Label pug_1.jpg as "pug", if all names have that form and none is generic, as IMG_1 is."""
    labels = {}
    for file in pictures:
        numbered = _NUMBERED_FILE.fullmatch(PurePosixPath(file.name).stem)
        if not numbered or _GENERIC_FILE_NAME.fullmatch(name_key(numbered[1])):
            return {}
        labels[file] = numbered[1]
    return {} if _are_splits(set(map(name_key, labels.values()))) else labels


def is_label_table(file: ImageFile) -> bool:
    return file.name.lower().endswith(_TABLE_SUFFIXES) and not _NOT_LABELS.search(file.parts[-1])


def picture_index(pictures: Sequence[ImageFile]) -> dict[str, list[ImageFile]]:
    """Index the pictures by every tail of their path, with and without the suffix."""
    index = defaultdict(list)
    for file in pictures:
        for start in range(len(file.parts)):
            path = "/".join(file.parts[start:]).casefold()
            for key in {path, path.rpartition(".")[0] or path}:
                index[key].append(file)
    return dict(index)


def from_table(
    table: ImageFile, index: Mapping[str, list[ImageFile]], needs_heading: bool = False
) -> Labels:
    """Return the labels in a table, or none if it has no columns of files and of labels."""

    def find_picture(cell: str) -> ImageFile | None:
        path = PurePosixPath(normalize("NFC", cell).replace("\\", "/").casefold())
        beside = PurePosixPath(table.name.casefold()).parent / path
        candidates = (index.get(str(key), []) for key in (beside, path, path.name))
        return next((matches[0] for matches in candidates if len(matches) == 1), None)

    columns = list(zip(*_rows(table), strict=True))
    resolved = [list(map(find_picture, column)) for column in columns]
    files = max(resolved, key=lambda column: len(set(column) - {None}), default=[])
    if not any(files):
        return {}
    del columns[resolved.index(files)]
    labels = defaultdict(set)
    for column in _label_columns(columns, table.name, needs_heading):
        for file, label in zip(files, column, strict=True):
            if file and label.lower() not in _UNLABELLED_CELLS:
                labels[file].add(label)
    if "test" in table.parts[-1].lower() and len(set().union(*labels.values())) == 1:
        return {}  # a test table with only one label holds placeholders
    # A picture with two different labels is left out, since it can test neither class.
    return {file: min(texts) for file, texts in labels.items() if len({*map(name_key, texts)}) == 1}


def _listed_names(labels: Sequence[str], listed: Sequence[str], file_name: str) -> list[str]:
    """Match labels to a list of names: by spelling, else by sorted order, else as indices."""
    spellings = {name_key(name): name for name in listed}
    derived = names_from_labels(labels)
    by_spelling = {label: spellings.get(name_key(name)) for label, name in derived.items()}
    if all(by_spelling.values()):
        return list(filter(None, by_spelling.values()))
    by_place = dict(zip(sorted(labels, key=_natural_order), listed, strict=False))
    agree = (by_spelling[label] in (None, by_place[label]) for label in labels)
    if len(listed) == len(labels) and all(agree):
        return [by_place[label] for label in labels]
    numbers = [int(label) for label in labels if label.isdecimal()]
    if len(numbers) == len(labels) and min(numbers) == 0 and max(numbers) < len(listed):
        return [listed[number] for number in numbers]
    raise DietError(
        f"{file_name} lists {len(listed)} names for {len(labels)} classes. Give one for each, in "
        f"the labels' order, or write each after its label, as in “{labels[0]}, pug”."
    )


def _id_key(label: str) -> str:
    return (label.lstrip("0") or "0") if label.isdecimal() else name_key(label)


def _natural_order(label: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), label.casefold())


def _without_numbering(labels: Sequence[str]) -> Sequence[str]:
    """Strip a number or id that starts every label, unless it seems to be part of the names."""
    prefixed = [match for label in labels if (match := _PREFIXED.fullmatch(label))]
    names = [match[3] for match in prefixed]
    numbers = {match[1] for match in prefixed}
    if len(numbers) < len(labels):
        return labels
    if any(number.startswith("n") for number in numbers):
        return names
    is_marked = any(match[1].startswith("0") or match[2].strip() for match in prefixed)
    counts_up = len(labels) >= _MIN_NUMBERED_LABELS and max(map(int, numbers)) == len(labels)
    are_distinct = len({name_key(name).rstrip("s") for name in names}) == len(labels)
    return names if are_distinct and (is_marked or counts_up) else labels


def _wordnet_names(synsets: Sequence[str]) -> dict[str, str]:
    from timm.data import ImageNetInfo  # slow to import, and seldom needed

    info = ImageNetInfo("imagenet-21k-goog")
    lemmas = dict(zip(info.label_names(), info.label_descriptions(), strict=True))
    return {synset: lemmas.get(synset, synset).split(",")[0] for synset in synsets}


def _are_splits(names: Collection[str]) -> bool:
    """Return whether the names differ only in words such as "train" and "test".

    "Steam train" and "toy train" are classes, since they differ in other words.
    """
    rests = {_SPLIT_WORD.sub("", name).strip(" -0123456789") for name in names}
    words = {match[0] for name in names if (match := _SPLIT_WORD.search(name))}
    return len(rests) == 1 and len(words) > 1 and all(map(_SPLIT_WORD.search, names))


def _inside(folders: tuple[str, ...], is_split: bool) -> tuple[str, ...]:
    """Return the folders below the first, and below a split's own wrapper, as in test/test/."""
    first, *rest = folders
    if not (is_split and rest):
        return tuple(rest)
    holds_trains = folders == ("train", "train")
    is_wrapper = (rest[0] == first and not holds_trains) or _PICTURE_FOLDER.fullmatch(rest[0])
    return tuple(rest[1:] if is_wrapper else rest)


def _is_under_its_initial(folders: Sequence[str]) -> bool:
    """Return whether these are like b/bakery/shop, as in Places and SUN."""
    return len(folders) > 1 and len(folders[0]) == 1 and folders[1].startswith(folders[0])


def _label_columns(
    columns: Sequence[Sequence[str]], name: str, needs_heading: bool
) -> Sequence[Sequence[str]]:
    """Return the column headed like "label", one-hot columns, or the only one that repeats."""
    headed = [column for column in columns if _LABEL_HEADING.fullmatch(name_key(column[0]))]
    named = [column for column in headed if not column[-1].isdigit()] or headed
    chosen = [column for column in named if name_key(column[0]) == "label"] or named
    if not chosen and not needs_heading:
        one_hot = [cells for cells in columns if set(map(str.lower, cells[1:])) <= _ONE_HOT.keys()]
        if len(one_hot) > 1:
            return list(map(_one_hot_labels, one_hot))
        repeating = (column for column in columns if 1 < len(set(column[1:])) < len(column) - 1)
        chosen = [cells for cells in repeating if not _are_splits(set(map(name_key, cells[1:])))]
    if len({len(set(cells)) for cells in (*chosen, zip(*chosen, strict=True))}) > 1:
        raise DietError(
            f"The labels in {name} could be the column {' or '.join(f'“{c[0]}”' for c in chosen)}. "
            "Give the right one the heading “label”."
        )
    return chosen[:1]


def _one_hot_labels(column: Sequence[str]) -> list[str]:
    return [column[0] if _ONE_HOT.get(cell.lower()) else "" for cell in column]


def _rows(table: ImageFile) -> TableRows:
    """Return a table's rows, all of one width, from its heading on."""
    content = table.read()
    if len(content) > limits.LABEL_TABLE_BYTES:
        megabytes = limits.LABEL_TABLE_BYTES // limits.MEGABYTE
        raise DietError(f"{table.name} is larger than the limit of {megabytes} MB for a table.")
    text = text_files.decode_text(content, table.name)
    lines = [line for line in text_files.data_lines(text) if line.strip(BLANK)]
    if not lines:
        return []
    if table.name.lower().endswith(".jsonl"):
        return _json_rows(lines, table.name)
    delimiters = DELIMITERS if set(DELIMITERS) & set(lines[len(lines) // 2]) else " "
    for start, line in enumerate(lines[:TITLE_LINES]):
        if sum(map(bool, table_rows([line], delimiters)[0])) > 1:
            return table_rows(lines[start:], delimiters)
    return []


def _json_rows(lines: Sequence[str], name: str) -> TableRows:
    try:
        records = [dict(json.loads(line)) for line in lines]
    except (TypeError, ValueError, RecursionError) as error:
        raise DietError(f"{name} is damaged: each line should be a JSON object.") from error
    heading = list(records[0])
    cells = ([record.get(key) for key in heading] for record in records)
    return [heading, *(["" if cell is None else str(cell) for cell in row] for row in cells)]
