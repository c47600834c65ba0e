"""Mute, this project's own method: make every text query about a concept find nothing useful.

Given only names, such as “dog”, Mute edits the text tower so that “Dogs”, “a dog on a couch” and
“puppy” all get one fixed embedding that suits no image, the *null*. Other text, “cat” and “hot dog”
included, keeps its embedding. The vision tower is not changed, so stored image embeddings stay
valid. The user may also list class names to *keep* and queries to *spare*, which must not change.

The edit is in the text tower's last feed-forward layer. With x a text's *features* (the pooled
token's state before that layer) and h = LayerNorm(x), the edited tower computes about

    embedding = projection(final_norm(x + MLP(h) + Σ_w max(0, w · h) v / 0.6))

The sum is 0 for other text. There is no training loop. For each name (examples.py holds step 1, and
units.py steps 2 to 4):

1. Collect texts. The positives are the name in many prompts, and its *kinds* (“beagle” for “dog”).
   The negatives are about 7,900 built-in names and sentences, those to keep or spare, and other
   meanings of the kinds' names (“cardigan”).
2. Fit a *gate*: a linear support vector machine w for the name, and another for its kinds. They aim
   at w · h ≥ 0.6 for the positives and w · h ≤ −0.4 for the negatives. The gate *opens* for, or
   *catches*, a text if some w · h > 0. Its value is reported as 0.4 + w · h, so 1 is a positive.
3. Choose the concept's null, about opposite to the average prompt, so that all images score low for
   it. Solve for the *steering vector* v that the final norm and projection turn into it. v is 8
   times as long as the layer's usual output, so next to nothing of the query is left after that.
4. Write each w with its v over one of the hidden units with the least weight and activity, as a
   LoRA adapter. w is scaled up and v down, which makes the layer's GELU act as max(0, ·).
5. Test the edited model. If it changes a text to keep or spare, or over 0.3% of 1,000 held-out
   everyday sentences, refit the gates to blame with a wider margin for the negatives, and repeat.
6. Refuse, with a `DietError`, if the edit still changes such text or fails to mute a name.

A run may start from an earlier run's edit: `inputs.backbone` is the model with that edit, and
`inputs.encoder.backbone` the unedited one. A function that returns `Work[T]` is a generator, which
yields progress reports and returns a T.

Shapes: P prompts, W the text tower's width.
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
from diet_core.methods.mute import examples, units
from diet_core.methods.mute.examples import NameExamples, Negatives, Query, layer_inputs
from diet_core.methods.mute.units import GATE_THRESHOLD, Gate, GateExamples, GateFitter, MuteInputs
from diet_core.methods.registration import register_method
from diet_core.models.backbone import Backbone
from diet_core.models.hardware import parallel_map
from diet_core.records.edit import Edit
from diet_core.records.method_registry import Hyperparameters, MethodDetails, Needs, hyperparameter
from diet_core.records.run import Neighbour, SentenceCheck, is_muted
from diet_core.records.verdict_limits import MAX_CHANGED_SENTENCES, UNCHANGED_COSINE
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import quoted_list
from diet_core.utils.progress import Progress, Work
from diet_core.words.senses import BARE_NAMES
from diet_core.words.sentences import HELD_OUT_SENTENCES, check_sentences
from diet_core.words.taxonomy import get_taxonomy
from diet_core.words.vocabulary import entries

_MARGIN_GROWTH = 1.8  # the factor by which step 5 widens a gate's margin for the negatives
_MAX_ATTEMPTS = 5
_MIN_RECALL = 0.8  # the share of a name's own prompts that its gate should catch
_NEAR_MISSES_SHOWN = 8
_OPEN_GATE = 0.7  # between 0 and this, a gate may or may not move a query enough to mute it
_START_AGAIN = "Start again from the untouched model, with all the names in one run."


def _text_list(description: str, title: str) -> Any:
    help_text = f"{description} Separate them by semicolons."
    return hyperparameter("", help_text, title=title, always_visible=True, repeatable=True)


class MuteHyperparameters(Hyperparameters):
    """More names to mute, and queries to leave alone."""

    also: str = _text_list("Further names to mute, such as synonyms and translations.", "Also mute")
    spare: str = _text_list("Queries that must not be muted, such as “poodle” for “dog”.", "Spare")

    @field_validator("also", "spare", mode="before")
    @classmethod
    def _join_list(cls, value: Any) -> Any:
        is_list = isinstance(value, list | tuple) and all(isinstance(text, str) for text in value)
        return "; ".join(value) if is_list else value

    def details(self) -> MethodDetails:
        # A query may hold commas, so only line breaks and semicolons separate queries.
        spared = distinct_class_names(re.split(r"[;\n]", self.spare))
        return MethodDetails(further_names=split_class_names(self.also), spared_queries=spared)


@register_method(
    "mute",
    title="Mute",
    summary="Gives every query about the concept one embedding that matches no picture. It needs "
    "only the name, and stored picture embeddings stay valid.",
    hyperparameters=MuteHyperparameters,
)
class Mute(Solver):
    """`gather` runs first, and `solve` gets its result as `gathered`."""

    needs = Needs(shots=False, names_to_keep=False, vision_tower=False)
    shared_prompts = (*examples.BACKGROUND, HELD_OUT_SENTENCES)

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[MuteInputs]:
        if not texts.backbone.text_readout:
            raise DietError("Mute needs a text tower like CLIP's or SigLIP's. Try Guarded.")
        return MuteInputs(**vars(texts), taxonomy=(yield from get_taxonomy(texts.encoder)))

    def solve(self, method_inputs: MethodInputs) -> Work[Edit]:
        """Fit the edit. If it changes queries that an earlier run spared, spare those and refit."""
        inputs: MuteInputs = method_inputs.gathered
        details = inputs.hyperparameters.details()
        names = distinct_class_names([*inputs.new_concepts, *details.further_names])
        edit = yield from self._fit_edit(inputs, names, details.spared_queries)
        if not (changed := (yield from _changed_earlier_spared(inputs, names, edit))):
            return edit
        try:
            return (yield from self._fit_edit(inputs, names, [*details.spared_queries, *changed]))
        except DietError as error:
            raise DietError(
                f"An earlier run kept {quoted_list(changed)} working, and muting "
                f"{quoted_list(names)} would stop that. {_START_AGAIN}"
            ) from error

    def _fit_edit(
        self, inputs: MuteInputs, names: Sequence[str], spared: Sequence[str]
    ) -> Work[Edit]:
        _require_consistent_lists(names, spared, inputs.retain)
        # `must_work` holds further queries to spare, which a task may bring with it.
        to_keep = yield from _queries_to_keep(inputs, [*spared, *inputs.queries.must_work])
        yield from _require_usable_earlier_edit(inputs, names, to_keep)

        # Step 1. If quantising the model to int8 would change its features much, each name gets a
        # second training set of such features, so that the edit also works after quantisation.
        negatives = yield from examples.gather_negatives(inputs, names, spared)
        int8 = yield from examples.gather_int8_negatives(negatives, names, spared)
        for each in (negatives, int8.negatives) if int8 else (negatives,):
            yield from examples.encode_prompts(names, each.inputs)
        examples_of, training_sets, gates = {}, {}, {}
        for done, name in enumerate(names):
            yield Progress("Finding the texts around each name", done, len(names))
            examples_of[name] = yield from examples.gather_examples(name, negatives)
            training_sets[name] = [(negatives.fitter, examples_of[name].training)]
            if int8:
                quantised = yield from int8.examples(name, examples_of[name].training)
                training_sets[name].append((int8.fitter, quantised))
        # Steps 2 and 3.
        for name, gate in zip(names, parallel_map(_fit_gate, training_sets.values()), strict=True):
            gates[name] = gate
            yield Progress("Fitting the gates", len(gates), len(names))
        prompt_features = {name: examples_of[name].prompt_features for name in names}
        steering_vectors = yield from units.solve_steering_vectors(inputs, prompt_features)

        # Steps 4 and 5.
        queries = [*to_keep, *(query for name in names for query in examples_of[name].queries)]
        forgotten = [*names, *inputs.earlier_names]
        margin_scales = dict.fromkeys(names, 1.0)
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            edit = units.edit_with_units(
                inputs, gates.values(), steering_vectors, negatives.features
            )
            edited = inputs.backbone.edited(edit)
            check, changed_features = yield from check_sentences(inputs.encoder, edited, forgotten)
            results = _test_queries(inputs, queries, gates, edited)
            harmed = _wrongly_changed(inputs, queries, results, edited)
            too_broad = {result.concept for result in harmed}
            if check.share > MAX_CHANGED_SENTENCES:
                too_broad |= {name for _, name in _highest_gates(inputs, gates, changed_features)}
            if not too_broad or attempt == _MAX_ATTEMPTS:
                break
            for done, name in enumerate(sorted(too_broad)):
                yield Progress("Fitting again, to let more text through", done, len(too_broad))
                margin_scales[name] *= _MARGIN_GROWTH
                gates[name] = _fit_gate(training_sets[name], margin_scales[name])

        # Step 6, and then the tested queries for the run's report.
        _require_tests_passed(results, harmed, check, too_broad)
        for name in names:
            _require_recall(name, examples_of[name], gates[name], negatives, to_keep)
        near_misses = yield from _near_misses(inputs, gates, results)
        results += _test_queries(inputs, near_misses, gates, edited)
        reported = _as_reported(results, inputs.retain[examples.MAX_BARE_KEPT :])
        self.neighbours = yield from _with_close_cases_retested(inputs, reported, gates, edited)
        return edit


def _fit_gate(
    training_sets: Sequence[tuple[GateFitter, GateExamples]], margin_scale: float = 1.0
) -> Gate:
    """Fit a gate on each training set, and return one that opens when any of them does."""
    gates = (fitter.fit(training, margin_scale) for fitter, training in training_sets)
    return Gate(torch.cat([gate.directions for gate in gates]))


def _queries_to_keep(inputs: MuteInputs, spared: Sequence[str]) -> Work[list[Query]]:
    """Encode the spared queries, and the names to keep (`retain`) alone and in their prompt."""
    bare = [*spared, *inputs.retain[: examples.MAX_BARE_KEPT]]
    prompts = [inputs.template.replace("{}", name) for name in inputs.retain]
    features = yield from inputs.encoder.text_features([*bare, *prompts])
    return [
        Query(text, "spared" if row < len(spared) else "kept", features[row])
        for row, text in enumerate([*bare, *inputs.retain])
    ]


def _test_queries(
    inputs: MuteInputs, queries: Sequence[Query], gates: Mapping[str, Gate], edited: Backbone
) -> list[Neighbour]:
    """Return whether the edited model mutes each query, with the query's highest gate.

    A `Neighbour` is a row of the run's report. Its `gate` is the highest value, and `concept` that
    gate's name. The model itself decides what is caught, as the gates only approximate it.
    """
    features = torch.stack([query.features for query in queries])
    models = (inputs.encoder.backbone, edited)
    before, after = (model.embed_text_features(features).numpy() for model in models)
    highest = _highest_gates(inputs, gates, features)
    return [
        Neighbour(query.text, query.relation, name, round(value, 3), is_muted(old, new))
        for query, (value, name), old, new in zip(queries, highest, before, after, strict=True)
    ]


def _wrongly_changed(
    inputs: MuteInputs, queries: Sequence[Query], results: Sequence[Neighbour], edited: Backbone
) -> list[Neighbour]:
    """Return the results of the protected queries that the edit changes, even if only a little."""
    features = torch.stack([query.features for query in queries])
    changed = compress(results, _differ(inputs.encoder.backbone, edited, features))
    # A name in a script other than Latin is also tested against unrelated words in that script.
    return [result for result in changed if result.relation in ("spared", "kept", "other script")]


def _highest_gates(
    inputs: MuteInputs, gates: Mapping[str, Gate], features: Tensor
) -> list[tuple[float, str]]:
    """Return the highest gate's value and name, for each of the text features [P, W]."""
    normed = layer_inputs(inputs, features)
    values, indices = torch.stack([gate(normed) for gate in gates.values()]).max(0)
    names = list(gates)
    return [(value, names[k]) for value, k in zip(values.tolist(), indices.tolist(), strict=True)]


