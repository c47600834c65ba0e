"""Guarded: two gated units of the readout for each concept.

Their *gate* opens for images like the shots, and their *push* brings the concept's score down into
the *crowd* of other images' scores, while every other name's score is held.

Shapes: N shots, C concepts, K retain classes, W width, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.config.hyperparameters import Hyperparameters, hyperparameter
from diet_core.config.registry import Needs
from diet_core.data.templates import QUERY_TEMPLATES, SENSE_TEMPLATES, TRAINING_TEMPLATES
from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective, TextInputs
from diet_core.methods.guarded.concept import Concept
from diet_core.methods.guarded.crowd import crowd_score
from diet_core.methods.guarded.gate import fit_gate
from diet_core.methods.guarded.push import solve_push
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower
from diet_core.models.gated_units import GatedTower, GatedUnit, unit_reading_standardised
from diet_core.progress import Work
from diet_core.records.neighbour import Neighbour
from diet_core.words.entries import entries
from diet_core.words.taxonomy import VOCABULARY, Forgotten, Taxonomy, get_taxonomy
from diet_core.words.well_known import WELL_KNOWN

_SMALLEST_FALL = 0.02  # in cosine, for a concept that the model hardly recognises
_SHARPNESS = 4
_TEMPLATES = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES, *SENSE_TEMPLATES)


class GuardedHyperparameters(Hyperparameters):
    """How narrowly the push aims."""

    spill: float = hyperparameter(
        0.0,
        "How far the pictures' scores for related names fall too, which stops more descriptions.",
        ge=0,
        le=1,
        step=0.05,
    )


@register_method(
    "guarded",
    title="Guarded",
    summary="A gate for pictures like the shots lowers this name alone, and holds its look-alikes.",
    hyperparameters=GuardedHyperparameters,
    learning_rate=0.07,
    all_blocks_learning_rate=0.07,
    epochs=30,
)
class Guarded(Method):
    """A pair of gated units for each concept, of which only the strength is trained.

    With s a shot's score for its concept, and Δ its change of score for a retain class, both in
    units of the concept's fall:

        L = mean (s − crowd)² + mean Δ²
    """

    needs = Needs(gated=True)
    shared_prompts = (VOCABULARY, WELL_KNOWN)

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[tuple[Taxonomy, list[Tensor], list[Tensor]]]:
        taxonomy = yield from get_taxonomy(texts.encoder)
        templated = yield from texts.in_templates(range(texts.num_concepts), _TEMPLATES)
        to_fail = []
        for name in texts.class_names[: texts.num_concepts]:
            to_fail.append((yield from texts.encoder.encode_text(texts.queries.to_fail(name))))
        return taxonomy, templated, to_fail

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.taxonomy, self.templated, self.to_fail = inputs.gathered
        untouched = EditedTower(inputs.split_point)
        self.readout = untouched.tower.readout
        batches = map(untouched.forward_blocks, inputs.shots.split(BATCH_SIZE))
        self.pooled = torch.cat([self.readout.pool(batch) for batch in batches])  # [N, W]
        self.before = F.normalize(self.readout.finish(self.pooled), dim=-1)  # [N, D]
        self.neighbours: list[Neighbour] = []
        self.crowds = self.pooled.new_zeros(inputs.num_concepts)
        self.falls = self.pooled.new_ones(inputs.num_concepts)
        groups = []
        for label in inputs.labels.unique().tolist():
            concept = self.concept(label)
            crowd = crowd_score(concept, self.taxonomy, inputs.retain_text_embeddings)
            fall = (concept.scores.mean() - crowd).clamp_min(_SMALLEST_FALL)
            self.crowds[label] = concept.scores.mean() - fall
            self.falls[label] = fall
            groups.append([unit.sharpened(_SHARPNESS) for unit in self.units(concept, fall)])
        self.model = GatedTower(inputs.split_point, groups, self.readout.mlp_norm(self.pooled))

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        inputs = self.inputs
        labels = inputs.labels[batch]
        cosines = inputs.cosines(embeddings)
        excess = cosines.gather(1, labels[:, None])[:, 0] - self.crowds[labels]
        drift = (cosines - inputs.cosines(self.before[batch]))[:, inputs.num_concepts :]
        forget = (excess / self.falls[labels]).square().mean()
        keep = (drift / self.falls[labels, None]).square().mean()
        return Objective(forget + keep, {"lowering": forget, "keeping": keep})

    def concept(self, label: int) -> Concept:
        """Look the concept's relatives up by its shots, and note them for the run's record."""
        inputs, taxonomy = self.inputs, self.taxonomy
        mask = inputs.labels == label
        forgotten = inputs.class_names[: inputs.num_concepts]
        name = forgotten[label]
        relatives = taxonomy.relatives_by_pictures(name, self.before[mask], Forgotten.of(forgotten))
        parents = [] if relatives.parent is None else [relatives.parent]
        well_known = taxonomy.well_known_near(self.before[mask].mean(0), forgotten)
        self.neighbours += [
            *(Neighbour(entries()[row].name, "parent", name) for row in parents),
            *(Neighbour(entries()[row].name, "look-alike", name) for row in relatives.look_alikes),
            *(Neighbour(each, "well-known", name) for each in well_known),
        ]
        listed = taxonomy.embeddings[[*taxonomy.both_prompts(parents), *relatives.look_alikes]]
        held = torch.cat([listed, torch.stack([*well_known.values()])]).to(self.pooled)
        templated = self.templated[label].to(self.pooled)
        return Concept(
            self.readout,
            self.pooled[mask],
            inputs.text_embeddings[label],
            templated[: -len(SENSE_TEMPLATES)],
            templated[-len(SENSE_TEMPLATES) :],
            self.to_fail[label].to(self.pooled),
            held,
            inputs.retain_text_embeddings,
        )

    def units(self, concept: Concept, fall: Tensor) -> list[GatedUnit]:
        """Return two units whose sum is  max(0, a) − max(0, a − b)  times the push.

        That is 0 while the gate a is shut, and saturates at b, the amount that this image needs.
        """
        inputs = self.inputs
        forgotten = inputs.text_embeddings[: inputs.num_concepts]
        push = solve_push(concept, fall, forgotten, self.taxonomy, inputs.hyperparameters.spill)
        gate, threshold = self.gate(concept)
        slope, offset = self.amount(concept, fall, push)
        norm = self.readout.mlp_norm
        return [
            unit_reading_standardised(norm, gate, threshold, push),
            unit_reading_standardised(norm, gate - slope, threshold + offset, -push),
        ]

    def gate(self, concept: Concept) -> tuple[Tensor, Tensor]:
        """Return the g and t of  a = g · n − t,  for standardised features n."""
        return fit_gate(concept, self.taxonomy.mean.to(self.pooled), self.inputs.generator)

    def amount(self, concept: Concept, fall: Tensor, push: Tensor) -> tuple[Tensor, Tensor]:
        """Return the s and c of  b = s · n + c,  which is 1 at the shots' mean.

        An image that scores higher gets more of the push, so that all land at about one score.
        """
        slope = concept.score_gradient(concept.prompt, concept.pooled, push) / fall
        return slope, 1 - slope @ concept.standardised.mean(0)
