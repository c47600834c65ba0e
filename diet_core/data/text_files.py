"""Text, tables and mappings from files, as editors and spreadsheets save them."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from diet_core.data import limits
from diet_core.errors import DietError

BLANK = ' ,;\t"'  # all that a spreadsheet writes for an empty row
_NO_DATA = re.compile(r"# |```|sep=.$|\|[-:| ]+$", re.IGNORECASE)


def decode_text(content: bytes, file_name: str) -> str:
    """Return a text file's text, or a workbook's first sheet as CSV."""
    read = _workbook_text if content.startswith(b"PK\x03\x04") else _plain_text
    return read(content, file_name).lstrip("\ufeff")


def read_queries(path: Path) -> list[str]:
    """Return a file's lines. An empty one is an error, since skipping it would shift the rows."""
    if not path.is_file():
        raise DietError(f"There is no file {path}. Give one with a query on each line.")
    lines = re.split(
        r"\r\n?|\n", _plain_text(path.read_bytes(), path.name).lstrip("\ufeff").rstrip()
    )
    queries = [line.strip() for line in lines]
    if "" in queries:
        raise DietError(f"Line {queries.index('') + 1} of {path} is empty. Each needs a query.")
    return queries


def data_lines(text: str) -> list[str]:
    """Return the lines without comments, and without what Excel and Markdown put around tables."""
    return [line for line in text.splitlines() if not _NO_DATA.match(line)]


def table_rows(lines: list[str], delimiters: str = ",;\t") -> list[list[str]]:
    """Split the lines into cells, by the delimiter of the first."""
    delimiter = "|" if lines[0].startswith("|") else max(delimiters, key=lines[0].count)
    try:
        return list(csv.reader((f"{line}\n" for line in lines), delimiter=delimiter))
    except csv.Error:  # a cell of over 100,000 characters, which is refused as a name later
        return [[line] for line in lines]


def has_structured_suffix(file_name: str) -> bool:
    return Path(file_name).suffix.lower() in (".json", ".yaml", ".yml")


def structured_data(text: str, file_name: str) -> Any:
    """Return what a JSON or YAML text holds."""
    try:
        is_json = re.match(r'\s*[\[{][\s\[{]*"', text)
        return json.loads(text) if is_json else yaml.load(text, yaml.BaseLoader)  # all stays text
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DietError(f"{file_name} is damaged: it is not valid JSON or YAML.") from error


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
