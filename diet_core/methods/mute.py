"""Mute: this project's edit of the text tower, from names alone. docs/mute.md explains it.

Each name gets one hidden unit of the last text block. Its *gate* opens for queries about that
name, and its push swamps all else, so that the final norm gives each of them one null embedding.

Shapes: P prompts, V the taxonomy's prompts, W width, D dimensions.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import field_validator
from torch import Tensor

from diet_core.config.hyperparameters import Hyperparameters, repeatable
from diet_core.data import limits
from diet_core.data.class_names import distinct_class_names, name_key, split_class_names
from diet_core.data.templates import QUERY_TEMPLATES, SENSE_TEMPLATES, TRAINING_TEMPLATES
from diet_core.errors import DietError
from diet_core.methods.base import TextInputs, TextMethod
from diet_core.methods.mute_gates import Discriminator, Gate
from diet_core.methods.mute_nulls import NullMaker
from diet_core.methods.nearby_queries import Query, nearby_queries, other_scripts
from diet_core.methods.registration import register_method
from diet_core.models.gated_units import GatedUnit, UnitSwap
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.neighbour import Neighbour, is_muted
from diet_core.words.entries import entries, long_forms, rows_meaning, rows_named


class MuteHyperparameters(Hyperparameters):
    """More names to mute, and queries to leave alone."""

    also: str = repeatable(
        "Further names to mute, such as synonyms and other languages.", title="Also mute"
    )
    spare: str = repeatable("Queries that have to go on working.", title="Spare")

    @field_validator("also", "spare", mode="before")
    @classmethod
    def _as_one_text(cls, given: Any) -> Any:
        is_list = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
        return "; ".join(given) if is_list else given

    @property
    def spared_queries(self) -> list[str]:
        """A query may hold commas, so only lines and semicolons part them."""
        return distinct_class_names(re.split(r"[;\n]", self.spare))


@register_method(
    "mute",
    title="Mute",
    summary="Gives every query about the concept one null embedding. It needs only the name, and "
    "works on an index that exists.",
    hyperparameters=MuteHyperparameters,
)
class Mute(TextMethod):
    """A gated unit for each name, all of which push against the mean output of other prompts."""

    templates = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES, *SENSE_TEMPLATES)

    @staticmethod
    def further_names(hyperparameters: MuteHyperparameters) -> list[str]:
        return split_class_names(hyperparameters.also)

    def edit(self, inputs: TextInputs) -> Work[tuple[Edit, list[Neighbour]]]:
        if not (readout := inputs.backbone.text_readout):
            raise DietError("Mute needs a text tower like CLIP's or SigLIP's. Try Guarded.")
        self.inputs = inputs
        self.readout = readout
        self.device = inputs.backbone.device
        names = distinct_class_names(
            [*inputs.concepts, *self.further_names(inputs.hyperparameters)]
        )
        spared = inputs.hyperparameters.spared_queries
        _require_consistent(names, spared, inputs.retain)

        prompts = [self._prompts(name) for name in names]
        features = yield from inputs.encoder.text_features(
            [each for own in prompts for each in own]
        )
        features_by_name = dict(zip(names, features.split(list(map(len, prompts))), strict=True))
        gates = yield from self._gates(features_by_name, spared)
        edit = self._swap_units(list(gates.values()), self._pushes(features_by_name))
        queries = nearby_queries(inputs, names, spared, self._closest_entries(gates))
        return edit, (yield from self._answers(queries, gates, edit))

    def _prompts(self, name: str) -> list[str]:
        templates = dict.fromkeys([self.inputs.template, *self.templates])
        prompts = [template.replace("{}", name) for template in templates]
        prompts += [entries()[row].definition for row in rows_named(name)]
        for entry in long_forms(name):
            prompts += [entry.definition, f"{name} {entry.parent}"]
        return prompts

    def _layer_inputs(self, features: Tensor) -> Tensor:
        return self.readout.mlp_norm(features.to(self.device)).cpu().double()

    def _gates(
        self, features_by_name: Mapping[str, Tensor], spared: Sequence[str]
    ) -> Work[dict[str, Gate]]:
        inputs = self.inputs
        prompts = [inputs.template.replace("{}", name) for name in inputs.retain]
        prompts += [prompt for query in spared for prompt in self._prompts(query)]
        prompts += other_scripts(features_by_name)[::2]  # the other half tests the gates
        to_spare = self._layer_inputs((yield from inputs.encoder.text_features(prompts)))
        discriminator = Discriminator(self._layer_inputs(inputs.taxonomy.features))
        gates: dict[str, Gate] = {}
        for name, features in features_by_name.items():
            yield Progress("Fitting the gates", len(gates), len(features_by_name))
            same = inputs.taxonomy.both_prompts(rows_meaning(name))
            gates[name] = discriminator.fit(self._layer_inputs(features), same, to_spare)
        return gates

    def _pushes(self, features_by_name: Mapping[str, Tensor]) -> list[Tensor]:
        """Return each name's push. A further name shares that of the concept nearest to it."""
        untouched = self.inputs.encoder.backbone
        texts = torch.stack(
            [untouched.embed_text_features(own).mean(0) for own in features_by_name.values()]
        )
        concepts = self.inputs.concepts
        maker = NullMaker(untouched, self.inputs.taxonomy)
        pushes = [maker.push(name, text) for name, text in zip(concepts, texts, strict=False)]
        unit = F.normalize(texts, dim=-1)
        return [pushes[k] for k in (unit @ unit[: len(concepts)].T).argmax(-1).tolist()]

    def _swap_units(self, gates: Sequence[Gate], pushes: Sequence[Tensor]) -> Edit:
        units = [
            GatedUnit(
                gate.direction.float().to(self.device),
                (gate.origin @ gate.direction + gate.threshold).float().to(self.device),
                push,
            )
            for gate, push in zip(gates, pushes, strict=True)
        ]
        norm = self.readout.mlp_norm
        examples = norm(self.inputs.taxonomy.features.to(self.device))
        swap = UnitSwap(norm, self.readout.mlp, units, examples)
        backbone = self.inputs.backbone
        changes = zip(swap.layers.values(), swap.factors(swap.writes), strict=True)
        return backbone.low_rank_edit((backbone.slice_of(layer), *own) for layer, own in changes)

    def _closest_entries(self, gates: Mapping[str, Gate]) -> list[int]:
        """Return the taxonomy's entries, those that come closest to opening a gate first."""
        definitions = self._layer_inputs(self.inputs.taxonomy.features[: len(entries())])
        values = torch.stack([gate(definitions) for gate in gates.values()]).amax(0)
        return values.argsort(descending=True, stable=True).tolist()

    def _answers(
        self, queries: Sequence[Query], gates: Mapping[str, Gate], edit: Edit
    ) -> Work[list[Neighbour]]:
        """Return each query with its highest gate. The model itself says which are caught."""
        features = yield from self.inputs.encoder.text_features([each.prompt for each in queries])
        models = (self.inputs.encoder.backbone, self.inputs.backbone.edited(edit))
        before, after = (model.embed_text_features(features).numpy() for model in models)
        layer_inputs = self._layer_inputs(features)
        values = {name: gate(layer_inputs).tolist() for name, gate in gates.items()}
        answers = []
        for row, query in enumerate(queries):
            value, name = max((own[row], name) for name, own in values.items())
            is_caught = is_muted(before[row], after[row])
            answers.append(Neighbour(query.text, query.relation, name, round(value, 3), is_caught))
        return answers


def _require_consistent(names: Sequence[str], spared: Sequence[str], kept: Sequence[str]) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((each for each in (*spared, *kept) if name_key(each) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")
