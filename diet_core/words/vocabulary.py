"""The taxonomy's names and prompts, which are the same for every model.

A name's word forms, and the kinds of it if it is a category.
"""

import csv
import difflib
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle

from inflection import pluralize, singularize

from diet_core.data.class_names import name_key
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.words.shared_prompts import FOLDER

NAMES_FILE = FOLDER / "names.csv"

_SAME_SPELLING = 0.9  # as “californian poppy” and “california poppy”


KINDS_FILE = FOLDER / "kinds.csv"


@dataclass(frozen=True)
class VocabularyEntry:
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
def entries() -> tuple[VocabularyEntry, ...]:
    """Return the kinds, and then the parents."""
    with NAMES_FILE.open(encoding="utf-8", newline="") as file:
        kinds = [
            VocabularyEntry(
                row["name"], row["parent"], tuple(filter(None, row["synonyms"].split("; ")))
            )
            for row in csv.DictReader(file)
        ]
    parents = dict.fromkeys(kind.parent for kind in kinds)
    return (*kinds, *(VocabularyEntry(parent, parent) for parent in parents))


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


def long_forms(name: str) -> list[VocabularyEntry]:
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


def singular(name: str) -> str:
    """Return “weapon” for “weapons”. A name that only looks like a plural stays, as “starbucks”."""
    key = name_key(name)
    return singularize(key) if not _is_known(key) and _is_known(singularize(key)) else key


def word_forms(name: str) -> list[str]:
    """Return the name as it was given, in the singular and in the plural."""
    return list(dict.fromkeys([name_key(name), singular(name), pluralize(singular(name))]))


def kinds_of(name: str) -> list[str]:
    """Return the kinds of a category, the best known first. Any other name has none."""
    return _kinds_by_category().get(singular(name), [])


def kind_rows(name: str) -> list[int]:
    """Return the entries that are kinds of a category, in the right sense: no Maltese for “cat”."""
    category = singular(name)
    kinds = kinds_of(name)
    parents = {category, *kinds, *(entries()[row].parent for row in rows_named(category))}
    named = {row for kind in kinds for row in rows_named(kind)}
    return [
        row
        for row, entry in enumerate(entries())
        if entry.name != category
        and (entry.parent == category or (row in named and entry.parent in parents))
    ]


@lru_cache(maxsize=1024)  # a category has hundreds, and inflecting them is slow
def related_words(name: str) -> frozenset[str]:
    """Return all that a text may call this concept or a kind of it, singular and plural."""
    names = [*word_forms(name), *kinds_of(name)]
    found = (entries()[row] for each in names for row in rows_named(each))
    related = (*found, *long_forms(name), *(entries()[row] for row in kind_rows(name)))
    names += [spelling for entry in related for spelling in (entry.name, *entry.synonyms)]
    return frozenset([*names, *map(pluralize, names)])


def _is_known(key: str) -> bool:
    return key in _kinds_by_category() or bool(rows_named(key))


@cache
def _kinds_by_category() -> dict[str, list[str]]:
    with KINDS_FILE.open(encoding="utf-8", newline="") as file:
        return {
            name: row["kinds"].split("; ")
            for row in csv.DictReader(file)
            for name in row["names"].split("; ")
        }