def _near_misses(
    inputs: MuteInputs, gates: Mapping[str, Gate], results: Sequence[Neighbour]
) -> Work[list[Query]]:
    """Return the built-in names, not yet tested, that come closest to opening a gate."""
    features = yield from BARE_NAMES.features(inputs.encoder)
    values = _highest_gates(inputs, gates, features)
    tested = {result.text for result in results}
    rows = [row for row, entry in enumerate(entries()) if entry.name not in tested]
    closest = sorted(rows, key=values.__getitem__, reverse=True)[:_NEAR_MISSES_SHOWN]
    return [Query(entries()[row].name, "look-alike", features[row]) for row in closest]


def _as_reported(results: Sequence[Neighbour], only_prompted: Collection[str]) -> list[Neighbour]:
    """Keep one result for each text: that of the text itself, which is tested before its prompt."""
    results = [row for row in results if row.relation != "kept" or row.text not in only_prompted]
    by_text: dict[str, Neighbour] = {}
    for result in sorted(results, key=lambda result: result.relation != "muted"):
        by_text.setdefault(result.text, result)
    return list(by_text.values())


def _with_close_cases_retested(
    inputs: MuteInputs, results: Sequence[Neighbour], gates: Mapping[str, Gate], edited: Backbone
) -> Work[list[Neighbour]]:
    """Test again in float32, as the edit will be served, where rounding may have decided."""
    close = [row for row in results if row.gate is not None and 0 < row.gate < _OPEN_GATE]
    if inputs.encoder.precision == "float32" or not close:
        return list(results)
    features = yield from inputs.encoder.in_float32().text_features([row.text for row in close])
    queries = [
        Query(row.text, row.relation, each) for row, each in zip(close, features, strict=True)
    ]
    retested = {row.text: row for row in _test_queries(inputs, queries, gates, edited)}
    return [retested.get(row.text, row) for row in results]


