"""A name's reach: which texts its gate is to catch, and which it is to let through.

Shapes: P prompts, V the background's prompts, W width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import torch
from inflection import pluralize
from torch import Tensor

from diet_core.data.class_names import name_key
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.methods.mute.gates import Examples, GateFitter
from diet_core.methods.mute.inputs import MuteInputs
from diet_core.methods.mute.queries import (
    names_another_thing,
    others_in_script,
    phrases_with,
    prompts_for,
    sentences_with,
)
from diet_core.progress import Work
from diet_core.records.neighbour import Relation
from diet_core.words.entries import entries, long_forms, rows_named, rows_spelt_like
from diet_core.words.kinds import kind_rows, kinds_of, related_words, singular, word_forms
from diet_core.words.sentences import FITTING, mentioning
from diet_core.words.taxonomy import VOCABULARY
from diet_core.words.well_known import WELL_KNOWN

BACKGROUND = (VOCABULARY, WELL_KNOWN, FITTING)

_MOST_FURTHER_KINDS = 24  # that the vocabulary lacks, and so have to be encoded
_MOST_MENTIONS = 40
# Values of a first gate, chosen on the tuning concepts.
_READ_AS_A_KIND = 0.1  # “kitten” is, and “delicious” is not read as an apple
_READ_AS_THE_NAME = 0.85  # “pug nose” is, and “cat scan” is not


@dataclass(frozen=True)
class Query:
    """A text to show with what the edit does to it, and the text features [W] of its prompt."""

    text: str
    relation: Relation
    features: Tensor


@dataclass(frozen=True)
class Reach:
    """What one name's gate is fitted on, and what is shown of it."""

    examples: Examples
    queries: Sequence[Query]
    own: Tensor  # [P, W], the text features of the name's prompts


@dataclass(frozen=True, eq=False)
class Surroundings:
    """All the text that a run is to leave alone: the shared prompts, and the user's own."""

    inputs: MuteInputs
    texts: Sequence[str]  # [V]
    features: Tensor  # [V, W]
    is_unrelated: Tensor  # [V], to every name that is muted
    spared: Tensor  # [P, W], text features
    spared_keys: frozenset[str]
    fitter: GateFitter


def gather_surroundings(
    inputs: MuteInputs, names: Sequence[str], spared: Sequence[str]
) -> Work[Surroundings]:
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
    return Surroundings(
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


def find_reach(name: str, around: Surroundings) -> Work[Reach]:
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


def _certain_reach(name: str, around: Surroundings) -> Work[Reach]:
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
    examples = Examples(
        required=layer_inputs(inputs, own[:2]),
        wordings=layer_inputs(inputs, torch.cat([own[2:], wordings])),
        kinds=layer_inputs(inputs, torch.cat([encoded[len(own) :], listed_kinds])),
        descriptions=layer_inputs(inputs, described),
        spared=layer_inputs(inputs, spared),
        is_unrelated=around.is_unrelated,
    )
    return Reach(examples, queries, own)


def _is_spared(row: int, around: Surroundings) -> bool:
    entry = entries()[row]
    return not around.spared_keys.isdisjoint(map(name_key, (entry.name, *entry.synonyms)))


def _mentions(name: str, around: Surroundings) -> list[int]:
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
