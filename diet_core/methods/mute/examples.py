"""The training texts for Mute's *gates*: the linear classifiers that detect queries about a name.

Mute (method.py) gives every query that opens a gate a useless embedding. For the name “dog”:

1. `gather_negatives` encodes what no gate may catch. That is the *background*, a built-in list of
   names and sentences, less those about dogs, and the texts that the user keeps or *spares*.
2. `gather_examples` adds the positives: the name in many prompts, and its *kinds* (“beagle”), which
   come from a built-in *vocabulary*. A first gate then sorts the doubtful texts: rarer kinds, and
   phrases with the word in them (“hot dog”).
3. `gather_int8_negatives` repeats this under int8 quantisation, for models that need it.

A text's *features* are the pooled token's state before the text tower's last feed-forward layer.
Functions that return `Work[T]` are generators, which yield progress reports and return a T.

Shapes: P prompts, V background prompts, W the text tower's width.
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

from diet_core.data import templates
from diet_core.data.class_names import name_key
from diet_core.methods.mute.units import GateExamples, GateFitter, MuteInputs
from diet_core.models.quantising import Int8Encoder
from diet_core.records.run import Relation
from diet_core.utils.progress import Work
from diet_core.words import vocabulary
from diet_core.words.sentences import FITTING_SENTENCES, mentioning
from diet_core.words.shared_prompts import WELL_KNOWN
from diet_core.words.taxonomy import VOCABULARY
from diet_core.words.vocabulary import entries, singular
from diet_core.words.word_lists import nouns_containing

BACKGROUND = (
    VOCABULARY,
    WELL_KNOWN,
    FITTING_SENTENCES,
)  # everyday names, proper names, and sentences
_TEMPLATES = (
    *templates.TRAINING_TEMPLATES,
    *templates.QUERY_TEMPLATES,
    *templates.SENSE_TEMPLATES,
    *templates.SENTENCE_TEMPLATES,
)
_MAX_UNLISTED_KINDS = 24  # kinds that are not in the background, and so have to be encoded
_MAX_KIND_SENTENCES = 14
_MAX_PHRASES = 16
_MAX_MENTIONS = 40
# Cut-offs on the first gate's value, tuned on concepts that the reported results do not use.
_KIND_CUTOFF = 0.1  # “kitten” is above it for “cat”, and “delicious” is below it for “apple”
_PHRASE_CUTOFF = 0.85  # “pug nose” is above it for “pug”, and “cat scan” is below it for “cat”
_INT8_MIN_COSINE = 0.93  # the median, between the test texts' exact and int8 embeddings
_INT8_TEST_TEXTS = ("a photo of a lighthouse.", "harpsichord", "two zebras in a field")
_PLURAL_REPEATS = 5  # under int8 the plural is unlike all other wordings, and the fit would drop it
# To an English tokenizer, all text in a script other than Latin is much the same bytes. So a name
# in such a script needs negatives in it: these everyday words, and some that are made up.
_OTHER_SCRIPT_WORDS = (
    "猫, 海滩, 汽车, 寿司, 哈士奇, 生日蛋糕, 山, 学校, 飞机, 咖啡, "
    "ねこ, さくら, うみ, くるま, ラーメン, ケーキ, カメラ, ホテル, 고양이, 바다, 자동차, 학교, "
    "кошка, закат, машина, море, город, хлеб, книга, лес, "
    "قطة, سيارة, بحر, مدرسة, बिल्ली, फूल, पानी, घर, γάτα, θάλασσα, חתול, ספר, "
    "🚗, 🍕, 🎂, 🌅, 🌸, 🐱"
)
_MADE_UP_WORDS = 24
_LAST_LATIN_CODE_POINT = 0x24F
_UNICODE_BLOCK = 128  # code points, within which a script's letters lie together


@dataclass(frozen=True)
class Query:
    """A text on which the finished edit is tested, and which the run's report lists."""

    text: str
    relation: Relation  # to the muted name
    features: Tensor  # [W]


@dataclass(frozen=True)
class NameExamples:
    """The texts that one name's gate is fitted on, and those that it is tested on."""

    training: GateExamples
    queries: Sequence[Query]
    prompt_features: Tensor  # [P, W], of the name in all its prompts


