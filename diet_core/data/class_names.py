"""Class names as people type them."""

import re
import unicodedata
from collections.abc import Iterable

from diet_core.data import limits
from diet_core.errors import DietError

# A quoted cell may hold separators, as spreadsheets write it.
_CELL = re.compile(r'[ ]*"((?:[^"\n]|"")*)"[ ]*(?=[,;\t\n]|$)|([^,;\t\n，；、،]+)')
_EXCEL_SEPARATOR_HINT = re.compile(r"\Asep=.\n", re.IGNORECASE)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u00ad]")


def normalize_name(name: str) -> str:
    """Return the name with underscores as spaces, and without invisible characters."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", name))
    return " ".join(visible.replace("_", " ").split())


def name_key(name: str) -> str:
    """Return a key that is equal for all spellings of a name."""
    return normalize_name(name).casefold()


def split_class_names(text: str) -> list[str]:
    """Split by line, comma, semicolon or tab, and tidy. Repeats are left in."""
    lines = _EXCEL_SEPARATOR_HINT.sub("", "\n".join(text.lstrip("\ufeff").splitlines()))
    cells = (quoted.replace('""', '"') or plain for quoted, plain in _CELL.findall(lines))
    return [name for name in map(normalize_name, cells) if name]


def join_class_names(names: Iterable[str]) -> str:
    """Return the text that `split_class_names` reads back as these names."""
    quoted = ('"{}"'.format(name.replace('"', '""')) for name in names)
    return ", ".join(
        cell if re.search('[,;"，；、،]', cell[1:-1]) else cell[1:-1] for cell in quoted
    )


def distinct_class_names(names: Iterable[str]) -> list[str]:
    """Return the names normalised and without repeats. The first spelling is kept."""
    by_key: dict[str, str] = {}
    for name in filter(None, map(normalize_name, names)):
        if len(name) > limits.NAME_CHARACTERS:
            raise DietError(
                f"The name “{name[:40]}…” is longer than the limit of {limits.NAME_CHARACTERS} "
                "characters. Separate names by lines, commas or semicolons."
            )
        by_key.setdefault(name.casefold(), name)
        if len(by_key) > limits.NAMES:
            raise DietError(f"There are more names than the limit of {limits.NAMES:,}.")
    return list(by_key.values())
