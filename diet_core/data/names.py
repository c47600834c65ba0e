"""Class names, typed or read from a file saved by an editor or a spreadsheet."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from diet_core.data import limits
from diet_core.errors import DietError

# A quoted cell may hold separators, as spreadsheets write it.
_CELL = re.compile(r'[ ]*"((?:[^"\n]|"")*)"[ ]*(?=[,;\t\n]|$)|([^,;\t\n，；、،]+)')
_EXCEL_SEPARATOR_HINT = re.compile(r"\Asep=.\n", re.IGNORECASE)
_NO_DATA = re.compile(r"# |```|sep=.$", re.IGNORECASE)
_TITLE_LINES = 6
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u00ad]")
_COLUMN_HEADING = re.compile(r"(class|category|label) ?(names?)?|names?|classes|labels|categories")


def tidy_name(name: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", name))
    return " ".join(visible.replace("_", " ").split())


def name_key(name: str) -> str:
    """Names with the same key are the same name."""
    return tidy_name(name).casefold()


def split_names(text: str) -> list[str]:
    """Split by line, comma, semicolon or tab, and tidy. Repeats are left in."""
    lines = _EXCEL_SEPARATOR_HINT.sub("", "\n".join(text.lstrip("\ufeff").splitlines()))
    cells = (quoted.replace('""', '"') or plain for quoted, plain in _CELL.findall(lines))
    return [name for name in map(tidy_name, cells) if name]


def join_names(names: Iterable[str]) -> str:
    """The text that `split_names` reads back as these names."""
    quoted = ('"{}"'.format(name.replace('"', '""')) for name in names)
    return ", ".join(
        cell if re.search('[,;"，；、،]', cell[1:-1]) else cell[1:-1] for cell in quoted
    )


def distinct_names(names: Iterable[str]) -> list[str]:
    """Tidied, and without repeats in any letter case. The first spelling is kept."""
    by_key: dict[str, str] = {}
    for name in filter(None, map(tidy_name, names)):
        if len(name) > limits.NAME_CHARACTERS:
            raise DietError(
                f"The name “{name[:40]}…” is longer than the limit of {limits.NAME_CHARACTERS} "
                "characters. Separate names by lines, commas or semicolons."
            )
        by_key.setdefault(name.casefold(), name)
        if len(by_key) > limits.NAMES:
            raise DietError(f"There are more names than the limit of {limits.NAMES:,}.")
    return list(by_key.values())


def read_names_file(path: Path, file_name: str | None = None) -> list[str]:
    """The names in a text, CSV or .xlsx file."""
    file_name = file_name or path.name
    if not path.is_file():
        raise DietError(f"The names file {path} does not exist. Give a file with a name a line.")
    if path.stat().st_size > limits.NAMES_FILE_BYTES:
        megabytes = limits.NAMES_FILE_BYTES // limits.MEGABYTE
        raise DietError(f"{file_name} is larger than the limit of {megabytes} MB for names.")
    content = path.read_bytes()
    read = _workbook_text if content.startswith(b"PK\x03\x04") else _plain_text
    lines = read(content, file_name).lstrip("\ufeff").splitlines()
    return _named_column([line for line in lines if not _NO_DATA.match(line)])


def _named_column(lines: list[str]) -> list[str]:
    """In a table, the column headed "name" or the like. Otherwise every cell."""
    filled = [place for place, line in enumerate(lines) if line.strip(" ,;\t")]
    for place in filled[: min(_TITLE_LINES, len(filled) - 1)]:
        line = lines[place]
        delimiter = max(",;\t", key=line.count)
        cells = [name_key(cell) for cell in next(csv.reader([line], delimiter=delimiter))]
        headed = [index for index, cell in enumerate(cells) if _COLUMN_HEADING.fullmatch(cell)]
        if headed and len(cells) > 1:
            # Beside a "name" column, "label" and "class" tend to be numbers.
            column = max(headed, key=lambda index: "name" in cells[index])
            rows = csv.reader(lines[place + 1 :], delimiter=delimiter)
            return [name for row in rows if (name := tidy_name("".join(row[column : column + 1])))]
        # Within a plain list "name" or "label" is a class, unless a gap sets it off from a title.
        if headed and (place == filled[0] or ("name" in cells[0] and place - 1 not in filled)):
            return split_names("\n".join(lines[place + 1 :]))
    return split_names("\n".join(lines))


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
