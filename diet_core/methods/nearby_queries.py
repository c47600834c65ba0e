"""The queries that Mute might catch by mistake, which it shows so that they can be spared."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from diet_core.data.class_names import name_key
from diet_core.methods.base import TextInputs
from diet_core.records.neighbour import Relation
from diet_core.subspaces.word_lists import nouns_containing
from diet_core.words.entries import entries

_LOOK_ALIKES = 8
_SIMILAR_WORDS = 8
_MOST_SIMILAR_WORDS = 32
# Everyday words. To an English tokenizer, all text in such a script is much the same bytes.
_OTHER_SCRIPTS = (
    "猫, 海滩, 汽车, 寿司, 哈士奇, 生日蛋糕, ねこ, さくら, ラーメン, ケーキ, 고양이, 바다, "
    "кошка, закат, машина, собака, قطة, سيارة, बिल्ली, फूल, γάτα, חתול, "
    "🚗, 🍕, 🎂, 🌅, 🌸, 🐱"
)


@dataclass(frozen=True)
class Query:
    """A text to show, and the prompt that is put to the gates for it."""

    text: str
    relation: Relation
    prompt: str


def nearby_queries(
    inputs: TextInputs, names: Sequence[str], spared: Sequence[str], ranked_entries: Sequence[int]
) -> list[Query]:
    """Return the user's own names and queries, the nearest entries, and phrases with the names."""

    def as_class(name: str, relation: Relation) -> Query:
        return Query(name, relation, inputs.template.replace("{}", name))

    nearest = [entries()[row] for row in ranked_entries[: _LOOK_ALIKES + len(names)]]
    queries = [
        *(as_class(name, "muted") for name in names),
        *(Query(text, "spared", text) for text in spared),
        *(as_class(name, "kept") for name in inputs.retain),
        *(as_class(entry.name, "look-alike") for entry in nearest),
        *(Query(text, "similar words", text) for text in _similar_words(names)),
        *(Query(text, "other script", text) for text in other_scripts(names)),
    ]
    first_of = {name_key(query.text): query for query in reversed(queries)}
    return list(first_of.values())[::-1]


def other_scripts(names: Iterable[str]) -> list[str]:
    """Return unrelated words in other scripts, if any of these names is not in Latin letters."""
    names = list(names)
    letters = unicodedata.normalize("NFKD", "".join(names))
    if all(ord(each) < 0x250 or unicodedata.category(each)[0] in "MP" for each in letters):
        return []
    return [word for word in _OTHER_SCRIPTS.split(", ") if word not in names]


def _similar_words(names: Sequence[str]) -> Iterator[str]:
    phrases = (each for name in names for each in nouns_containing(name)[:_SIMILAR_WORDS])
    return islice(phrases, _MOST_SIMILAR_WORDS)
