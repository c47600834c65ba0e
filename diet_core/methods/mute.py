"""Mute: this project's edit of the text tower, from names alone. docs/mute.md explains it.

Each name gets one hidden unit of the last text block. Its *gate* opens for queries about that
name, and its push swamps all else, so that the final norm gives each of them one null embedding.

Shapes: P prompts, V the taxonomy's prompts, W width.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import field_validator
from torch import Tensor

from diet_core.config.hyperparameters import Hyperparameters, repeatable
from diet_core.data import limits
from diet_core.data.class_names import distinct_class_names, name_key, split_class_names
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.errors import DietError
from diet_core.geometry.subspace import second_moment
from diet_core.methods.base import TextInputs, TextMethod
from diet_core.methods.nearby_queries import Query, nearby_queries
from diet_core.methods.registration import register_method
from diet_core.models.gated_units import GatedUnit, UnitSwap
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.neighbour import Neighbour
from diet_core.taxonomy.entries import entries, rows_meaning, rows_named

# Chosen on the tuning concepts.
_OPENS_AT = 0.52  # from the mean of all names (0) to the name's own prompts (1)
_RIDGE = 0.5  # of the mean eigenvalue
_NEAREST = 30  # prompts, which get a weight of their own
_NEAREST_WEIGHT = 0.5
_TEMPLATES_WEIGHT = 0.3
_SPARED_WEIGHT = 3.0
_MARGIN = 0.1  # that the name's own prompts, and the spared ones, keep from the threshold
_REFITS = 3
_PUSH = 500  # in lengths of the layer's output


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


@dataclass(frozen=True)
class Gate:
    """A linear function of the layer's input h, which opens above `threshold`."""

    direction: Tensor  # [W]
    origin: Tensor  # [W], the mean of all names
    threshold: float

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return (inputs - self.origin) @ self.direction


class Discriminator:
    """A fitter of gates that tell a name's prompts from all the taxonomy's."""

    def __init__(self, background: Tensor) -> None:  # [V, W]
        self.origin = background.mean(0)
        self.background = background - self.origin
        self.scatter = self.background.T @ self.background

    def fit(self, own: Tensor, same: Sequence[int], spared: Tensor) -> Gate:
        """Return the w of least  wᵀ S w  for which the name's mean prompt gives 1.

        S sums the second moments of what has to give 0: all the background but its rows `same`,
        the nearest rows again, the templates' differences, and `spared` rows that came too close.
        """
        target = own.mean(0) - self.origin
        likeness = F.normalize(self.background, dim=-1) @ target
        likeness[list(same)] = -torch.inf
        left_out = self.background[list(same)]
        moment = (self.scatter - left_out.T @ left_out) / len(self.background)
        moment.diagonal().add_(_RIDGE * moment.diagonal().mean())
        moment += _NEAREST_WEIGHT * second_moment(self.background[likeness.topk(_NEAREST).indices])
        moment += _TEMPLATES_WEIGHT * second_moment(own - own.mean(0))
        for _ in range(_REFITS):
            direction = torch.linalg.solve(moment, target)
            direction /= direction @ target
            lowest = float(((own - self.origin) @ direction).min())
            gate = Gate(direction, self.origin, min(_OPENS_AT, max(lowest - _MARGIN, _MARGIN)))
            too_close = spared[gate(spared) > gate.threshold - _MARGIN] - self.origin
            if not len(too_close):
                break
            moment += _SPARED_WEIGHT * second_moment(too_close)
        return gate


