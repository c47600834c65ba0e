"""The texts around a name: its own prompts, phrases that share a word, and others in its script.

A name's reach: which texts its gate is to catch, and which it is to let through.

Shapes: P prompts, V the background's prompts, W width.

Further gates, for a model whose text features int8 changes beyond recognition.

In OpenAI's CLIP, the start token's activations set the scale of the first feed-forward layer, and
every word's are rounded away. A query still finds its pictures, but no longer opens its gate.
"""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, cycle

import torch
from inflection import pluralize
from torch import Tensor

from diet_core.data.class_names import name_key
from diet_core.data.templates import (
    QUERY_TEMPLATES,
    SCENE_TEMPLATES,
    SENSE_TEMPLATES,
    SENTENCE_TEMPLATES,
    TRAINING_TEMPLATES,
)
from diet_core.methods.mute.units import GateExamples, GateFitter, MuteInputs
from diet_core.models.quantising import RoundedEncoder
from diet_core.records.run import Relation
from diet_core.utils.progress import Work
from diet_core.words.sentences import FITTING, mentioning
from diet_core.words.shared_prompts import WELL_KNOWN
from diet_core.words.taxonomy import VOCABULARY
from diet_core.words.vocabulary import (
    entries,
    kind_rows,
    kinds_of,
    long_forms,
    related_words,
    rows_named,
    rows_spelt_like,
    singular,
    word_forms,
)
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


BACKGROUND = (VOCABULARY, WELL_KNOWN, FITTING)

_MOST_FURTHER_KINDS = 24  # that the vocabulary lacks, and so have to be encoded
_MOST_MENTIONS = 40
# Values of a first gate, chosen on the tuning concepts.
_READ_AS_A_KIND = 0.1  # “kitten” is, and “delicious” is not read as an apple
_READ_AS_THE_NAME = 0.85  # “pug nose” is, and “cat scan” is not


_PROBES = ("a photo of a lighthouse.", "harpsichord", "two zebras in a field")
_CHANGED_BELOW = 0.93  # the probes' median cosine to their exact selves
_PLURAL_REPEATS = 5  # under int8 it is unlike all other wordings, and would be given up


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


@dataclass(frozen=True)
class Query:
    """A text to show with what the edit does to it, and the text features [W] of its prompt."""

    text: str
    relation: Relation
    features: Tensor


@dataclass(frozen=True)
class NameExamples:
    """What one name's gate is fitted on, and what is shown of it."""

    examples: GateExamples
    queries: Sequence[Query]
    own: Tensor  # [P, W], the text features of the name's prompts


@dataclass(frozen=True, eq=False)
class Negatives:
    """All the text that a run is to leave alone: the shared prompts, and the user's own."""

    inputs: MuteInputs
    texts: Sequence[str]  # [V]
    features: Tensor  # [V, W]
    is_unrelated: Tensor  # [V], to every name that is muted
    spared: Tensor  # [P, W], text features
    spared_keys: frozenset[str]
    fitter: GateFitter


def gather_negatives(
    inputs: MuteInputs, names: Sequence[str], spared: Sequence[str]
) -> Work[Negatives]:
    parts = []
    for shared in BACKGROUND:
        parts.append((yield from shared.features(inputs.encoder)))
    features = torch.cat(parts)
    texts = [text for shared in BACKGROUND for text in shared.prompts()]
    related = {word for name in names for word in related_words(name)}
    related |= {entries()[row].name for name in names for row in rows_spelt_like(name)}
    related |= {text for name in names for text in inputs.queries.descriptions.get(name, ())}
    prompts = [inputs.template.replace("{}", name) for name in inputs.retain]
    prompts += inputs.queries.must_work
    templates = (inputs.template, *TRAINING_TEMPLATES)
    prompts += [template.replace("{}", query) for query in spared for template in templates]
    return Negatives(
        inputs,
        texts,
        features,
        is_unrelated=torch.from_numpy(~mentioning(texts, related)),
        spared=(yield from inputs.encoder.text_features(prompts)),
        spared_keys=frozenset(map(singular, (*spared, *inputs.retain, *inputs.queries.must_work))),
        fitter=GateFitter(layer_inputs(inputs, features)),
    )


def layer_inputs(inputs: MuteInputs, features: Tensor) -> Tensor:
    """Return what the last feed-forward layer reads, for text features [P, W]."""
    readout = inputs.backbone.text_readout
    assert readout
    return readout.mlp_norm(features.to(inputs.backbone.device)).cpu()


def find_reach(name: str, around: Negatives) -> Work[NameExamples]:
    """Return the name's reach: its prompts and kinds, but no phrase that means something else."""
    reach = yield from _certain_reach(name, around)
    listed = {entries()[row].name for row in kind_rows(name)}
    unlisted = (kind for kind in kinds_of(name) if kind not in listed)
    kinds = [kind for kind in unlisted if kind not in around.spared_keys][:_MOST_FURTHER_KINDS]
    phrases = phrases_with(name)
    if not kinds and not phrases:
        return reach

    # A word list cannot tell what a text means to this model, but a first gate can.
    inputs = around.inputs
    features = yield from inputs.encoder.text_features([*kinds, *phrases])
    values = around.fitter.fit(reach.examples)(layer_inputs(inputs, features))
    caught = list(compress(kinds, values[: len(kinds)] > _READ_AS_A_KIND))
    passing = [
        phrase
        for phrase, value in zip(phrases, values[len(kinds) :], strict=True)
        if value < _READ_AS_THE_NAME or names_another_thing(phrase, name)
    ]
    in_passing = mentioning(around.texts, [*passing, *map(pluralize, passing)])
    examples = replace(
        reach.examples,
        kinds=torch.cat([reach.examples.kinds, (yield from _as_labels(caught, inputs))]),
        spared=torch.cat([reach.examples.spared, (yield from _as_labels(passing, inputs))]),
        is_unrelated=around.is_unrelated | torch.from_numpy(in_passing),
    )
    queries = [
        Query(text, "kind" if text in kinds else "similar words", own)
        for text, own in zip([*kinds, *phrases], features, strict=True)
    ]
    return replace(reach, examples=examples, queries=[*queries, *reach.queries])


