"""A name's word forms, and the kinds of it if it is a category."""

import csv
from functools import cache, lru_cache

from inflection import pluralize, singularize

from diet_core.data.class_names import name_key
from diet_core.words.entries import entries, long_forms, rows_named
from diet_core.words.shipped import FOLDER

KINDS_FILE = FOLDER / "kinds.csv"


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
