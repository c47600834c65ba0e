"""Labels from a table with a row for each picture."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from unicodedata import normalize

from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.data.files import ImageFile
from diet_core.data.layouts import Labels, are_splits
from diet_core.data.text_files import (
    BLANK,
    DELIMITERS,
    TITLE_LINES,
    Rows,
    data_lines,
    decode_text,
    table_rows,
)
from diet_core.errors import DietError

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl")
# A competition's sample submission holds only placeholders.
_NO_TABLE = re.compile("submission|readme|licen[cs]e", re.IGNORECASE)
_LABEL_HEADING = re.compile(r"(label|class|category|breed|species|target)s? ?(name|id)?")
_NO_LABEL = ("", "na", "n/a", "nan", "null", "-1")
_ONE_HOT = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def is_label_table(file: ImageFile) -> bool:
    return file.name.lower().endswith(_SUFFIXES) and not _NO_TABLE.search(file.parts[-1])


def picture_index(pictures: Sequence[ImageFile]) -> dict[str, list[ImageFile]]:
    """Return the pictures under all that a table may call them: each end of their path."""
    index = defaultdict(list)
    for file in pictures:
        for start in range(len(file.parts)):
            path = "/".join(file.parts[start:]).casefold()
            for key in {path, path.rpartition(".")[0] or path}:
                index[key].append(file)
    return dict(index)


def labels_from_table(
    table: ImageFile, index: Mapping[str, list[ImageFile]], needs_heading: bool = False
) -> Labels:
    """Return the labels in a table, or none if it has no columns of files and of labels."""

    def picture(cell: str) -> ImageFile | None:
        path = PurePosixPath(normalize("NFC", cell).replace("\\", "/").casefold())
        beside = PurePosixPath(table.name.casefold()).parent / path
        candidates = (index.get(str(key), []) for key in (beside, path, path.name))
        return next((found[0] for found in candidates if len(found) == 1), None)

    columns = list(zip(*_rows(table), strict=True))
    found = [list(map(picture, column)) for column in columns]
    files = max(found, key=lambda column: len(set(column) - {None}), default=[])
    if not any(files):
        return {}
    del columns[found.index(files)]
    labels = defaultdict(set)
    for column in _label_columns(columns, table.name, needs_heading):
        for file, label in zip(files, column, strict=True):
            if file and label.lower() not in _NO_LABEL:
                labels[file].add(label)
    if "test" in table.parts[-1].lower() and len(set().union(*labels.values())) == 1:
        return {}  # placeholders again
    # A picture of two classes measures neither.
    return {file: min(own) for file, own in labels.items() if len(set(map(name_key, own))) == 1}


def _label_columns(
    columns: Sequence[Sequence[str]], name: str, needs_heading: bool
) -> Sequence[Sequence[str]]:
    """Return the column headed like "label", one-hot columns, or the only one that repeats."""
    headed = [each for each in columns if _LABEL_HEADING.fullmatch(name_key(each[0]))]
    named = [each for each in headed if not each[-1].isdigit()] or headed
    chosen = [each for each in named if name_key(each[0]) == "label"] or named
    if not chosen and not needs_heading:
        flags = [each for each in columns if all(cell.lower() in _ONE_HOT for cell in each[1:])]
        if len(flags) > 1:
            return [
                [each[0] * _ONE_HOT.get(cell.lower(), False) for cell in each] for each in flags
            ]
        repeating = (each for each in columns if 1 < len(set(each[1:])) < len(each) - 1)
        chosen = [each for each in repeating if not are_splits(set(map(name_key, each[1:])))]
    if len({len(set(cells)) for cells in (*chosen, zip(*chosen, strict=True))}) > 1:
        raise DietError(
            f"The labels in {name} could be the column {' or '.join(f'“{c[0]}”' for c in chosen)}. "
            "Head the right one “label”."
        )
    return chosen[:1]


def _rows(table: ImageFile) -> Rows:
    """Return a table's rows, all of one width, from its heading on."""
    content = table.read()
    if len(content) > limits.LABEL_TABLE_BYTES:
        megabytes = limits.LABEL_TABLE_BYTES // limits.MEGABYTE
        raise DietError(f"{table.name} is larger than the limit of {megabytes} MB for a table.")
    lines = [line for line in data_lines(decode_text(content, table.name)) if line.strip(BLANK)]
    if not lines:
        return []
    if table.name.lower().endswith(".jsonl"):
        return _json_rows(lines, table.name)
    delimiters = DELIMITERS if set(DELIMITERS) & set(lines[len(lines) // 2]) else " "
    for start, line in enumerate(lines[:TITLE_LINES]):
        if sum(map(bool, table_rows([line], delimiters)[0])) > 1:
            return table_rows(lines[start:], delimiters)
    return []


def _json_rows(lines: Sequence[str], name: str) -> Rows:
    try:
        records = [dict(json.loads(line)) for line in lines]
    except (TypeError, ValueError, RecursionError) as error:
        raise DietError(f"{name} is damaged: each line should be a JSON object.") from error
    heading = list(records[0])
    cells = ([record.get(key) for key in heading] for record in records)
    return [heading, *(["" if each is None else str(each) for each in row] for row in cells)]
