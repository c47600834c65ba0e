"""Split, normalise and compare class names, in whatever form people type or paste them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from inflection import singularize

from diet_core.data import limits
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import quoted_list

# Python decodes the invalid bytes of an argument or a file name to these code points.
SURROGATE = re.compile("[\ud800-\udfff]")
# A label that says nothing to a model: a number, or an id of WordNet or Open Images.
ID = re.compile(r"n\d{8}|/[mg]/\w+|(c|class[ _]?)?\d+", re.IGNORECASE)

# A quoted cell may hold separators, as spreadsheets and programs write it.
_CELL = re.compile(
    r"""
      [ ]* "((?:[^"\n]|"")*)" [ ]* (?=[,;|\t\n]|$)
    | [ ]* ['‘“]([^\n]{1,250}?)['’”] [ ]* (?=[,;|\t\n]|$)
    | ([^,;|\t\n，；、،]+)
    """,
    re.VERBOSE,
)
_LIST_LITERAL = re.compile(
    r"(?:\w[^=\n\"]{0,60}=\s*)?[\[({](\s*['\"].*|[^][(){}]*,[^][(){}]*)[])}];?", re.DOTALL
)
_BULLET = re.compile(r"\s*[-*•] +(.+)")
_SYNSET = re.compile(r"n\d{8}\s+([^,]+).*")  # ImageNet's id, the name, and its synonyms
_SCENE_PATH = re.compile(r"/[a-z]/(\S+)(?:\s+\d+)?\s*")  # as Places and SUN list them
_NUMBERED = re.compile(r"\s*(\d{1,6})(?:[.):](?!\d)\s*|(\s+))(.+)")
_MIN_NUMBERED_LINES = 4  # in a shorter list, "1 cent" and "2 cents" are taken as names
_EXCEL_SEPARATOR_HINT = re.compile(r"\Asep=.\n", re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r"""[,;|"=，；、،]|^[-*•'‘“/\[({]|^n\d{8}""")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u00ad]")
_FULL_WIDTH = re.compile("[\uff01-\uff9f]+")  # and half-width kana


def normalize_name(name: str) -> str:
    """Turn underscores into spaces and full-width letters into usual ones. Drop invisible ones."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", name))
    narrow = _FULL_WIDTH.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), visible)
    return " ".join(narrow.replace("_", " ").split())


def as_class_name(text: str) -> str:
    """Return the normalised name without a stray full stop. "U.S.A." keeps its own."""
    return re.sub(r"\A([^.]*[^. ]) ?[.。]\Z", r"\1", normalize_name(text))


def name_key(name: str) -> str:
    """Return a key that is equal for all spellings of a name."""
    return as_class_name(name).casefold()


def spellings_in(name: str) -> set[str]:
    """Return the synonyms in a name such as "Pugs, pug-dog" as {"pug", "pugdog"}."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name_key(name)))
    parts = (re.sub("^(an?|the) ", "", part.strip()) for part in re.split(r"[,;/]| or ", plain))
    return {re.sub(r"""[\s.!?'’"-]""", "", singularize(part)) for part in parts} - {""}


def split_class_names(text: str) -> list[str]:
    """Split by line, comma, semicolon, bar or tab, and tidy. Repeats are left in."""
    text = _EXCEL_SEPARATOR_HINT.sub("", "\n".join(text.lstrip("\ufeff").splitlines()))
    if literal := _LIST_LITERAL.fullmatch(text.strip()):
        text = literal[1]
    lines = _without_list_marks([line for line in text.splitlines() if line.strip()])
    cells = (
        double.replace('""', '"') or single.replace("\\'", "'") or plain
        for double, single, plain in _CELL.findall("\n".join(lines))
    )
    return [name for name in map(normalize_name, cells) if name]


def join_class_names(names: Iterable[str]) -> str:
    """Return the text that `split_class_names` reads back as these names."""
    return ", ".join(
        '"{}"'.format(name.replace('"', '""')) if _NEEDS_QUOTES.search(name) else name
        for name in names
    )


def distinct_class_names(names: Iterable[str]) -> list[str]:
    """Return the names normalised and without repeats. The first spelling is kept."""
    by_key: dict[str, str] = {}
    for name in filter(None, map(as_class_name, names)):
        if len(name) > limits.NAME_CHARACTERS:
            raise DietError(
                f"The name “{name[:40]}…” is longer than the limit of {limits.NAME_CHARACTERS} "
                "characters. Separate names by lines, commas or semicolons."
            )
        if SURROGATE.search(name):
            raise DietError(f"The name {name!a} is not UTF-8 text. Type it again.")
        by_key.setdefault(name.casefold(), name)
        if len(by_key) > limits.NAMES:
            raise DietError(f"There are more names than the limit of {limits.NAMES:,}.")
    return list(by_key.values())


def concept_index(concepts: Sequence[str], concept: str | None) -> int | None:
    """Return the index of `concept` among a run's concepts, or None if it is empty."""
    if not concept:
        return None
    keys = list(map(name_key, concepts))
    if name_key(concept) not in keys:
        raise DietError(f"This run forgot {quoted_list(concepts)}, and not “{concept}”.")
    return keys.index(name_key(concept))


def _without_list_marks(lines: list[str]) -> list[str]:
    """Return the lines without the bullets, ids or running numbers that all of them have."""
    if all(paths := list(map(_SCENE_PATH.fullmatch, lines))):
        return [path[1].replace("/", " ") for path in paths if path]
    for mark in (_BULLET, _SYNSET):
        if all(matches := list(map(mark.fullmatch, lines))):
            return [match[1] for match in matches if match]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) < max(len(lines), 2):
        return lines
    numbers = [int(match[1]) for match in numbered]
    names = [match[3] for match in numbered]
    counts_up = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(lines)))
    lacks_punctuation = any(match[2] for match in numbered)
    are_few_or_repeated = len(set(names)) < max(len(lines), _MIN_NUMBERED_LINES)
    if not counts_up or (lacks_punctuation and are_few_or_repeated):
        return lines
    return _without_list_marks(names)
