"""Class names from a file, as editors, spreadsheets and data sets save them."""

import csv
import io
import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from diet_core.data import limits
from diet_core.data.class_names import name_key, normalize_name, split_class_names
from diet_core.errors import DietError

_NO_DATA = re.compile(r"# |```|sep=.$|\|[-:| ]+$", re.IGNORECASE)
_BLANK = ' ,;\t"'  # all that a spreadsheet writes for an empty row
_TITLE_LINES = 6
_HEADING = re.compile(
    r"(class|category|label) ?(names?)?|names?|classes|labels|categories|id2label"
)
_COUNTER_HEADINGS = ("", "id", "index")
_STRUCTURED = re.compile(r"\A\s*[\[{]|^names: *(\[|#|\r?$)", re.MULTILINE)
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+%?\s*")
_BULLET = re.compile(r"\s*[-*•] +(.+)")
_SYNSET = re.compile(r"n\d{8}\s+([^,]+).*")  # ImageNet's id, the name, and its synonyms
_NUMBERED = re.compile(r"\s*(\d{1,6})(?:[.):](?!\d)\s*|(\s+))(.+)")
_FEWEST_BARE_NUMBERS = 4  # "1 cent" and "2 cents" are names


def read_class_names(path: Path, file_name: str | None = None) -> list[str]:
    """Return the names in a text, CSV, .xlsx, JSON or YAML file."""
    file_name = file_name or path.name
    if not path.is_file():
        raise DietError(f"The names file {path} does not exist. Give a file with a name a line.")
    if path.stat().st_size > limits.NAMES_FILE_BYTES:
        megabytes = limits.NAMES_FILE_BYTES // limits.MEGABYTE
        raise DietError(f"{file_name} is larger than the limit of {megabytes} MB for names.")
    content = path.read_bytes()
    read = _workbook_text if content.startswith(b"PK\x03\x04") else _plain_text
    text = read(content, file_name).lstrip("\ufeff")
    if Path(file_name).suffix.lower() in (".json", ".yaml", ".yml"):
        return _structured_names(text, file_name)
    if _STRUCTURED.search(text):
        with suppress(DietError):  # a plain list may start with "[background]"
            return _structured_names(text, file_name)
    lines = [line for line in text.splitlines() if not _NO_DATA.match(line)]
    filled = [line for line in lines if line.strip(_BLANK)]
    if len(filled) == 1 and all(map(_is_heading, _rows(filled)[0])):
        return []
    names = _named_column(lines)
    if names is None:
        names = _text_column(filled, file_name) or split_class_names("\n".join(_unmarked(filled)))
    return names


def _rows(lines: list[str]) -> list[list[str]]:
    """Split the lines into cells, by the delimiter of the first."""
    delimiter = "|" if lines[0].startswith("|") else max(",;\t", key=lines[0].count)
    try:
        return list(csv.reader((f"{line}\n" for line in lines), delimiter=delimiter))
    except csv.Error:  # a cell of over 100,000 characters, which is refused as a name later
        return [[line] for line in lines]


def _is_heading(cell: str) -> bool:
    return name_key(cell) in _COUNTER_HEADINGS or bool(_HEADING.fullmatch(name_key(cell)))


def _named_column(lines: list[str]) -> list[str] | None:
    """Return the column headed "name" or the like, if there is one."""
    filled = [place for place, line in enumerate(lines) if line.strip(_BLANK)]
    for place in filled[: min(_TITLE_LINES, len(filled) - 1)]:
        heading, *rows = _rows(lines[place:])
        cells = list(map(name_key, heading))
        headed = [index for index, cell in enumerate(cells) if _HEADING.fullmatch(cell)]
        if headed and len(cells) > 1:
            # Beside a "name" column, "label" and "class" tend to be numbers.
            column = max(headed, key=lambda index: "name" in cells[index])
            names = _column(rows, column)
            return names if "name" in cells[column] or not all(map(str.isdigit, names)) else None
        # Within a plain list "name" or "label" is a class, unless a title stands above it.
        under_title = place - 1 not in filled or (place == filled[1] and " " in lines[place - 1])
        if headed and (place == filled[0] or ("name" in cells[0] and under_title)):
            return split_class_names("\n".join(lines[place + 1 :]))
    return None


def _text_column(lines: list[str], file_name: str) -> list[str] | None:
    """Return the one column of text in a table whose other columns are numbers."""
    rows = _rows(lines) if len(lines) > 1 else [[]]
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


def _unmarked(lines: list[str]) -> list[str]:
    """Return the lines without the bullets, ids or running numbers that all start with."""
    for mark in (_BULLET, _SYNSET):
        if all(matches := list(map(mark.fullmatch, lines))):
            return [match[1] for match in matches if match]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) < max(len(lines), 2):
        return lines
    numbers = [int(each[1]) for each in numbered]
    rests = [each[3] for each in numbered]
    counts_up = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(lines)))
    is_bare = any(each[2] for each in numbered)
    if not counts_up or (is_bare and len(set(rests)) < max(len(lines), _FEWEST_BARE_NUMBERS)):
        return lines
    return _unmarked(rests)


def _structured_names(text: str, file_name: str) -> list[str]:
    """Return the names in a list or an index, which may stand under a key such as "names"."""
    try:
        is_json = re.match(r'\s*[\[{][\s\[{]*"', text)
        data = json.loads(text) if is_json else yaml.load(text, yaml.BaseLoader)  # all stays text
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DietError(f"{file_name} is damaged: it is not valid JSON or YAML.") from error
    data = _under_heading(data)
    if isinstance(data, dict) and _is_index(data):
        data = list(data.values() if all(key.isdigit() for key in data) else data)
    # An entry may be ImageNet's [id, name], or COCO's {"name": …}.
    entries = data if isinstance(data, list) else []
    names = [
        each[-1] if each and isinstance(each, list) else _under_heading(each) for each in entries
    ]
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


def _plain_text(content: bytes, file_name: str) -> str:
    # Too few bytes to tell more code pages apart: these are what Notepad and Excel write.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if match is None or "\0" in str(match) or str(match).startswith("{\\rtf"):
        raise DietError(f"{file_name} is not plain text. Save it as UTF-8 text, CSV or .xlsx.")
    return str(match)


def _workbook_text(content: bytes, file_name: str) -> str:
    import openpyxl  # slow to import, and seldom needed

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > 10 * limits.NAMES_FILE_BYTES:
            raise DietError(f"{file_name} is too large a workbook. Keep only the names in it.")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        rows = book.worksheets[0].iter_rows(values_only=True)
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue()
    except (KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise DietError(f"{file_name} is not an .xlsx workbook. Save it as CSV.") from error
