"""The shipped vocabulary: about 1,700 everyday things from WordNet. It needs no model.

Each entry of names.csv has one *parent*, its broad category: the parent of “pug” is “dog”.
A *kind* is a member of a category: “pug” is a kind of “dog”, and of “animal”. kinds.csv lists the
kinds of many more categories than the parents. A *row* is an index into `entries()`.
"""

import csv
import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle

from inflection import pluralize, singularize

from diet_core.data.class_names import name_key
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.words.shared_prompts import TAXONOMY_FOLDER

NAMES_FILE = TAXONOMY_FOLDER / "names.csv"
KINDS_FILE = TAXONOMY_FOLDER / "kinds.csv"
SENSES_FILE = TAXONOMY_FOLDER / "senses.csv"
_SPELLING_CUTOFF = 0.9  # a similarity that “californian poppy” and “california poppy” reach


@dataclass(frozen=True)
class VocabularyEntry:
    """One thing in the vocabulary. A parent, such as “dog”, is an entry too, and its own parent."""

    name: str
    parent: str
    synonyms: tuple[str, ...] = ()

    @property
    def is_parent(self) -> bool:
        return self.name == self.parent

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.synonyms)

    @property
    def definition(self) -> str:
        """The prompt that says which sense of the name is meant."""
        suffix = "" if self.is_parent else f", a type of {self.parent}"
        return f"a photo of a {self.name}{suffix}."


@cache
def entries() -> tuple[VocabularyEntry, ...]:
    """Return the things of names.csv, followed by their parents."""
    kinds = []
    for row in csv.DictReader(NAMES_FILE.read_text("utf-8").splitlines()):
        synonyms = tuple(filter(None, row["synonyms"].split("; ")))
        kinds.append(VocabularyEntry(row["name"], row["parent"], synonyms))
    parents = dict.fromkeys(kind.parent for kind in kinds)
    return (*kinds, *(VocabularyEntry(parent, parent) for parent in parents))


@cache
def prompts() -> list[str]:
    """Return each entry's definition, and then each again in one of the training templates."""
    templated = zip(entries(), cycle(TRAINING_TEMPLATES))
    definitions = [entry.definition for entry in entries()]
    return definitions + [template.format(entry.name) for entry, template in templated]


def rows_named(name: str) -> list[int]:
    """Return the rows whose name, or one of whose synonyms, is exactly this name."""
    return _rows_by_spelling().get(name_key(name), [])


def long_forms(name: str) -> list[VocabularyEntry]:
    """Return the entries called by this name plus their parent's: “persian cat” for “persian”."""
    key = name_key(name)
    return [entry for entry in entries() if f"{key} {entry.parent}" in entry.spellings]


def longer_spellings(name: str) -> set[str]:
    """Return the thing's other names that start with this one, such as “pug dog” for “pug”."""
    key = name_key(name)
    matches = [entries()[row] for row in rows_named(name)] or long_forms(name)
    spellings = (spelling.replace("-", " ") for entry in matches for spelling in entry.spellings)
    return {spelling for spelling in spellings if spelling.startswith(f"{key} ")}


def rows_meaning(name: str) -> set[int]:
    """Return the rows that may mean this name: those that contain it or are spelt much like it."""
    key = name_key(name)
    rows = _rows_by_spelling()
    containing = (spelling for spelling in rows if f" {key} " in f" {spelling} ")
    return {row for spelling in containing for row in rows[spelling]} | rows_spelt_like(name)


@lru_cache(maxsize=1024)  # it is slow, and asked several times for each name
def rows_spelt_like(name: str) -> frozenset[int]:
    """Return the rows whose name differs from this one by at most a letter or two."""
    rows = _rows_by_spelling()
    close = difflib.get_close_matches(name_key(name), rows, cutoff=_SPELLING_CUTOFF)
    return frozenset(row for spelling in close for row in rows[spelling])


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


def other_senses(kind: str, category: str) -> list[str]:
    """Return texts that use a kind's name for what is not in the category: “bow tie” for “bow”."""
    key = singular(category)
    uses = (text for text, categories in _uses_by_name().get(kind, ()) if key not in categories)
    # WordNet does not file a foal under “horse”, but defines it as “a young horse”.
    return [text for text in uses if not {*word_forms(key)} & {*re.findall(r"\w+", text)}]


def kinds_covered(category: str, names: Iterable[str]) -> set[str]:
    """Return all words for those of the names that are kinds of a category, and for their kinds.

    Whoever forgets “dog” and spares “poodle” means to spare “toy poodle” too.
    """
    if not kinds_of(category):
        return set()
    kinds = related_words(category) - {*word_forms(category)}
    return {word for name in names if name_key(name) in kinds for word in related_words(name)}


def kind_rows(name: str) -> list[int]:
    """Return the rows of a category's kinds. “Maltese” the dog is not among those of “cat”."""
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
    named = (entries()[row] for word in names for row in rows_named(word))
    related = (*named, *long_forms(name), *(entries()[row] for row in kind_rows(name)))
    names += [spelling for entry in related for spelling in entry.spellings]
    return frozenset([*names, *map(pluralize, names)])


def _is_known(key: str) -> bool:
    return key in _kinds_by_category() or bool(rows_named(key))


@cache
def _rows_by_spelling() -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, entry in enumerate(entries()):
        for spelling in entry.spellings:
            rows.setdefault(spelling, []).append(row)
    return rows


@cache
def _kinds_by_category() -> dict[str, list[str]]:
    rows = csv.DictReader(KINDS_FILE.read_text("utf-8").splitlines())
    return {name: row["kinds"].split("; ") for row in rows for name in row["names"].split("; ")}


@cache
def _uses_by_name() -> dict[str, list[tuple[str, list[str]]]]:
    uses: dict[str, list[tuple[str, list[str]]]] = {}
    for row in csv.DictReader(SENSES_FILE.read_text("utf-8").splitlines()):
        uses.setdefault(row["name"], []).append((row["text"], row["kind of"].split("; ")))
    return uses
