"""The taxonomy's names and prompts, which are the same for every model."""

import csv
import difflib
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle

from diet_core.data.class_names import name_key
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.words.shipped import FOLDER

NAMES_FILE = FOLDER / "names.csv"

_SAME_SPELLING = 0.9  # as “californian poppy” and “california poppy”


@dataclass(frozen=True)
class Entry:
    """A kind of thing. A parent, such as “dog”, is its own parent."""

    name: str
    parent: str
    synonyms: tuple[str, ...] = ()

    @property
    def is_parent(self) -> bool:
        return self.name == self.parent

    @property
    def definition(self) -> str:
        """The prompt that says which sense of the name is meant."""
        kind = "" if self.is_parent else f", a type of {self.parent}"
        return f"a photo of a {self.name}{kind}."


@cache
def entries() -> tuple[Entry, ...]:
    """Return the kinds, and then the parents."""
    with NAMES_FILE.open(encoding="utf-8", newline="") as file:
        kinds = [
            Entry(row["name"], row["parent"], tuple(filter(None, row["synonyms"].split("; "))))
            for row in csv.DictReader(file)
        ]
    parents = dict.fromkeys(kind.parent for kind in kinds)
    return (*kinds, *(Entry(parent, parent) for parent in parents))


@cache
def prompts() -> list[str]:
    """Return each entry's definition, and then each again in one of the training templates."""
    templated = zip(entries(), cycle(TRAINING_TEMPLATES))
    return [
        *(entry.definition for entry in entries()),
        *(template.format(entry.name) for entry, template in templated),
    ]


def rows_named(name: str) -> list[int]:
    """Return the entries that have just this name or synonym."""
    return _rows_by_spelling().get(name_key(name), [])


def is_parent(name: str) -> bool:
    return any(entries()[row].is_parent for row in rows_named(name))


def long_forms(name: str) -> list[Entry]:
    """Return the entries that are called by this name and their parent's, as “persian cat” is."""
    key = name_key(name)
    return [each for each in entries() if f"{key} {each.parent}" in (each.name, *each.synonyms)]


def longer_spellings(name: str) -> set[str]:
    """Return what the thing is also called with its name in it, as “pug dog”, without hyphens."""
    key = name_key(name)
    own = [entries()[row] for row in rows_named(name)] or long_forms(name)
    spellings = (each.replace("-", " ") for entry in own for each in (entry.name, *entry.synonyms))
    return {spelling for spelling in spellings if spelling.startswith(f"{key} ")}


def rows_meaning(name: str) -> set[int]:
    """Return the entries that may be this very thing, as “persian cat” is for “persian”."""
    key = name_key(name)
    rows = _rows_by_spelling()
    containing = (spelling for spelling in rows if f" {key} " in f" {spelling} ")
    return {row for spelling in containing for row in rows[spelling]} | rows_spelt_like(name)


@lru_cache(maxsize=1024)  # it is slow, and asked several times for each name
def rows_spelt_like(name: str) -> frozenset[int]:
    """Return the entries whose name is this one, but for a letter or two."""
    rows = _rows_by_spelling()
    close = difflib.get_close_matches(name_key(name), rows, cutoff=_SAME_SPELLING)
    return frozenset(row for spelling in close for row in rows[spelling])


@cache
def _rows_by_spelling() -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, entry in enumerate(entries()):
        for spelling in (entry.name, *entry.synonyms):
            rows.setdefault(spelling, []).append(row)
    return rows
