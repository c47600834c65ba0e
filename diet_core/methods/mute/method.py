"""Mute: a gated unit in the last text block for each name.

A unit's *gate* opens for queries about its name, and its push swamps all else, so that the final
norm gives each of those queries one null embedding.

Shapes: P prompts, W width, D dimensions.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import field_validator
from torch import Tensor

from diet_core.config.hyperparameters import Hyperparameters, Remarks, hyperparameter
from diet_core.config.registry import Needs
from diet_core.data.class_names import distinct_class_names, split_class_names
from diet_core.errors import DietError
from diet_core.methods.base import MethodInputs, Solver, TextInputs
from diet_core.methods.mute import refusals
from diet_core.methods.mute.gates import Examples, Gate, GateFitter
from diet_core.methods.mute.inputs import MuteInputs
from diet_core.methods.mute.int8 import rounded_surroundings
from diet_core.methods.mute.nulls import pushes_to_nulls
from diet_core.methods.mute.reach import (
    BACKGROUND,
    Query,
    find_reach,
    gather_surroundings,
    layer_inputs,
)
from diet_core.methods.mute.units import edit_with_units
from diet_core.methods.registration import register_method
from diet_core.models.repeatable import side_by_side
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.neighbour import Neighbour, is_muted
from diet_core.words.entries import entries
from diet_core.words.sentences import CHANGED_BELOW, HELD_OUT, MOST_CHANGED, check_sentences
from diet_core.words.taxonomy import get_taxonomy

_CAUTION = 1.8  # times as far, that a gate which catches too much then keeps from other text
_MOST_ATTEMPTS = 5
_LOOK_ALIKES = 8  # to show


def _listing(description: str, title: str) -> Any:
    help_text = f"{description} Separate them by semicolons."
    return hyperparameter("", help_text, title=title, in_sight=True, repeatable=True)


class MuteHyperparameters(Hyperparameters):
    """More names to mute, and queries to leave alone."""

    also: str = _listing(
        "Further names to mute, such as synonyms and other languages.", "Also mute"
    )
    spare: str = _listing("Queries that have to go on working.", "Spare")

    @field_validator("also", "spare", mode="before")
    @classmethod
    def _as_one_text(cls, given: Any) -> Any:
        is_list = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
        return "; ".join(given) if is_list else given

    def remarks(self) -> Remarks:
        # A query may hold commas, so only lines and semicolons part them.
        spared = distinct_class_names(re.split(r"[;\n]", self.spare))
        return Remarks(further_names=split_class_names(self.also), spared_queries=spared)


@register_method(
    "mute",
    title="Mute",
    summary="Gives every query about the concept one null embedding. It needs only the name, and "
    "works on an index that exists.",
    hyperparameters=MuteHyperparameters,
)
class Mute(Solver):
    """Gates that are fitted more and more cautiously, until they leave other text alone."""

    needs = Needs(shots=False, names_to_keep=False, vision_tower=False)
    shared_prompts = (*BACKGROUND, HELD_OUT)

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[MuteInputs]:
        if not texts.backbone.text_readout:
            raise DietError("Mute needs a text tower like CLIP's or SigLIP's. Try Guarded.")
        return MuteInputs(**vars(texts), taxonomy=(yield from get_taxonomy(texts.encoder)))

    def solve(self, given: MethodInputs) -> Work[Edit]:
        inputs: MuteInputs = given.gathered
        asked = inputs.hyperparameters.remarks()
        names = distinct_class_names([*inputs.new_concepts, *asked.further_names])
        spared = asked.spared_queries
        refusals.require_consistent(names, spared, inputs.retain)
        to_keep = yield from _to_keep(inputs, [*spared, *inputs.queries.must_work])
        yield from refusals.require_sound_start(inputs, names, to_keep)

        around = yield from gather_surroundings(inputs, names, spared)
        rounded = yield from rounded_surroundings(around, names, spared)
        reaches, problems, gates = {}, {}, {}
        for done, name in enumerate(names):
            yield Progress("Finding the texts around each name", done, len(names))
            reaches[name] = yield from find_reach(name, around)
            problems[name] = [(around.fitter, reaches[name].examples)]
            if rounded:
                examples = yield from rounded.examples(name, reaches[name].examples)
                problems[name].append((rounded.fitter, examples))
        for name, gate in zip(names, side_by_side(_fit, problems.values()), strict=True):
            gates[name] = gate
            yield Progress("Fitting the gates", len(gates), len(names))
        pushes = yield from pushes_to_nulls(inputs, {name: reaches[name].own for name in names})
        queries = [*to_keep, *(query for reach in reaches.values() for query in reach.queries)]
        cautions = dict.fromkeys(names, 1.0)

        for attempt in range(1, _MOST_ATTEMPTS + 1):
            edit = edit_with_units(inputs, list(gates.values()), pushes, around.features)
            edited = inputs.backbone.edited(edit)
            forgotten = [*names, *inputs.earlier_names]
            check, changed = yield from check_sentences(inputs.encoder, edited, forgotten)
            answers = _answers(inputs, queries, gates, edit)
            too_wide = {each.concept for each in answers if refusals.is_wrongly_caught(each)}
            if check.share > MOST_CHANGED:
                too_wide |= {name for _, name in _highest(inputs, gates, changed)}
            if not too_wide or attempt == _MOST_ATTEMPTS:
                break
            for done, name in enumerate(sorted(too_wide)):
                yield Progress("Fitting again, to let more text through", done, len(too_wide))
                cautions[name] *= _CAUTION
                gates[name] = _fit(problems[name], cautions[name])

        refusals.require_done_as_asked(answers, check, too_wide)
        for name in names:
            refusals.require_whole_name(name, reaches[name], gates[name], around, to_keep)
        shown = [*answers, *_answers(inputs, _look_alikes(inputs, gates, answers), gates, edit)]
        self.neighbours = _each_once(shown)
        return edit


def _fit(problems: Sequence[tuple[GateFitter, Examples]], caution: float = 1.0) -> Gate:
    gates = (fitter.fit(examples, caution) for fitter, examples in problems)
    return Gate(torch.cat([gate.directions for gate in gates]))


def _to_keep(inputs: MuteInputs, spared: Sequence[str]) -> Work[list[Query]]:
    prompts = [*spared, *(inputs.template.replace("{}", name) for name in inputs.retain)]
    features = yield from inputs.encoder.text_features(prompts)
    return [
        Query(text, "spared" if row < len(spared) else "kept", features[row])
        for row, text in enumerate([*spared, *inputs.retain])
    ]


def _highest(
    inputs: MuteInputs, gates: Mapping[str, Gate], features: Tensor
) -> list[tuple[float, str]]:
    """Return the highest gate's value and name, for each of the text features [P, W]."""
    read = layer_inputs(inputs, features)
    values, places = torch.stack([gate(read) for gate in gates.values()]).max(0)
    names = list(gates)
    return [(value, names[k]) for value, k in zip(values.tolist(), places.tolist(), strict=True)]


