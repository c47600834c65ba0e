"""Read class names from a file: JSON, YAML, a table or a plain list, told apart by content."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml

from diet_core.data import limits
from diet_core.data.class_names import ID, name_key, normalize_name, split_class_names
from diet_core.data.text_files import BLANK, TITLE_LINES, data_lines, decode_text, table_rows
from diet_core.utils.errors import DietError

ListedName = tuple[str, str]  # a data set's label, such as "17" or "", and its name
Column = tuple[str, ...]

_STRUCTURED = re.compile(r"\A\s*(\{|\[[\s\[{]*\")|^names: *(\[|#|\r?$)", re.MULTILINE)
_UNREAD = {"a TensorFlow label map (.pbtxt)": r"^\s*item\s*:?\s*\{", "XML": r"\A\s*<\??\w.*\n\s*<"}
_HEADING = re.compile(
    r"(class|category|label|display) ?(names?)?|names?|classes|labels|categories|id2label"
)
_AMBIGUOUS_HEADINGS = ("name", "label", "class", "category")  # a class may be called so too
_ADVICE = "Give a file with one name on each line."
_NUMBER = re.compile(r"[-+]?[\d.,]+%?")
_LABELLED_LINE = re.compile(r"\s*([^\s,;:]+?)[.):]?[\s,;]+(.+)")


def read_class_names(path: Path, file_name: str | None = None) -> list[str]:
    """Return the names in a text, CSV, .xlsx, JSON or YAML file."""
    file_name = file_name or path.name
    if not path.is_file():
        raise DietError(f"The names file {path} does not exist. {_ADVICE}")
    if path.stat().st_size > limits.NAMES_FILE_BYTES:
        megabytes = limits.NAMES_FILE_BYTES // limits.MEGABYTE
        raise DietError(f"{file_name} is larger than the limit of {megabytes} MB for names.")
    return [name for _, name in read_entries(path.read_bytes(), file_name)]


def read_entries(content: bytes, file_name: str, labels: Sequence[str] = ()) -> list[ListedName]:
    """Return a file's (label, name) pairs. `labels` helps to recognise lines such as "17 pug"."""
    text = decode_text(content, file_name)
    for file_format, pattern in _UNREAD.items():
        if re.search(pattern, text, re.MULTILINE):
            raise DietError(f"{file_name} is {file_format}, which is not read. {_ADVICE}")
    lines = data_lines(text)
    if file_name.lower().endswith((".json", ".yaml", ".yml")) or _STRUCTURED.search(text):
        entries = _structured(text, file_name)
    elif heading := _heading_line(lines, file_name):
        entries = _headed_table(lines[heading - 1 :], file_name, labels)
    else:
        entries = _labelled_lines(lines, labels) or _bare_table(lines, file_name) or _listed(lines)
    return [(label, tidy) for label, name in entries if (tidy := normalize_name(name))]


def _listed(lines: list[str]) -> list[ListedName]:
    return [("", name) for name in split_class_names("\n".join(lines))]


def _labelled_lines(lines: list[str], labels: Sequence[str]) -> list[ListedName]:
    """Read lines such as "17 pug" or "a, pug", if there is one for every label."""
    matches = filter(None, map(_LABELLED_LINE.fullmatch, lines))
    entries = [(line[1], name) for line in matches for name in split_class_names(line[2])[:1]]
    return entries if labels and set(labels) <= {label for label, _ in entries} else []


def _heading_line(lines: list[str], file_name: str) -> int | None:
    """Return the number of the line with a heading such as "name", below any title."""
    filled = [number for number, line in enumerate(lines, 1) if line.strip(BLANK)]
    for number in filled[:TITLE_LINES]:
        cells = list(map(name_key, table_rows([lines[number - 1]])[0]))
        if not any(map(_HEADING.fullmatch, cells)):
            continue
        if number == filled[-1]:  # "label, bottle" are names, and "id,name" is an empty table
            words = [cell for cell in cells if cell not in ("", "id", "index")]
            return number if len(filled) == 1 and all(map(_HEADING.fullmatch, words)) else None
        # In a plain list "name" is a class, except at the top of a spreadsheet's column.
        is_at_top = number == filled[0] or ("name" in cells[0] and number - 1 not in filled)
        is_class = file_name.lower().endswith(".txt") and cells[0] in _AMBIGUOUS_HEADINGS
        if len(cells) > 1 or (is_at_top and not is_class):
            return number
    return None