@dataclass(frozen=True, eq=False)
class Negatives:
    """The texts that all of a run's gates have to leave alone."""

    inputs: MuteInputs
    texts: Sequence[str]  # [V], the background
    features: Tensor  # [V, W]
    is_unrelated: Tensor  # [V], to every muted name. Only these rows are negatives
    spared: Tensor  # [P, W], the features of the user's kept names and spared queries
    spared_keys: frozenset[str]  # those texts, normalised for comparison
    fitter: GateFitter


@dataclass(frozen=True)
class Int8Negatives:
    """The negatives as a model that is quantised to int8 sees them, for further gates.

    In OpenAI's CLIP, the start token's activations set the scale of the first feed-forward layer,
    and every word's are rounded away. A query still finds its images, but no longer opens its gate.
    """

    negatives: Negatives
    fitter: GateFitter  # its background is the exact one, followed by the quantised one

    def examples(self, name: str, exact: GateExamples) -> Work[GateExamples]:
        """Return a training set with the quantised positives, and the negatives in both forms."""
        quantised = (yield from gather_examples(name, self.negatives)).training
        plurals = [quantised.wordings[:1]] * _PLURAL_REPEATS
        return GateExamples(
            required=quantised.required[:0],
            wordings=torch.cat([quantised.required, quantised.wordings, *plurals]),
            kinds=quantised.kinds,
            descriptions=quantised.descriptions[:0],
            spared=torch.cat([exact.spared, quantised.spared]),
            is_unrelated=torch.cat([exact.is_unrelated, quantised.is_unrelated]),
        )


def gather_negatives(
    inputs: MuteInputs, names: Sequence[str], spared: Sequence[str]
) -> Work[Negatives]:
    """Step 1: encode the background and the user's texts, for a run that mutes `names`."""
    parts = []
    for prompt_list in BACKGROUND:
        parts.append((yield from prompt_list.features(inputs.encoder)))
    features = torch.cat(parts)
    texts = [text for prompt_list in BACKGROUND for text in prompt_list.prompts()]
    related = {word for name in names for word in vocabulary.related_words(name)}
    related |= {entries()[row].name for name in names for row in vocabulary.rows_spelt_like(name)}
    related |= {text for name in names for text in inputs.queries.descriptions.get(name, ())}
    prompts = [inputs.template.replace("{}", name) for name in inputs.retain]
    prompts += inputs.queries.must_work
    spared_templates = (inputs.template, *templates.TRAINING_TEMPLATES)
    prompts += [template.replace("{}", query) for query in spared for template in spared_templates]
    return Negatives(
        inputs,
        texts,
        features,
        is_unrelated=torch.from_numpy(~mentioning(texts, related)),
        spared=(yield from inputs.encoder.text_features(prompts)),
        spared_keys=frozenset(map(singular, (*spared, *inputs.retain, *inputs.queries.must_work))),
        fitter=GateFitter(layer_inputs(inputs, features)),
    )


def gather_examples(name: str, negatives: Negatives) -> Work[NameExamples]:
    """Step 2: return the texts for a gate that catches the name and its kinds, but no “hot dog”."""
    certain = yield from _certain_examples(name, negatives)
    listed = {entries()[row].name for row in vocabulary.kind_rows(name)}
    unlisted = (kind for kind in vocabulary.kinds_of(name) if kind not in listed)
    kinds = [kind for kind in unlisted if kind not in negatives.spared_keys][:_MAX_UNLISTED_KINDS]
    phrases = _phrases_with(name)
    if not kinds and not phrases:
        return certain

    # A word list cannot tell what a text means to this model, but a first gate can.
    inputs, training = negatives.inputs, certain.training
    features = yield from inputs.encoder.text_features([*kinds, *phrases])
    values = negatives.fitter.fit(training)(layer_inputs(inputs, features))
    to_catch = list(compress(kinds, values[: len(kinds)] > _KIND_CUTOFF))
    to_spare = [
        phrase
        for phrase, value in zip(phrases, values[len(kinds) :], strict=True)
        if value < _PHRASE_CUTOFF or _names_another_thing(phrase, name)
    ]
    has_spared_phrase = mentioning(negatives.texts, [*to_spare, *map(pluralize, to_spare)])
    training = replace(
        training,
        kinds=torch.cat([training.kinds, (yield from _bare_and_prompted(to_catch, inputs))]),
        spared=torch.cat([training.spared, (yield from _bare_and_prompted(to_spare, inputs))]),
        is_unrelated=negatives.is_unrelated | torch.from_numpy(has_spared_phrase),
    )
    queries = [
        Query(text, "kind" if text in kinds else "similar words", features[row])
        for row, text in enumerate([*kinds, *phrases])
    ]
    return replace(certain, training=training, queries=[*queries, *certain.queries])