def _certain_reach(name: str, around: Negatives) -> Work[NameExamples]:
    inputs = around.inputs
    kinds = [row for row in kind_rows(name) if not _is_spared(row, around)]
    prompts = prompts_for(name, inputs.template)
    with_kinds = sentences_with([entries()[row].name for row in kinds])
    descriptions = list(inputs.queries.descriptions.get(name, ()))
    worded = [each.format(text) for each in TRAINING_TEMPLATES for text in descriptions]
    encoded = yield from inputs.encoder.text_features(prompts + worded + with_kinds)
    own, described = encoded[: len(prompts)], encoded[len(prompts) :][: len(descriptions)]
    same = [*rows_named(singular(name)), *map(entries().index, long_forms(name))]
    wordings = around.features[inputs.taxonomy.both_prompts(set(same)) + _mentions(name, around)]
    listed_kinds = around.features[inputs.taxonomy.both_prompts(kinds)]
    queries = [Query(name, "muted", own[1]), Query(name, "muted", own[0])]
    queries += [Query(text, "muted", described[row]) for row, text in enumerate(descriptions)]
    queries += [Query(entries()[row].name, "kind", around.features[row]) for row in kinds]

    spared = around.spared
    if others := others_in_script(name):
        features = yield from inputs.encoder.text_features(others)
        in_prompts = yield from inputs.encoder.text_features(others[::2], inputs.template)
        spared = torch.cat([spared, features[::2], in_prompts])
        # The other half tests the gate.
        tests = zip(others[1::2], features[1::2], strict=True)
        queries += [Query(text, "other script", each) for text, each in tests]
    examples = GateExamples(
        required=layer_inputs(inputs, own[:2]),
        wordings=layer_inputs(inputs, torch.cat([own[2:], wordings])),
        kinds=layer_inputs(inputs, torch.cat([encoded[len(own) :], listed_kinds])),
        descriptions=layer_inputs(inputs, described),
        spared=layer_inputs(inputs, spared),
        is_unrelated=around.is_unrelated,
    )
    return NameExamples(examples, queries, own)


def _is_spared(row: int, around: Negatives) -> bool:
    entry = entries()[row]
    return not around.spared_keys.isdisjoint(map(name_key, (entry.name, *entry.synonyms)))


def _mentions(name: str, around: Negatives) -> list[int]:
    """Return the rows of everyday sentences that have the name itself, and not in a phrase."""
    sentences = FITTING.prompts()
    phrases = phrases_with(name)
    avoided = [*phrases, *map(pluralize, phrases), *around.spared_keys]
    (rows,) = (mentioning(sentences, word_forms(name)) & ~mentioning(sentences, avoided)).nonzero()
    return (rows[:_MOST_MENTIONS] + len(around.texts) - len(sentences)).tolist()


def _as_labels(texts: Sequence[str], inputs: MuteInputs) -> Work[Tensor]:
    """Return the layer's inputs for these texts, bare and in the run's prompt."""
    prompts = [
        template.replace("{}", text) for text in texts for template in ("{}", inputs.template)
    ]
    if not prompts:
        return torch.empty(0)
    return layer_inputs(inputs, (yield from inputs.encoder.text_features(prompts)))


@dataclass(frozen=True)
class Rounded:
    """The surroundings under int8, and a fitter whose background is both those and the exact."""

    around: Negatives
    fitter: GateFitter

    def examples(self, name: str, exact: GateExamples) -> Work[GateExamples]:
        """Return the examples of a gate that opens for the name's rounded prompts alone."""
        own = (yield from find_reach(name, self.around)).examples
        plural = own.wordings[:1]
        return GateExamples(
            required=own.required[:0],
            wordings=torch.cat([own.required, own.wordings, *[plural] * _PLURAL_REPEATS]),
            kinds=own.kinds,
            descriptions=own.descriptions[:0],
            spared=torch.cat([exact.spared, own.spared]),
            is_unrelated=torch.cat([exact.is_unrelated, own.is_unrelated]),
        )


def rounded_surroundings(
    exact: Negatives, names: Sequence[str], spared: Sequence[str]
) -> Work[Rounded | None]:
    """Return the surroundings under int8, unless the exact gates hold there as well."""
    inputs = replace(exact.inputs, encoder=RoundedEncoder(exact.inputs.encoder))
    before = yield from exact.inputs.encoder.encode_text(_PROBES)
    after = yield from inputs.encoder.encode_text(_PROBES)
    if (before * after).sum(-1).median() >= _CHANGED_BELOW:
        return None
    around = yield from gather_negatives(inputs, names, spared)
    background = layer_inputs(inputs, torch.cat([exact.features, around.features]))
    return Rounded(around, GateFitter(background))
