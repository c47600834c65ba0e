"""The training texts for Mute's *gates*: the linear classifiers that detect queries about a name.

Mute (method.py) gives every query that opens a gate a useless embedding. For the name “dog”:

1. `gather_negatives` encodes what no gate may catch. That is the *background*, a built-in list of
   names and sentences, less those about dogs, and the texts that the user keeps or *spares*.
2. `gather_examples` adds the positives: the name in many prompts, and its *kinds* (“beagle”), which
   come from a built-in *vocabulary*. A kind's name may have other meanings (“cardigan”), and texts
   with those are further negatives. So are phrases that only share the name's word (“hot dog”).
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
from itertools import cycle

import torch
import torch.nn.functional as F
from inflection import pluralize
from torch import Tensor

from diet_core.data import templates
from diet_core.data.class_names import name_key
from diet_core.methods.mute.units import GateExamples, GateFitter, MuteInputs
from diet_core.models.quantising import CoarseEncoder
from diet_core.records.run import Relation
from diet_core.utils.progress import Work
from diet_core.words import vocabulary
from diet_core.words.senses import BARE_NAMES, Kind, read_kinds
from diet_core.words.sentences import FITTING_SENTENCES, mentioning
from diet_core.words.shared_prompts import WELL_KNOWN
from diet_core.words.taxonomy import VOCABULARY
from diet_core.words.vocabulary import entries, singular
from diet_core.words.word_lists import nouns_containing

# Everyday names in prompts and alone, proper names, and sentences.
BACKGROUND = (VOCABULARY, BARE_NAMES, WELL_KNOWN, FITTING_SENTENCES)
MAX_BARE_KEPT = 64  # this many names to keep are protected as queries too, outside their prompt
_TEMPLATES = (
    *templates.TRAINING_TEMPLATES,
    *templates.QUERY_TEMPLATES,
    *templates.SENSE_TEMPLATES,
    *templates.SENTENCE_TEMPLATES,
)
_MAX_UNLISTED_KINDS = 24  # kinds that are not in the background, and so have to be encoded
_MAX_KIND_SENTENCES = 42
_MAX_OTHER_SENSES = 160
_MAX_KINDS_IN_OTHER_SENSES = 21
_MAX_PHRASES = 16
_MAX_MENTIONS = 40
# These two were tuned on concepts that the reported results do not use.
_KINDS_MARGIN_SCALE = 1.2  # with less, more of the other senses of a kind's name open the gate
_PHRASE_CUTOFF = 0.85  # a first gate gives more for “pug nose”, and less for “cat scan”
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
    related: frozenset[str]  # all words for the muted names and their kinds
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
            further_required=quantised.further_required[:0],
            spared=torch.cat([exact.spared, quantised.spared]),
            is_unrelated=torch.cat([exact.is_unrelated, quantised.is_unrelated]),
            kinds_margin_scale=exact.kinds_margin_scale,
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
    prompts += [*inputs.retain[:MAX_BARE_KEPT], *inputs.queries.must_work]
    spared_templates = (inputs.template, *templates.TRAINING_TEMPLATES)
    prompts += [template.replace("{}", query) for query in spared for template in spared_templates]
    return Negatives(
        inputs,
        texts,
        features,
        related=frozenset(related),
        is_unrelated=torch.from_numpy(~mentioning(texts, related)),
        spared=(yield from inputs.encoder.text_features(prompts)),
        spared_keys=frozenset(map(singular, (*spared, *inputs.retain, *inputs.queries.must_work))),
        fitter=GateFitter(layer_inputs(inputs, features)),
    )


def encode_prompts(names: Sequence[str], inputs: MuteInputs) -> Work[Tensor]:
    """Put all the names' prompts into the cache, in fuller batches than each name's would make."""
    prompts = [prompt for name in names for prompt in _prompts_for(name, inputs.template)]
    return inputs.encoder.text_features(prompts)


def gather_examples(name: str, negatives: Negatives) -> Work[NameExamples]:
    """Step 2: return the texts for a gate that catches the name and its kinds, but no “hot dog”."""
    found = yield from _name_examples(name, negatives)
    if vocabulary.kinds_of(name):
        found = yield from _with_kinds(name, found, negatives)
    if not (phrases := _phrases_with(name)):
        return found

    # A word list cannot tell what a phrase means to this model, but a first gate can.
    inputs, training = negatives.inputs, found.training
    features = yield from inputs.encoder.text_features(phrases)
    values = negatives.fitter.fit(training)(layer_inputs(inputs, features))
    to_spare = [
        phrase
        for phrase, value in zip(phrases, values, strict=True)
        if value < _PHRASE_CUTOFF or _names_another_thing(phrase, name)
    ]
    has_spared_phrase = mentioning(negatives.texts, [*to_spare, *map(pluralize, to_spare)])
    prompts = [form.replace("{}", text) for text in to_spare for form in ("{}", inputs.template)]
    to_pass = yield from _features_of(prompts, inputs)
    training = replace(
        training,
        spared=torch.cat([training.spared, layer_inputs(inputs, to_pass)]),
        is_unrelated=training.is_unrelated | torch.from_numpy(has_spared_phrase),
    )
    queries = [Query(text, "similar words", features[row]) for row, text in enumerate(phrases)]
    return replace(found, training=training, queries=[*queries, *found.queries])


def gather_int8_negatives(
    exact: Negatives, names: Sequence[str], spared: Sequence[str]
) -> Work[Int8Negatives | None]:
    """Step 3. Return None if int8 changes this model so little that the exact gates still work."""
    inputs = replace(exact.inputs, encoder=CoarseEncoder(exact.inputs.encoder))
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


def _name_examples(name: str, negatives: Negatives) -> Work[NameExamples]:
    """Return the examples of the name itself, and of the descriptions that a task lists for it."""
    inputs, background = negatives.inputs, negatives.features
    prompts = _prompts_for(name, inputs.template)
    descriptions = list(inputs.queries.descriptions.get(name, ()))
    # The first template is the bare text, so these begin with the descriptions themselves.
    further = [form.format(text) for form in templates.TRAINING_TEMPLATES for text in descriptions]
    encoded = yield from inputs.encoder.text_features(prompts + further)
    prompt_features, further_features = encoded[: len(prompts)], encoded[len(prompts) :]
    described = further_features[: len(descriptions)]
    name_rows = {*vocabulary.rows_named(singular(name))}
    name_rows.update(map(entries().index, vocabulary.long_forms(name)))
    wordings = background[inputs.taxonomy.both_prompts(name_rows) + _mentions(name, negatives)]
    queries = [Query(name, "muted", prompt_features[0]), Query(name, "muted", prompt_features[1])]
    queries += [Query(text, "muted", described[row]) for row, text in enumerate(descriptions)]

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
        kinds=layer_inputs(inputs, further_features),
        further_required=layer_inputs(inputs, described),
        spared=layer_inputs(inputs, spared),
        is_unrelated=negatives.is_unrelated,
    )
    return NameExamples(training, queries, prompt_features)


def _with_kinds(name: str, found: NameExamples, negatives: Negatives) -> Work[NameExamples]:
    """Add a category's kinds as positives, and their names' other meanings as negatives."""
    inputs, training = negatives.inputs, found.training
    rows = {entries()[row].name: row for row in vocabulary.kind_rows(name)}
    unlisted = [kind for kind in vocabulary.kinds_of(name) if kind not in rows]
    every_kind = yield from read_kinds(
        inputs.encoder, name, [*rows, *unlisted[:_MAX_UNLISTED_KINDS]]
    )
    exempt = vocabulary.kinds_covered(name, negatives.spared_keys)
    kinds = [kind for kind in every_kind if kind.name not in exempt]
    plain = [kind for kind in kinds if not kind.is_ambiguous]
    qualified = [kind.query for kind in kinds if kind.is_ambiguous]

    # An entry's definition says which sense is meant. Its second prompt has only the name.
    in_background = [rows[kind.name] for kind in kinds if kind.name in rows]
    in_background += [len(entries()) + rows[kind.name] for kind in plain if kind.name in rows]
    texts = [*qualified, *_sentences_with([kind.query for kind in kinds])]
    texts += [inputs.template.replace("{}", kind.name) for kind in plain if kind.name not in rows]
    encoded = yield from _features_of(texts, inputs)
    bare = (kind.features[None] for kind in plain)
    positives = torch.cat([negatives.features[in_background], *bare, encoded])

    spared = [kind.name for kind in every_kind if kind.name in exempt]
    prompted = [inputs.template.replace("{}", text) for text in spared]
    to_pass = yield from _features_of([*_other_senses(kinds), *spared, *prompted], inputs)
    # Those negatives could drag a name such as “boxer” with them, so the gate has to catch it.
    contested = [kind.features[None] for kind in plain if kind.other_senses]
    required = layer_inputs(inputs, torch.cat([encoded[:0], *contested]))
    training = replace(
        training,
        further_required=torch.cat([training.further_required, required]),
        kinds=torch.cat([training.kinds, layer_inputs(inputs, positives)]),
        spared=torch.cat([training.spared, layer_inputs(inputs, to_pass)]),
        is_unrelated=training.is_unrelated | _in_other_sense(kinds, negatives),
        kinds_margin_scale=_KINDS_MARGIN_SCALE,
    )
    queries = [Query(kind.name, "kind", kind.features) for kind in every_kind]
    queries += [Query(text, "kind", encoded[row]) for row, text in enumerate(qualified)]
    return replace(found, training=training, queries=[*found.queries, *queries])


def _other_senses(kinds: Sequence[Kind]) -> list[str]:
    """Return texts that use the kinds' names for other things, those of doubtful names first."""
    doubtful_first = sorted(kinds, key=lambda kind: kind.affinity)
    listed = [text for kind in doubtful_first for text in kind.other_senses]
    # WordNet knows few proper names, so it has Pembroke as a dog and not as a town.
    words = [kind.name for kind in doubtful_first if kind.name.isalpha()]
    made_up = zip(words[:_MAX_KINDS_IN_OTHER_SENSES], cycle(templates.OTHER_SENSE_TEMPLATES))
    return listed[:_MAX_OTHER_SENSES] + [template.format(word) for word, template in made_up]


