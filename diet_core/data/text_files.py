"""Text and tables from files, as editors and spreadsheets save them."""

import csv
import io
import re
import zipfile
from pathlib import Path

import charset_normalizer

from diet_core.data import limits
from diet_core.utils.errors import DietError

TableRows = list[list[str]]

BLANK = ' ,;\t"'  # all that a spreadsheet writes for an empty row
DELIMITERS = ",;\t|"
TITLE_LINES = 6  # that may stand above a table's heading

_NO_DATA = re.compile(r"# |```|sep=.$|\|[-:| ]+$", re.IGNORECASE)
_QUERY_HEADING = re.compile("query|queries", re.IGNORECASE)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # what Notepad and Excel write
# What other code pages look like when they are read as Windows-1252.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7fÀ-ÏÑ-Üß-ïñ-üÿŒœ‘’“”–—…•«»¿¡€£°©®™½²µ\xa0]"  # a rare sign
    r"|[À-ÿ]{3}|[a-z][À-Ü]"  # a run of accents, or a capital one inside a word
    r"|\w[«¿¡£©]|\w[“”–—…•»][a-z]|(?<!\S)”"  # punctuation in the wrong place
)


def decode_text(content: bytes, file_name: str) -> str:
    """Return a text file's text, or a workbook's first sheet as CSV."""
    read = _workbook_text if content.startswith(b"PK\x03\x04") else plain_text
    return read(content, file_name)


def read_queries(path: Path) -> list[str]:
    """Return a file's lines. An empty one is an error, since skipping it would shift the rows."""
    if not path.is_file():
        raise DietError(f"There is no file {path}. Give one with a query on each line.")
    lines = re.split(r"\r\n?|\n", plain_text(path.read_bytes(), path.name).rstrip())
    queries = [line.strip() for line in lines]
    if "" in queries:
        raise DietError(f"Line {queries.index('') + 1} of {path} is empty. Each needs a query.")
    return queries


def read_query_list(path: Path) -> list[str]:
    """Return the distinct queries of a file with one on each line, or of a table's only column."""
    if not path.is_file():
        raise DietError(f"{path} is not a file. Give one with a query on each line.")
    text = decode_text(path.read_bytes(), path.name)
    lines = [line.strip() for line in data_lines(text) if line.strip(BLANK)]
    if lines and path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        lines = _query_column(lines, path.name)
    return list(dict.fromkeys(" ".join(line.split()) for line in lines if line))


def _query_column(lines: list[str], file_name: str) -> list[str]:
    for start in range(min(len(lines), TITLE_LINES + 1)):
        heading, *rows = table_rows(lines[start:])
        for place, cell in enumerate(heading):
            if _QUERY_HEADING.fullmatch(cell):
                return [row[place] for row in rows]
    rows = table_rows(lines)
    if any(rows[0][1:]):
        raise DietError(f"{file_name} has several columns. Head the right one with “query”.")
    return [row[0] for row in rows]


def data_lines(text: str) -> list[str]:
    """Return the lines without comments, and without what Excel and Markdown put around tables."""
    return [line for line in text.splitlines() if not _NO_DATA.match(line)]


def table_rows(lines: list[str], delimiters: str = DELIMITERS) -> TableRows:
    """Split the lines into rows as wide as the first, by the delimiter of the first."""
    delimiter = max(delimiters, key=lines[0].count)
    text = (f"{line}\n" for line in lines)
    try:
        rows = list(csv.reader(text, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 100,000 characters, which is refused as a name later
        rows = [[line] for line in lines]
    width = len(rows[0])
    return [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in rows]


def plain_text(content: bytes, file_name: str) -> str:
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    text = str(match).lstrip("\ufeff")
    if match is None or "\0" in text or text.startswith("{\\rtf"):
        raise DietError(f"{file_name} is not plain text in a known encoding. Save it as UTF-8.")
    if match.encoding == "cp1252" and (odd := _NOT_WESTERN.search(text)):
        raise DietError(
            f"{file_name} does not say which encoding it has, and as Windows-1252 it would hold "
            f"“{odd[0]}”. Save it as UTF-8 text, or as .xlsx."
        )
    return text


def _workbook_text(content: bytes, file_name: str) -> str:
    import openpyxl  # slow to import, and seldom needed

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > 10 * limits.NAMES_FILE_BYTES:
            raise DietError(f"{file_name} is too large a workbook. Keep only the names in it.")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        text = io.StringIO()
        csv.writer(text).writerows(book.worksheets[0].iter_rows(values_only=True))
        return text.getvalue()
    except (KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise DietError(f"{file_name} is not an .xlsx workbook. Save it as CSV.") from error