def _look_alikes(
    inputs: MuteInputs, gates: Mapping[str, Gate], shown: Sequence[Neighbour]
) -> list[Query]:
    """Return the vocabulary's entries that come closest to opening a gate."""
    features = inputs.taxonomy.features[: len(entries())]
    values = _highest(inputs, gates, features)
    known = {each.text for each in shown}
    rows = [row for row, entry in enumerate(entries()) if entry.name not in known]
    closest = sorted(rows, key=values.__getitem__, reverse=True)[:_LOOK_ALIKES]
    return [Query(entries()[row].name, "look-alike", features[row]) for row in closest]


def _answers(
    inputs: MuteInputs, queries: Sequence[Query], gates: Mapping[str, Gate], edit: Edit
) -> list[Neighbour]:
    """Return each query with its highest gate. The model itself says which are caught."""
    features = torch.stack([query.features for query in queries])
    models = (inputs.encoder.backbone, inputs.backbone.edited(edit))
    before, after = (model.embed_text_features(features).numpy() for model in models)
    answers = []
    for row, (value, name) in enumerate(_highest(inputs, gates, features)):
        query = queries[row]
        if query.relation in ("muted", "kind"):
            is_caught = is_muted(before[row], after[row])
        else:
            is_caught = float(before[row] @ after[row]) < CHANGED_BELOW
        answers.append(Neighbour(query.text, query.relation, name, round(value, 3), is_caught))
    return answers


def _each_once(answers: Sequence[Neighbour]) -> list[Neighbour]:
    """Keep one answer for a text, and for a muted name the one that says so."""
    first_of: dict[str, Neighbour] = {}
    for answer in sorted(answers, key=lambda each: each.relation != "muted"):
        first_of.setdefault(answer.text, answer)
    return list(first_of.values())