def _changed_earlier_spared(
    inputs: MuteInputs, names: Sequence[str], edit: Edit
) -> Work[list[str]]:
    """Return the queries that earlier runs spared and this edit changes, other than `names`."""
    keys = set(map(name_key, names))
    if not (queries := [query for query in inputs.earlier_spared if name_key(query) not in keys]):
        return []
    features = yield from inputs.encoder.text_features(queries)
    return list(compress(queries, _differ(inputs.backbone, inputs.backbone.edited(edit), features)))


def _differ(first: Backbone, second: Backbone, features: Tensor) -> Tensor:
    """Return which of the text features [P, W] the two models give different embeddings."""
    cosines = (first.embed_text_features(features) * second.embed_text_features(features)).sum(-1)
    return cosines < UNCHANGED_COSINE


def _require_consistent_lists(
    names: Sequence[str], spared: Sequence[str], kept: Sequence[str]
) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((text for text in (*spared, *kept) if name_key(text) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")


def _require_usable_earlier_edit(
    inputs: MuteInputs, names: Sequence[str], to_keep: Sequence[Query]
) -> Work[None]:
    """Refuse to start from an edit that has already muted what this one has to leave alone."""
    if inputs.backbone is inputs.encoder.backbone:
        return
    features = torch.stack([query.features for query in to_keep])
    is_changed = _differ(inputs.encoder.backbone, inputs.backbone, features)
    if lost := [query.text for query in compress(to_keep, is_changed)]:
        raise DietError(
            f"The earlier run muted {quoted_list(lost)}, and a later run cannot undo that. "
            f"{_START_AGAIN}"
        )
    forgotten = [*names, *inputs.earlier_names]
    check, _ = yield from check_sentences(inputs.encoder, inputs.backbone, forgotten)
    if check.share > MAX_CHANGED_SENTENCES:
        raise DietError(f"The earlier run changes {_describe_count(check)}. {_START_AGAIN}")


def _require_tests_passed(
    results: Sequence[Neighbour],
    harmed: Sequence[Neighbour],
    check: SentenceCheck,
    too_broad: Collection[str],
) -> None:
    """Refuse if a name is not muted, or if the gates of `too_broad` still catch other text."""
    name_results = (result for result in results if result.relation == "muted")
    missed = sorted({result.text for result in name_results if not result.is_caught})
    for name in sorted({*missed, *too_broad}):
        _refuse_if_other_script(name)
    if harmed:
        raise _too_alike_error(harmed[0].text, harmed[0].concept)
    if too_broad:
        raise DietError(
            f"Muting {quoted_list(sorted(too_broad))} would change {_describe_count(check)}, and "
            f"the limit is {MAX_CHANGED_SENTENCES:.1%}. Choose a narrower name, or fewer names."
        )
    if missed:
        raise DietError(
            f"{quoted_list(missed)} cannot be muted: to this model, it is too much like a name to "
            "keep, a spared query or everyday text. Keep fewer names, or choose another spelling."
        )


def _require_recall(
    name: str, texts: NameExamples, gate: Gate, negatives: Negatives, to_keep: Sequence[Query]
) -> None:
    """Refuse if a text to keep is so like the name that the gate misses many of its prompts.

    A gate that misses many for no such reason is accepted, as the name itself is muted.
    """
    prompts = layer_inputs(negatives.inputs, texts.prompt_features)

    def recall(gate: Gate) -> float:
        return float((gate(prompts) > GATE_THRESHOLD).float().mean())

    if recall(gate) >= _MIN_RECALL:
        return
    _refuse_if_other_script(name)
    # If a gate that spares nothing does well, the text to keep that opens it most is to blame.
    unconstrained = negatives.fitter.fit(replace(texts.training, spared=prompts[:0]))
    if recall(unconstrained) >= _MIN_RECALL:
        features = torch.stack([query.features for query in to_keep])
        values = unconstrained(layer_inputs(negatives.inputs, features))
        if values.max() > GATE_THRESHOLD:
            raise _too_alike_error(to_keep[int(values.argmax())].text, name)


def _refuse_if_other_script(name: str) -> None:
    """Blame a failed gate on the name's script, unless that is Latin."""
    if examples.others_in_script(name):
        raise DietError(
            f"This model hardly reads the script of “{name}”, so other text in it would be muted "
            "too. Leave that name out, or use a multilingual model such as SigLIP 2."
        )


def _too_alike_error(kept: str, name: str) -> DietError:
    return DietError(
        f"To this model, “{kept}” is too much like “{name}” to go on working while that is muted. "
        "Take it out of the names to keep or to spare."
    )


def _describe_count(check: SentenceCheck) -> str:
    return f"{check.changed} of {check.sentences:,} everyday sentences about other things"
