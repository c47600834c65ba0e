"""Class names from a file, as editors, spreadsheets and data sets save them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from diet_core.data import limits
from diet_core.data.class_names import name_key, normalize_name, split_class_names
from diet_core.data.text_files import (
    BLANK,
    data_lines,
    decode_text,
    has_structured_suffix,
    structured_data,
    table_rows,
)
from diet_core.errors import DietError

_TITLE_LINES = 6
_HEADING = re.compile(
    r"(class|category|label) ?(names?)?|names?|classes|labels|categories|id2label"
)
_ALSO_CLASSES = ("name", "label", "class", "category")
_COUNTER_HEADINGS = ("", "id", "index")
_STRUCTURED = re.compile(r"\A\s*[\[{]|^names: *(\[|#|\r?$)", re.MULTILINE)
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+%?\s*")


def read_class_names(path: Path, file_name: str | None = None) -> list[str]:
    """Return the names in a text, CSV, .xlsx, JSON or YAML file."""
    file_name = file_name or path.name
    if not path.is_file():
        raise DietError(f"The names file {path} does not exist. Give a file with a name a line.")
    if path.stat().st_size > limits.NAMES_FILE_BYTES:
        megabytes = limits.NAMES_FILE_BYTES // limits.MEGABYTE
        raise DietError(f"{file_name} is larger than the limit of {megabytes} MB for names.")
    return class_names_in(decode_text(path.read_bytes(), file_name), file_name)


def class_names_in(text: str, file_name: str) -> list[str]:
    """Return the names in a file's text, in its order."""
    if (data := structured_entries(text, file_name)) is not None:
        return _structured_names(data, file_name)
    lines = data_lines(text)
    filled = [line for line in lines if line.strip(BLANK)]
    if len(filled) == 1 and all(map(_is_heading, table_rows(filled)[0])):
        return []
    names = _named_column(lines, file_name.lower().endswith(".txt"))
    if names is None:
        names = _text_column(filled, file_name) or split_class_names("\n".join(filled))
    return names


def structured_entries(text: str, file_name: str) -> Any:
    """Return JSON or YAML data, or its part under a key such as "names". None for other text."""
    if has_structured_suffix(file_name):
        return _under_heading(structured_data(text, file_name)) or []
    if _STRUCTURED.search(text):
        with suppress(DietError):  # a plain list may start with "[background]"
            return _under_heading(structured_data(text, file_name))
    return None


def entry_name(entry: Any) -> Any:
    """Return the name in an entry, which may be ImageNet's [id, name] or COCO's {"name": …}."""
    return entry[-1] if entry and isinstance(entry, list) else _under_heading(entry)


def _is_heading(cell: str) -> bool:
    return name_key(cell) in _COUNTER_HEADINGS or bool(_HEADING.fullmatch(name_key(cell)))


def _named_column(lines: list[str], is_text_file: bool) -> list[str] | None:
    """Return the column headed "name" or the like, if there is one."""
    filled = [place for place, line in enumerate(lines) if line.strip(BLANK)]
    for place in filled[: min(_TITLE_LINES, len(filled) - 1)]:
        heading, *rows = table_rows(lines[place:])
        cells = list(map(name_key, heading))
        headed = [index for index, cell in enumerate(cells) if _HEADING.fullmatch(cell)]
        if headed and len(cells) > 1:
            # Beside a "name" column, "label" and "class" tend to be numbers.
            column = max(headed, key=lambda index: "name" in cells[index])
            names = _column(rows, column)
            return names if "name" in cells[column] or not all(map(str.isdigit, names)) else None
        # In a plain list "name" is a class, except at the top of a spreadsheet's column.
        is_at_top = place == filled[0] or ("name" in cells[0] and place - 1 not in filled)
        if headed and is_at_top and not (is_text_file and cells[0] in _ALSO_CLASSES):
            return split_class_names("\n".join(lines[place + 1 :]))
    return None


def _text_column(lines: list[str], file_name: str) -> list[str] | None:
    """Return the one column of text in a table whose other columns are numbers."""
    rows = table_rows(lines) if len(lines) > 1 else [[]]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return None
    columns = [i for i in range(len(rows[0])) if _column(rows, i)]
    numbers = [i for i in columns if all(_NUMBER.fullmatch(row[i]) for row in rows[1:])]
    if not numbers:
        return None
    texts = [i for i in columns if i not in numbers]
    if len(texts) != 1:
        raise DietError(f"{file_name} is a table. Head the column of the names with “name”.")
    has_heading = not _NUMBER.fullmatch(rows[0][numbers[0]])
    return _column(rows[1:] if has_heading else rows, texts[0])


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [name for row in rows if (name := normalize_name("".join(row[index : index + 1])))]


def _structured_names(data: Any, file_name: str) -> list[str]:
    """Return the names in a list or an index."""
    if isinstance(data, dict) and _is_index(data):
        data = list(data.values() if all(key.isdigit() for key in data) else data)
    names = list(map(entry_name, data)) if isinstance(data, list) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise DietError(f"{file_name} holds no list of names. Give a file with a name a line.")
    return list(filter(None, map(normalize_name, names)))


def _under_heading(data: Any) -> Any:
    if not isinstance(data, dict) or _is_index(data):
        return data
    keys = [key for key in data if _HEADING.fullmatch(name_key(key))]
    return data[max(keys, key=lambda key: "name" in key.lower())] if keys else data


def _is_index(mapping: dict[str, Any]) -> bool:
    """Return whether all the mapping's keys, or all its values, are whole numbers."""
    sides = (mapping, mapping.values())
    return any(all(isinstance(x, int | str) and str(x).isdigit() for x in side) for side in sides)