def _headed_table(lines: list[str], file_name: str, labels: Sequence[str]) -> list[ListedName]:
    heading, *rows = table_rows(lines)
    if len(heading) == 1 or not rows:
        return _listed(lines[1:])
    columns = list(zip(map(name_key, heading), zip(*rows, strict=True), strict=True))
    label_columns = [cells for _, cells in columns if labels and set(labels) <= set(cells)]
    ids = [cells for _, cells in columns if _holds_ids(cells)]
    # Beside a column headed "name", one headed "label" tends to hold numbers.
    headed = [(title, cells) for title, cells in columns if _HEADING.fullmatch(title)]
    named = [cells for title, cells in headed if "name" in title]
    for group in (named, [cells for _, cells in headed], [cells for _, cells in columns]):
        if texts := [cells for cells in group if any(cells) and cells not in ids]:
            return _one_column(texts, label_columns + ids, file_name)
    return _one_column(named or ids, [], file_name)


def _bare_table(lines: list[str], file_name: str) -> list[ListedName]:
    """Read a spreadsheet without such a heading, or any table with a column of numbers or ids."""
    filled = [line for line in lines if line.strip(BLANK)]
    if len(filled) < 2 or any(sum(map(bool, row)) < 2 for row in table_rows(filled)):
        return []
    columns = [cells for cells in zip(*table_rows(filled), strict=True) if any(cells)]
    if any(_holds_ids(cells[1:]) and not _holds_ids(cells) for cells in columns):
        columns = [cells[1:] for cells in columns]  # the first row is a heading
    ids = list(filter(_holds_ids, columns))
    if not ids and not file_name.lower().endswith((".csv", ".tsv", ".xlsx")):
        return []
    return _one_column([cells for cells in columns if cells not in ids], ids, file_name)


def _one_column(names: list[Column], labels: list[Column], file_name: str) -> list[ListedName]:
    if len(set(names)) > 1:
        starts = " or ".join(f"“{cells[0]}”" for cells in names)
        raise DietError(
            f"{file_name} is a table, and its names could be the column with {starts}. "
            "Head the column of the names, and no other, with “name”, or put one name on each line."
        )
    return list(zip_longest(labels[0] if labels else (), names[0], fillvalue="")) if names else []


def _holds_ids(cells: Column) -> bool:
    return any(cells) and all(_NUMBER.fullmatch(c) or ID.fullmatch(c) for c in cells if c)


def _structured(text: str, file_name: str) -> list[ListedName]:
    """Read a list or a mapping, alone or under a key such as "names"."""
    try:
        data = _parse(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DietError(f"{file_name} is damaged: it is not valid JSON or YAML.") from error
    data = _under_heading(data) or []
    entries: list[Any] = []
    if isinstance(data, list):
        entries = [_entry("", value) for value in data]
    elif isinstance(data, dict) and all(map(ID.fullmatch, data)):
        entries = [_entry(label, value) for label, value in data.items()]
    elif isinstance(data, dict) and all(str(number).isdigit() for number in data.values()):
        entries = [(str(number), name) for name, number in data.items()]
    if data and not (entries and all(isinstance(name, str) for _, name in entries)):
        raise DietError(f"{file_name} holds no list of names. {_ADVICE}")
    return entries


def _parse(text: str) -> Any:
    if re.match(r'\s*[\[{][\s\[{]*"', text):
        with suppress(ValueError):  # YAML also reads a list that ends in a comma
            return json.loads(text)
    return yaml.load(text, yaml.BaseLoader)  # all stays text


def _entry(label: str, value: Any) -> tuple[str, Any]:
    """Read a name, ImageNet's [id, name], or COCO's {"id": …, "name": …}."""
    if isinstance(value, dict):
        return str(value.get("id", label)), _under_heading(value)
    return (label, value[-1]) if value and isinstance(value, list) else (label, value)


def _under_heading(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    # In {"name": 0, "face": 1}, "name" is a class.
    keys = [
        key for key in data if _HEADING.fullmatch(name_key(key)) and not str(data[key]).isdigit()
    ]
    return data[max(keys, key=lambda key: "name" in key.lower())] if keys else data
