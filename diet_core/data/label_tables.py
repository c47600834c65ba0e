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
from diet_core.data.layouts import Labels
from diet_core.data.text_files import BLANK, data_lines, decode_text, table_rows
from diet_core.errors import DietError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl")

_LABEL_HEADING = re.compile(r"(label|class|category|breed|species|target)s? ?(name|id)?")
_TITLE_LINES = 6

Rows = list[list[str]]


def picture_index(pictures: Sequence[ImageFile]) -> dict[str, list[ImageFile]]:
    """Return the pictures under all that a table may call them: each end of their path."""
    index = defaultdict(list)
    for file in pictures:
        for start in range(len(file.parts)):
            path = "/".join(file.parts[start:]).casefold()
            for key in {path, path.rpartition(".")[0] or path}:
                index[key].append(file)
    return dict(index)


def labels_from_table(table: ImageFile, index: Mapping[str, list[ImageFile]]) -> Labels:
    """Return the labels in a table, or none if it has no clear columns of files and of labels."""

    def picture(cell: str) -> ImageFile | None:
        path = PurePosixPath(normalize("NFC", cell).replace("\\", "/").casefold())
        beside = PurePosixPath(table.name.casefold()).parent / path
        candidates = (index.get(str(key), []) for key in (beside, path, path.name))
        return next((found[0] for found in candidates if len(found) == 1), None)

    rows = _rows(table)
    if not rows:
        return {}
    columns = [list(map(picture, column)) for column in zip(*rows, strict=True)]
    found = [len(set(column) - {None}) for column in columns]
    file_column = found.index(max(found))
    label_column = _label_column(rows, file_column)
    if label_column is None:
        return {}
    labels = defaultdict(set)
    for file, row in zip(columns[file_column], rows, strict=True):
        if file and row[label_column]:
            labels[file].add(row[label_column])
    # A picture of two classes measures neither.
    return {file: min(own) for file, own in labels.items() if len(own) == 1}


def _label_column(rows: Rows, file_column: int) -> int | None:
    """Return the column that is headed "label" or the like, or the only one whose cells repeat."""
    others = [column for column in range(len(rows[0])) if column != file_column]
    headed = [each for each in others if _LABEL_HEADING.fullmatch(name_key(rows[0][each]))]
    if headed:
        return min(headed, key=lambda column: rows[-1][column].isdigit())
    repeating = [
        each for each in others if 1 < len({row[each] for row in rows[1:]}) < len(rows) - 1
    ]
    return repeating[0] if len(repeating) == 1 else None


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
    delimiters = ",;\t" if re.search("[,;\t]", lines[len(lines) // 2]) else " "
    for start in range(min(_TITLE_LINES, len(lines))):
        if sum(bool(cell.strip()) for cell in table_rows([lines[start]], delimiters)[0]) > 1:
            rows = [[cell.strip() for cell in row] for row in table_rows(lines[start:], delimiters)]
            width = len(rows[0])
            return [(row + [""] * width)[:width] for row in rows]
    return []


def _json_rows(lines: Sequence[str], name: str) -> Rows:
    try:
        records = [dict(json.loads(line)) for line in lines]
    except (TypeError, ValueError, RecursionError) as error:
        raise DietError(f"{name} is damaged: each line should be a JSON object.") from error
    heading = list(records[0])
    rows = [[str(record.get(key, "")) for key in heading] for record in records]
    return [heading, *rows] if heading else []
