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
from diet_core.utils.phrasing import pluralize

TableRows = list[list[str]]

BLANK = ' ,;\t"'  # all that a spreadsheet writes for an empty row
DELIMITERS = ",;\t|"
TITLE_LINES = 6  # the most lines that may stand above a table's heading

_NO_DATA = re.compile(r"# |#$|```|sep=.$|\|[-:| ]+$", re.IGNORECASE)
_QUERY_HEADING = re.compile("query|queries", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_QUERY_FORMS = "Put one query on each line, and nothing else, or head a table's column “query”."
# What a file is, if this finds its start. No list of queries starts so.
_OTHER_FORMATS = {
    "JSON, or a list in a program's code": r"""(\w+ *= *)?(\[\s*["'\[{]|\{\s*["'])""",
    "XML or HTML": r"<[?!\w].*>",
}
# What the lines have, if this finds it in most of them.
_MORE_THAN_QUERIES = {
    "a bullet or a number in front": r"^([-*•]\s|\d+[.):,;|]?\s|\d+[,;|]\D)",
    "a count or a second column": r"([,;|:]\s*|\s\s|\s\()[\d.,]+[%)]?$|\t",
    "a comma at the end": r",$",
    "only numbers": r"^[\d.,%]+$",
}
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
    """Return the distinct queries of a file with one on each line, or of a column “query”."""
    if not path.is_file():
        raise DietError(f"{path} is not a file. Give one with a query on each line.")
    text = decode_text(path.read_bytes(), path.name)
    lines = [line for line in data_lines(text) if line.strip(BLANK)]
    is_table = path.suffix.lower() in _TABLE_SUFFIXES
    try:
        for other_format, start in _OTHER_FORMATS.items():
            if re.match(start, "\n".join(lines).lstrip()):
                raise DietError(f"It is {other_format}.")
        queries = _query_column(lines, is_table)
        if queries is None:
            queries = _bare_queries([line.strip() for line in lines], is_table)
    except DietError as error:
        raise DietError(f"{path.name} is not a list of queries. {error} {_QUERY_FORMS}") from None
    return list(dict.fromkeys(" ".join(query.split()) for query in queries if query))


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


def _query_column(lines: list[str], is_table: bool) -> list[str] | None:
    """Return the cells below the heading “query”, or None if there is no such heading."""
    for start, line in enumerate(lines[: TITLE_LINES + 1]):
        (heading,) = table_rows([line])
        places = [place for place, cell in enumerate(heading) if _QUERY_HEADING.fullmatch(cell)]
        if len(places) > 1:
            raise DietError("It has several columns of queries.")
        if places and len(heading) > 1:
            delimiter = max(DELIMITERS, key=line.count)
            rows = [_cells(row, delimiter, len(heading)) for row in lines[start + 1 :]]
            if rows and rows[-1][places[0]].lower() in ("total", "grand total"):
                raise DietError("Its last row is a total.")
            return [row[places[0]] for row in rows]
        if places and (is_table or start == 0):
            return [_only_cell(row.strip()) for row in lines[start + 1 :]]
    return None


def _bare_queries(lines: list[str], is_table: bool) -> list[str]:
    if is_table:
        delimiters = [max(DELIMITERS, key=line.count) for line in lines]
        lines = [_cells(*pair, width=1)[0] for pair in zip(lines, delimiters, strict=True)]
    for extra, pattern in _MORE_THAN_QUERIES.items():
        found = [line for line in lines if re.search(pattern, line)]
        if len(found) > max(1, len(lines) / 2):
            raise DietError(f"Its lines have {extra}, as in “{found[0]}”.")
    return lines if is_table else list(map(_only_cell, lines))


def _only_cell(line: str) -> str:
    """Return a line without the quotes that a spreadsheet puts around a text with a comma."""
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', line)
    return quoted[1].replace('""', '"') if quoted else line


def _cells(line: str, delimiter: str, width: int) -> list[str]:
    """Split one line by itself, so that a stray quote cannot swallow those below it."""
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error:
        raise DietError(f"The line “{line[:80]}” has a stray quote.") from None
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise DietError(
            f"The line “{line[:80]}” has {pluralize(len(cells), 'cell')}, and not {width}."
        )
    return [cell.strip() for cell in cells]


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