@register_method(
    "mute",
    title="Mute",
    summary="Gives every query about the concept one null embedding. It needs only the name, and "
    "works on an index that exists.",
    hyperparameters=MuteHyperparameters,
)
class Mute(TextMethod):
    """A gated unit for each name, all of which push against the mean output of other prompts."""

    @staticmethod
    def further_names(hyperparameters: MuteHyperparameters) -> list[str]:
        return split_class_names(hyperparameters.also)

    def edit(self, inputs: TextInputs) -> Work[tuple[Edit, list[Neighbour]]]:
        self.inputs = inputs
        config: MuteHyperparameters = inputs.hyperparameters
        if not (readout := inputs.backbone.text_readout):
            raise DietError("Mute needs a text tower like CLIP's or SigLIP's. Try Guarded.")
        self.readout = readout
        names = distinct_class_names([*inputs.concepts, *self.further_names(config)])
        _require_consistent(names, config.spared_queries, inputs.retain)
        kept = [inputs.template.replace("{}", name) for name in inputs.retain]
        spared = [prompt for query in config.spared_queries for prompt in self._prompts(query)]
        spared_inputs = yield from self._layer_inputs([*kept, *spared])
        own_prompts = [self._prompts(name) for name in names]
        own_inputs = yield from self._layer_inputs([each for own in own_prompts for each in own])

        features = inputs.taxonomy.features.to(inputs.backbone.device)
        background = readout.mlp_norm(features)
        discriminator = Discriminator(background.cpu().double())
        gates = {}
        for name, own in zip(names, own_inputs.split(list(map(len, own_prompts))), strict=True):
            yield Progress("Fitting the gates", len(gates), len(names))
            same = inputs.taxonomy.both_prompts(rows_meaning(name))
            gates[name] = discriminator.fit(own, same, spared_inputs)

        queries = nearby_queries(
            inputs, names, config.spared_queries, self._highest(gates, background)
        )
        return self._units(list(gates.values()), features), (yield from self._asked(queries, gates))

    def _prompts(self, name: str) -> list[str]:
        templates = dict.fromkeys([self.inputs.template, *TRAINING_TEMPLATES])
        definitions = (entries()[row].definition for row in rows_named(name))
        return [*(template.replace("{}", name) for template in templates), *definitions]

    def _layer_inputs(self, prompts: Sequence[str]) -> Work[Tensor]:
        features = yield from self.inputs.encoder.text_features(prompts)
        return self.readout.mlp_norm(features.to(self.inputs.backbone.device)).cpu().double()

    def _highest(self, gates: dict[str, Gate], background: Tensor) -> list[int]:
        """Return the taxonomy's entries, those that come closest to opening a gate first."""
        definitions = background[: len(entries())].cpu().double()
        values = torch.stack([gate(definitions) for gate in gates.values()]).amax(0)
        return values.argsort(descending=True, stable=True).tolist()

    def _units(self, gates: Sequence[Gate], features: Tensor) -> Edit:
        """Return the edit that puts the gates into the layer."""
        untouched = self.inputs.encoder.backbone.text_readout
        assert untouched
        push = -_PUSH * untouched.output(features).mean(0)
        units = [
            GatedUnit(
                gate.direction.float().to(push.device),
                (gate.origin @ gate.direction + gate.threshold).float().to(push.device),
                push,
            )
            for gate in gates
        ]
        norm = self.readout.mlp_norm
        swap = UnitSwap(norm, self.readout.mlp, units, norm(features))
        backbone = self.inputs.backbone
        changes = zip(swap.layers.values(), swap.factors(swap.writes), strict=True)
        return backbone.low_rank_edit((backbone.slice_of(layer), *own) for layer, own in changes)

    def _asked(self, queries: Sequence[Query], gates: dict[str, Gate]) -> Work[list[Neighbour]]:
        """Return what the gates make of each query."""
        inputs = yield from self._layer_inputs([query.prompt for query in queries])
        values = torch.stack([gate(inputs) for gate in gates.values()], 1)  # [queries, names]
        thresholds = torch.tensor([gate.threshold for gate in gates.values()])
        excess, nearest = (values - thresholds).max(-1)
        return [
            Neighbour(query.text, query.relation, list(gates)[k], round(float(row[k]), 3), over > 0)
            for query, row, over, k in zip(
                queries, values, excess.tolist(), nearest.tolist(), strict=True
            )
        ]


def _require_consistent(names: Sequence[str], spared: Sequence[str], kept: Sequence[str]) -> None:
    if max(len(names), len(spared)) > limits.MUTED_NAMES:
        raise DietError(f"Mute takes up to {limits.MUTED_NAMES} names, and as many to spare.")
    keys = set(map(name_key, names))
    if both := next((each for each in (*spared, *kept) if name_key(each) in keys), None):
        raise DietError(f"“{both}” cannot be both muted and kept. Take it out of one list.")
