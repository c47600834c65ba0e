"""Text and tables from files, as editors and spreadsheets save them."""

import csv
import io
import re
import warnings
import zipfile
from pathlib import Path

import charset_normalizer

from diet_core.data import limits
from diet_core.utils.errors import DietError, DietWarning

TableRows = list[list[str]]

BLANK = ' ,;\t"'  # all that a spreadsheet writes for an empty row
DELIMITERS = ",;\t|"
TITLE_LINES = 6  # the most lines that may stand above a table's heading

_NO_DATA = re.compile(r"# |```|sep=.$|\|[-:| ]+$", re.IGNORECASE)
_QUERY_HEADING = re.compile("query|queries", re.IGNORECASE)
# Unicode, and the code pages that Notepad and Excel write around the world.
_WINDOWS_CODE_PAGES = (1252, 1250, 1251, 1253, 1254, 1255, 1256, 932, 949, 950)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", *(f"cp{n}" for n in _WINDOWS_CODE_PAGES), "gb18030"]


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


def data_lines(text: str) -> list[str]:
    """Return the lines without comments, and without what Excel and Markdown put around tables."""
    return [line for line in text.splitlines() if not _NO_DATA.match(line)]


def table_rows(lines: list[str], delimiters: str = DELIMITERS) -> TableRows:
    """Split lines into rows, with the first line's delimiter and number of cells."""
    delimiter = max(delimiters, key=lines[0].count)
    text = (f"{line}\n" for line in lines)
    try:
        rows = list(csv.reader(text, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over 100,000 characters, which is refused as a name later
        rows = [[line] for line in lines]
    width = len(rows[0])
    return [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in rows]


def plain_text(content: bytes, file_name: str) -> str:
    """Return a file's text, in the encoding that charset-normalizer finds for it."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1)
    # A few names fit many encodings equally well, and then the commonest is the best guess.
    match = min(
        matches,
        key=lambda m: (m.encoding != "utf_8", m.chaos, "cp1252" not in m.could_be_from_charset),
        default=None,
    )
    text = str(match).lstrip("\ufeff")
    if match is None or "\0" in text or text.startswith("{\\rtf"):
        raise DietError(f"{file_name} is not plain text in a known encoding. Save it as UTF-8.")
    if not match.encoding.startswith("utf"):
        # Without the file's name, which would put a visitor's words into a server's log.
        warnings.warn(
            "A file does not say which encoding it has, so that was guessed. If a name looks "
            "wrong, save the file as UTF-8.",
            DietWarning,
            stacklevel=2,
        )
    return text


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