def gather_int8_negatives(
    exact: Negatives, names: Sequence[str], spared: Sequence[str]
) -> Work[Int8Negatives | None]:
    """Step 3. Return None if int8 changes this model so little that the exact gates still work."""
    inputs = replace(exact.inputs, encoder=Int8Encoder(exact.inputs.encoder))
    before = yield from exact.inputs.encoder.encode_text(_INT8_TEST_TEXTS)
    after = yield from inputs.encoder.encode_text(_INT8_TEST_TEXTS)
    if (before * after).sum(-1).median() >= _INT8_MIN_COSINE:
        return None
    quantised = yield from gather_negatives(inputs, names, spared)
    background = layer_inputs(inputs, torch.cat([exact.features, quantised.features]))
    return Int8Negatives(quantised, GateFitter(background))


def layer_inputs(inputs: MuteInputs, features: Tensor) -> Tensor:
    """Return the layer norm of text features [P, W], which is what a gate reads."""
    readout = inputs.backbone.text_readout
    assert readout
    return readout.mlp_norm(features.to(inputs.backbone.device)).cpu()


def others_in_script(name: str) -> list[str]:
    """Return unrelated words in the name's script, unless that is Latin. Some are made up."""
    letters = list(filter(_is_other_script, unicodedata.normalize("NFKD", name)))
    if not letters:
        return []
    scripts = set(map(_script, letters))
    real = [word for word in _OTHER_SCRIPT_WORDS.split(", ") if _script(word[0]) in scripts]
    starts = sorted({ord(letter) // _UNICODE_BLOCK * _UNICODE_BLOCK for letter in letters})
    nearby = (chr(code) for start in starts for code in range(start, start + _UNICODE_BLOCK))
    alphabet = [letter for letter in nearby if _is_other_script(letter) and letter not in letters]
    generator = random.Random(0)
    made_up = ["".join(generator.choices(alphabet, k=len(letters))) for _ in range(_MADE_UP_WORDS)]
    return [word for word in dict.fromkeys([*real, *made_up]) if name_key(word) != name_key(name)]


def _certain_examples(name: str, negatives: Negatives) -> Work[NameExamples]:
    """Return the examples that are beyond doubt, and so need no first gate."""
    inputs, background = negatives.inputs, negatives.features
    kind_rows = [row for row in vocabulary.kind_rows(name) if not _is_spared(row, negatives)]
    prompts = _prompts_for(name, inputs.template)
    descriptions = list(inputs.queries.descriptions.get(name, ()))
    # The first template is the bare text, so these begin with the descriptions themselves.
    further = [form.format(text) for form in templates.TRAINING_TEMPLATES for text in descriptions]
    further += _sentences_with([entries()[row].name for row in kind_rows])
    encoded = yield from inputs.encoder.text_features(prompts + further)
    prompt_features, further_features = encoded[: len(prompts)], encoded[len(prompts) :]
    described = further_features[: len(descriptions)]
    name_rows = {*vocabulary.rows_named(singular(name))}
    name_rows.update(map(entries().index, vocabulary.long_forms(name)))
    wordings = background[inputs.taxonomy.both_prompts(name_rows) + _mentions(name, negatives)]
    listed_kinds = background[inputs.taxonomy.both_prompts(kind_rows)]
    queries = [Query(name, "muted", prompt_features[1]), Query(name, "muted", prompt_features[0])]
    queries += [Query(text, "muted", described[row]) for row, text in enumerate(descriptions)]
    queries += [Query(entries()[row].name, "kind", background[row]) for row in kind_rows]

    spared = negatives.spared
    if others := others_in_script(name):
        # Half of these words are negatives, and the other half test the gate.
        bare = yield from inputs.encoder.text_features(others)
        prompted = yield from inputs.encoder.text_features(others[::2], inputs.template)
        spared = torch.cat([spared, bare[::2], prompted])
        held_out = zip(others[1::2], bare[1::2], strict=True)
        queries += [Query(text, "other script", features) for text, features in held_out]
    training = GateExamples(
        required=layer_inputs(inputs, prompt_features[:2]),
        wordings=layer_inputs(inputs, torch.cat([prompt_features[2:], wordings])),
        kinds=layer_inputs(inputs, torch.cat([further_features, listed_kinds])),
        descriptions=layer_inputs(inputs, described),
        spared=layer_inputs(inputs, spared),
        is_unrelated=negatives.is_unrelated,
    )
    return NameExamples(training, queries, prompt_features)


def _prompts_for(name: str, run_template: str) -> list[str]:
    """Return the name in many prompts. The bare name and the run's own prompt come first."""
    required = [name, run_template.replace("{}", name)]
    others = list(vocabulary.word_forms(name))
    others += [template.replace("{}", singular(name)) for template in _TEMPLATES]
    others += [f"{name} {entry.parent}" for entry in vocabulary.long_forms(name)]  # “persian cat”
    return required + [prompt for prompt in dict.fromkeys(others) if prompt not in required]


def _sentences_with(kinds: Sequence[str]) -> list[str]:
    """Put a sample of the kinds into sentences, so that the gate catches any kind in a sentence."""
    sample = kinds[:: max(len(kinds) // _MAX_KIND_SENTENCES, 1)][:_MAX_KIND_SENTENCES]
    return [scene.format(kind) for kind, scene in zip(sample, cycle(templates.SCENE_TEMPLATES))]


def _phrases_with(name: str) -> list[str]:
    """Return phrases such as “hot dog” and “dog food”, those made of everyday words first."""
    word, related = singular(name), vocabulary.related_words(name)
    listed = [entry.name for entry in entries()]
    phrases = [
        phrase
        for phrase in dict.fromkeys([*listed, *nouns_containing(word)])
        if f" {word} " in f" {phrase} " and phrase not in related
    ]

    def rarity(phrase: str) -> tuple[bool, int]:
        other_words = phrase.replace(word, "", 1).split()
        return phrase not in listed, -min(_word_counts()[other] for other in other_words)

    return sorted(phrases, key=rarity)[:_MAX_PHRASES]


def _names_another_thing(phrase: str, name: str) -> bool:
    """Return whether a category's name only qualifies an everyday word: an apple pie is a pie."""
    qualifier, _, head = phrase.rpartition(" ")
    is_category = bool(vocabulary.kinds_of(name))
    return qualifier == singular(name) and is_category and _word_counts()[head] > 0


def _is_spared(row: int, negatives: Negatives) -> bool:
    entry = entries()[row]
    return not negatives.spared_keys.isdisjoint(map(name_key, (entry.name, *entry.synonyms)))


def _mentions(name: str, negatives: Negatives) -> list[int]:
    """Return the background's rows of sentences that have the name itself, and not in a phrase."""
    sentences = FITTING_SENTENCES.prompts()  # the last part of the background
    phrases = _phrases_with(name)
    has_name = mentioning(sentences, vocabulary.word_forms(name))
    has_phrase = mentioning(sentences, [*phrases, *map(pluralize, phrases), *negatives.spared_keys])
    (rows,) = (has_name & ~has_phrase).nonzero()
    return (rows[:_MAX_MENTIONS] + len(negatives.texts) - len(sentences)).tolist()


def _bare_and_prompted(texts: Sequence[str], inputs: MuteInputs) -> Work[Tensor]:
    """Return the gate's inputs for these texts, each alone and in the run's prompt template."""
    if not texts:
        return torch.empty(0)
    prompts = [prompt for text in texts for prompt in (text, inputs.template.replace("{}", text))]
    return layer_inputs(inputs, (yield from inputs.encoder.text_features(prompts)))


def _is_other_script(character: str) -> bool:
    category = unicodedata.category(character)
    return ord(character) > _LAST_LATIN_CODE_POINT and (category[0] == "L" or category == "So")


def _script(character: str) -> str:
    is_symbol = unicodedata.category(character) == "So"
    return "EMOJI" if is_symbol else unicodedata.name(character, "").partition(" ")[0]


@cache
def _word_counts() -> Counter[str]:
    """Count the words of the built-in sentences and names, to tell which are everyday words."""
    texts = (*FITTING_SENTENCES.prompts(), *(entry.name for entry in entries()))
    return Counter(word for text in texts for word in re.findall(r"\w+", text))