def _in_other_sense(kinds: Sequence[Kind], negatives: Negatives) -> Tensor:  # [V]
    """Mark the background's sentences whose only word for the category is an ambiguous one."""
    names = (kind.name for kind in kinds if kind.is_ambiguous)
    ambiguous = {form for name in names for form in vocabulary.word_forms(name)}
    sentences = FITTING_SENTENCES.prompts()  # the last part of the background
    has_plain_word = mentioning(sentences, negatives.related - ambiguous)
    is_other = mentioning(sentences, ambiguous) & ~has_plain_word
    return F.pad(torch.from_numpy(is_other), (len(negatives.texts) - len(sentences), 0))


def _features_of(texts: Sequence[str], inputs: MuteInputs) -> Work[Tensor]:
    if not texts:
        return inputs.taxonomy.features[:0]
    return (yield from inputs.encoder.text_features(texts))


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
    return [scene.format(kind) for kind, scene in zip(sample, cycle(templates.KIND_TEMPLATES))]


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


def _mentions(name: str, negatives: Negatives) -> list[int]:
    """Return the background's rows of sentences that have the name itself, and not in a phrase."""
    sentences = FITTING_SENTENCES.prompts()  # the last part of the background
    phrases = _phrases_with(name)
    has_name = mentioning(sentences, vocabulary.word_forms(name))
    has_phrase = mentioning(sentences, [*phrases, *map(pluralize, phrases), *negatives.spared_keys])
    (rows,) = (has_name & ~has_phrase).nonzero()
    return (rows[:_MAX_MENTIONS] + len(negatives.texts) - len(sentences)).tolist()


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
