"""Mute: a gated unit in the last text block for each name.

A unit's *gate* opens for queries about its name, and its push swamps all else, so that the final
norm gives each of those queries one null embedding.

Shapes: P prompts, W width, D dimensions.

When Mute refuses: it never saves an edit that mutes other text, or fails to mute a name.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import torch
from pydantic import field_validator
from torch import Tensor

from diet_core.data import limits
from diet_core.data.class_names import distinct_class_names, name_key, split_class_names
from diet_core.methods.base import MethodInputs, Solver, TextInputs
from diet_core.methods.mute.examples import (
    BACKGROUND,
    NameExamples,
    Negatives,
    Query,
    find_reach,
    gather_negatives,
    layer_inputs,
    others_in_script,
    rounded_surroundings,
)
from diet_core.methods.mute.units import (
    OPENS_AT,
    Gate,
    GateExamples,
    GateFitter,
    MuteInputs,
    edit_with_units,
    pushes_to_nulls,
)
from diet_core.methods.registration import register_method
from diet_core.models.hardware import parallel_map
from diet_core.records.edit import Edit
from diet_core.records.method_registry import Hyperparameters, MethodDetails, Needs, hyperparameter
from diet_core.records.run import Neighbour, SentenceCheck, is_muted
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import quoted_list
from diet_core.utils.progress import Progress, Work
from diet_core.words.sentences import CHANGED_BELOW, HELD_OUT, MOST_CHANGED, check_sentences
from diet_core.words.taxonomy import get_taxonomy
from diet_core.words.vocabulary import entries

_CAUTION = 1.8  # times as far, that a gate which catches too much then keeps from other text
_MOST_ATTEMPTS = 5
_LOOK_ALIKES = 8  # to show


_ENOUGH_CAUGHT = 0.8  # of a name's own prompts
_START_AGAIN = "Start again from the untouched model, with all the names in one run."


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

    def details(self) -> MethodDetails:
        # A query may hold commas, so only lines and semicolons part them.
        spared = distinct_class_names(re.split(r"[;\n]", self.spare))
        return MethodDetails(further_names=split_class_names(self.also), spared_queries=spared)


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
        asked = inputs.hyperparameters.details()
        names = distinct_class_names([*inputs.new_concepts, *asked.further_names])
        edit = yield from self._fit_edit(inputs, names, asked.spared_queries)
        if not (broken := (yield from _broken_promises(inputs, names, edit))):
            return edit
        try:
            return (yield from self._fit_edit(inputs, names, [*asked.spared_queries, *broken]))
        except DietError as error:
            raise DietError(
                f"An earlier run kept {quoted_list(broken)} working, and muting "
                f"{quoted_list(names)} would stop that. {_START_AGAIN}"
            ) from error

    def _fit_edit(
        self, inputs: MuteInputs, names: Sequence[str], spared: Sequence[str]
    ) -> Work[Edit]:
        require_consistent(names, spared, inputs.retain)
        to_keep = yield from _to_keep(inputs, [*spared, *inputs.queries.must_work])
        yield from require_sound_start(inputs, names, to_keep)

        around = yield from gather_negatives(inputs, names, spared)
        rounded = yield from rounded_surroundings(around, names, spared)
        reaches, problems, gates = {}, {}, {}
        for done, name in enumerate(names):
            yield Progress("Finding the texts around each name", done, len(names))
            reaches[name] = yield from find_reach(name, around)
            problems[name] = [(around.fitter, reaches[name].examples)]
            if rounded:
                examples = yield from rounded.examples(name, reaches[name].examples)
                problems[name].append((rounded.fitter, examples))
        for name, gate in zip(names, parallel_map(_fit, problems.values()), strict=True):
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
            too_wide = {each.concept for each in answers if is_wrongly_caught(each)}
            if check.share > MOST_CHANGED:
                too_wide |= {name for _, name in _highest(inputs, gates, changed)}
            if not too_wide or attempt == _MOST_ATTEMPTS:
                break
            for done, name in enumerate(sorted(too_wide)):
                yield Progress("Fitting again, to let more text through", done, len(too_wide))
                cautions[name] *= _CAUTION
                gates[name] = _fit(problems[name], cautions[name])

        require_done_as_asked(answers, check, too_wide)
        for name in names:
            require_whole_name(name, reaches[name], gates[name], around, to_keep)
        shown = [*answers, *_answers(inputs, _look_alikes(inputs, gates, answers), gates, edit)]
        self.neighbours = _each_once(shown)
        return edit


def _fit(problems: Sequence[tuple[GateFitter, GateExamples]], caution: float = 1.0) -> Gate:
    gates = (fitter.fit(examples, caution) for fitter, examples in problems)
    return Gate(torch.cat([gate.directions for gate in gates]))


def _broken_promises(inputs: MuteInputs, names: Sequence[str], edit: Edit) -> Work[list[str]]:
    """Return the queries that earlier runs spared and this edit changes, unless it names them."""
    keys = set(map(name_key, names))
    if not (queries := [query for query in inputs.earlier_spared if name_key(query) not in keys]):
        return []
    features = yield from inputs.encoder.text_features(queries)
    models = (inputs.backbone, inputs.backbone.edited(edit))
    before, after = (model.embed_text_features(features) for model in models)
    return list(compress(queries, (before * after).sum(-1) < CHANGED_BELOW))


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


def require_consistent(names: Sequence[str], spared: Sequence[str], kept: Sequence[str]) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((each for each in (*spared, *kept) if name_key(each) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")


def require_sound_start(
    inputs: MuteInputs, names: Sequence[str], to_keep: Sequence[Query]
) -> Work[None]:
    """Refuse to go on from an edit that has already muted what this one has to leave alone."""
    if inputs.backbone is inputs.encoder.backbone:
        return
    features = torch.stack([query.features for query in to_keep])
    models = (inputs.encoder.backbone, inputs.backbone)
    before, after = (model.embed_text_features(features) for model in models)
    (rows,) = ((before * after).sum(-1) < CHANGED_BELOW).nonzero(as_tuple=True)
    if lost := [to_keep[row].text for row in rows]:
        raise DietError(
            f"The earlier run muted {quoted_list(lost)}, and a later run cannot undo that. "
            f"{_START_AGAIN}"
        )
    forgotten = [*names, *inputs.earlier_names]
    check, _ = yield from check_sentences(inputs.encoder, inputs.backbone, forgotten)
    if check.share > MOST_CHANGED:
        raise DietError(f"The earlier run changes {_counted(check)}. {_START_AGAIN}")


def is_wrongly_caught(answer: Neighbour) -> bool:
    return answer.is_caught and answer.relation in ("spared", "kept", "other script")


def require_done_as_asked(
    answers: Sequence[Neighbour], check: SentenceCheck, too_wide: Collection[str]
) -> None:
    """Refuse the edit if a name gets through, or if the gates of `too_wide` catch other text."""
    names = (each for each in answers if each.relation == "muted")
    missed = sorted({each.text for each in names if not each.is_caught})
    for name in sorted({*missed, *too_wide}):
        _require_readable(name)
    if stuck := next(filter(is_wrongly_caught, answers), None):
        raise _too_alike(stuck.text, stuck.concept)
    if too_wide:
        raise DietError(
            f"Muting {quoted_list(sorted(too_wide))} would change {_counted(check)}, and the "
            f"limit is {MOST_CHANGED:.1%}. Choose a narrower name, or fewer names."
        )
    if missed:
        raise DietError(
            f"{quoted_list(missed)} cannot be muted: to this model, it is too much like a name to "
            "keep, a spared query or everyday text. Keep fewer names, or choose another spelling."
        )


def require_whole_name(
    name: str, reach: NameExamples, gate: Gate, around: Negatives, to_keep: Sequence[Query]
) -> None:
    """Refuse if what has to be kept is so like the name that many of its wordings get through."""
    own = layer_inputs(around.inputs, reach.own)

    def share_caught(gate: Gate) -> float:
        return float((gate(own) > OPENS_AT).float().mean())

    if share_caught(gate) >= _ENOUGH_CAUGHT:
        return
    _require_readable(name)
    unhindered = around.fitter.fit(replace(reach.examples, spared=own[:0]))
    if share_caught(unhindered) >= _ENOUGH_CAUGHT:
        values = unhindered(layer_inputs(around.inputs, torch.stack([q.features for q in to_keep])))
        if values.max() > OPENS_AT:
            raise _too_alike(to_keep[int(values.argmax())].text, name)


def _require_readable(name: str) -> None:
    if others_in_script(name):
        raise DietError(
            f"This model hardly reads the script of “{name}”, so other text in it would be muted "
            "too. Leave that name out, or use a multilingual model such as SigLIP 2."
        )


def _too_alike(kept: str, name: str) -> DietError:
    return DietError(
        f"To this model, “{kept}” is too much like “{name}” to go on working while that is muted. "
        "Take it out of the names to keep or to spare."
    )


def _counted(check: SentenceCheck) -> str:
    return f"{check.changed} of {check.sentences:,} everyday sentences about other things"
