"""The texts around a name: its own prompts, phrases that share a word, and others in its script."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import cycle

from diet_core.data.class_names import name_key
from diet_core.data.templates import (
    QUERY_TEMPLATES,
    SCENE_TEMPLATES,
    SENSE_TEMPLATES,
    SENTENCE_TEMPLATES,
    TRAINING_TEMPLATES,
)
from diet_core.words.entries import entries, long_forms
from diet_core.words.kinds import kinds_of, related_words, singular, word_forms
from diet_core.words.sentences import FITTING
from diet_core.words.word_lists import nouns_containing

TEMPLATES = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES, *SENSE_TEMPLATES, *SENTENCE_TEMPLATES)

_KINDS_IN_SENTENCES = 14
_MOST_PHRASES = 16
_MADE_UP_WORDS = 24
_LAST_LATIN = 0x24F
_BLOCK = 128  # code points, within which a script's letters lie together
# Everyday words. To an English tokenizer, all text in such a script is much the same bytes.
_OTHER_SCRIPTS = (
    "猫, 海滩, 汽车, 寿司, 哈士奇, 生日蛋糕, 山, 学校, 飞机, 咖啡, "
    "ねこ, さくら, うみ, くるま, ラーメン, ケーキ, カメラ, ホテル, 고양이, 바다, 자동차, 학교, "
    "кошка, закат, машина, море, город, хлеб, книга, лес, "
    "قطة, سيارة, بحر, مدرسة, बिल्ली, फूल, पानी, घर, γάτα, θάλασσα, חתול, ספר, "
    "🚗, 🍕, 🎂, 🌅, 🌸, 🐱"
)


def prompts_for(name: str, template: str) -> list[str]:
    """Return the prompts that name it. The bare name and the run's own prompt come first."""
    prompts = [name, template.replace("{}", name), *word_forms(name)]
    prompts += [each.replace("{}", singular(name)) for each in TEMPLATES]
    prompts += [f"{name} {entry.parent}" for entry in long_forms(name)]
    return prompts[:2] + [each for each in dict.fromkeys(prompts) if each not in prompts[:2]]


def sentences_with(kinds: Sequence[str]) -> list[str]:
    """Return a few sentences, each with another kind, so that all kinds are caught in sentences."""
    chosen = kinds[:: max(len(kinds) // _KINDS_IN_SENTENCES, 1)][:_KINDS_IN_SENTENCES]
    return [each.format(kind) for kind, each in zip(chosen, cycle(SCENE_TEMPLATES))]


def phrases_with(name: str) -> list[str]:
    """Return phrases such as “hot dog” and “dog food”, those made of everyday words first."""
    word, related = singular(name), related_words(name)
    known = [entry.name for entry in entries()]
    phrases = [
        phrase
        for phrase in dict.fromkeys([*known, *nouns_containing(word)])
        if f" {word} " in f" {phrase} " and phrase not in related
    ]

    def rarity(phrase: str) -> tuple[bool, int]:
        others = phrase.replace(word, "", 1).split()
        return phrase not in known, -min(_word_counts()[each] for each in others)

    return sorted(phrases, key=rarity)[:_MOST_PHRASES]


def names_another_thing(phrase: str, name: str) -> bool:
    """Return whether an everyday word only qualifies another one: an apple pie is a pie."""
    qualifier, _, head = phrase.rpartition(" ")
    return qualifier == singular(name) and bool(kinds_of(name)) and _word_counts()[head] > 0


def others_in_script(name: str) -> list[str]:
    """Return unrelated words in the name's script, unless that is Latin. Some are made up."""
    letters = [each for each in unicodedata.normalize("NFKD", name) if _is_other_script(each)]
    if not letters:
        return []
    scripts = set(map(_script, letters))
    real = [word for word in _OTHER_SCRIPTS.split(", ") if _script(word[0]) in scripts]
    blocks = sorted({ord(letter) // _BLOCK * _BLOCK for letter in letters})
    near = (chr(code) for block in blocks for code in range(block, block + _BLOCK))
    alphabet = [each for each in near if _is_other_script(each) and each not in letters]
    generator = random.Random(0)
    made_up = ["".join(generator.choices(alphabet, k=len(letters))) for _ in range(_MADE_UP_WORDS)]
    return [word for word in dict.fromkeys([*real, *made_up]) if name_key(word) != name_key(name)]


def _is_other_script(character: str) -> bool:
    category = unicodedata.category(character)
    return ord(character) > _LAST_LATIN and (category[0] == "L" or category == "So")


def _script(character: str) -> str:
    is_symbol = unicodedata.category(character) == "So"
    return "EMOJI" if is_symbol else unicodedata.name(character, "").partition(" ")[0]


@cache
def _word_counts() -> Counter[str]:
    texts = (*FITTING.prompts(), *(entry.name for entry in entries()))
    return Counter(word for text in texts for word in re.findall(r"\w+", text))
