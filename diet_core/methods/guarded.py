"""Guarded: this project's method, with DIET's inputs. docs/guarded.md explains it.

Each concept gets two hidden units of the readout. Their *gate* opens for images like the shots,
and their *push* brings the concept's score down into the *crowd* of other images' scores, while
every other name's score is held.

Shapes: N shots, C concepts, K retain classes, V templates, W width, D dimensions.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data.templates import QUERY_TEMPLATES, TRAINING_TEMPLATES
from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower
from diet_core.models.gated_units import GatedTower, GatedUnit, unit_reading_standardised
from diet_core.records.neighbour import Neighbour
from diet_core.words.entries import entries, is_parent
from diet_core.words.taxonomy import Taxonomy

GUARDED_HAS_CHANGED = (
    "Guarded has changed since this was saved: it now holds look-alikes, and pushes less far. "
    "The figures will differ."
)

_SMALLEST_FALL = 0.02  # in cosine, for a concept that the model hardly recognises
_SMALLEST_SPREAD = 0.005  # of the shots' scores
_LIKENESS_OF_TWO_IMAGES = 0.9  # of one concept, which a single shot cannot tell
_USUAL_SPREAD = 0.05  # of the gate over a concept's images, as a share of its median
_USUAL_SPREAD_SHOTS = 16  # the weight of that prior
_NEWTON_STEPS = 4
_DAMPING = 1e-4


@dataclass(frozen=True)
class Concept:
    """A concept's shots, and the unit embeddings of the texts around it."""

    label: int
    pooled: Tensor  # [N, W], the readout's features before its feed-forward layer
    embeddings: Tensor  # [N, D], unit length
    prompt: Tensor  # [D]
    wordings: Tensor  # [V, D]
    look_alikes: Tensor  # [20, D]
    parent: Tensor  # [2 or 0, D]

    @property
    def scores(self) -> Tensor:  # [N]
        return self.embeddings @ self.prompt


@register_method(
    "guarded",
    title="Guarded",
    summary="A gate for pictures like the shots lowers this name alone, and holds its look-alikes.",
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

    template_neighbours = 0
    templates = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES)
    uses_taxonomy = True

    # Chosen on the tuning concepts.
    crowd_place = 0.25  # from the score of an unrelated name (0) to that of a look-alike (1)
    lead = 2.5  # of the best retain class over the crowd, in spreads of the shots' scores
    likeness = 1.0  # the weight in the gate of resembling the shots
    opens_at = 4.0  # in spreads of the gate, below the shots' median
    saturates_at = 2.0
    levelling = 1.4  # how much further an image falls for each step that it scores higher
    settling = 0.05  # of the fall, by which rival names sink too, so that none gains a tag
    # Weights of the scores that the push aims at. A retain class has 1.
    wording_weight = 1.0
    look_alike_weight = 0.3
    parent_weight = 2.0
    vocabulary_weight = 20.0  # of the mean square over the whole taxonomy
    ridge = 0.005

    def __init__(self, inputs: MethodInputs) -> None:
        assert inputs.taxonomy
        self.inputs = inputs
        self.taxonomy: Taxonomy = inputs.taxonomy
        untouched = EditedTower(inputs.split_point)
        self.readout = untouched.tower.readout
        batches = map(untouched.forward_blocks, inputs.shots.split(BATCH_SIZE))
        self.pooled = torch.cat([self.readout.pool(batch) for batch in batches])  # [N, W]
        self.before = F.normalize(self.readout.finish(self.pooled), dim=-1)  # [N, D]
        self.held_names: list[Neighbour] = []
        self.crowds = self.pooled.new_zeros(inputs.num_concepts)
        self.falls = self.pooled.new_ones(inputs.num_concepts)
        groups = []
        for label in inputs.labels.unique().tolist():
            concept = self.concept(label)
            fall = (concept.scores.mean() - self.crowd(concept)).clamp_min(_SMALLEST_FALL)
            self.crowds[label] = concept.scores.mean() - fall
            self.falls[label] = fall
            groups.append(self.units(concept))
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
        inputs = self.inputs
        mask = inputs.labels == label
        forgotten = inputs.class_names[: inputs.num_concepts]
        relatives = self.taxonomy.relatives_by_pictures(
            forgotten[label], self.before[mask], forgotten
        )
        parents = [] if relatives.parent is None else [relatives.parent]
        self.held_names += [
            Neighbour(
                entries()[row].name, "parent" if row in parents else "look-alike", forgotten[label]
            )
            for row in (*parents, *relatives.look_alikes)
        ]
        texts = self.taxonomy.embeddings.to(self.pooled.device)
        return Concept(
            label,
            self.pooled[mask],
            self.before[mask],
            inputs.text_embeddings[label],
            inputs.template_embeddings[label],
            texts[relatives.look_alikes],
            texts[self.taxonomy.both_prompts(parents)],
        )

    def crowd(self, concept: Concept) -> Tensor:
        """Return the score that other classes' images should have for the concept's name.

        There are no such images, so the shots' scores for other names stand in.
        """
        shot = concept.embeddings.mean(0)
        unrelated = (self.taxonomy.definitions.to(shot) @ shot).median()
        # A parent's look-alikes are kinds of it, and no part of the crowd.
        place = 0.0 if is_parent(self.inputs.class_names[concept.label]) else self.crowd_place
        crowd = torch.lerp(unrelated, (concept.look_alikes @ shot).mean(), place)
        # Some retain class has to win, even if all are unrelated.
        spread = concept.scores.std(correction=0).clamp_min(_SMALLEST_SPREAD)
        return crowd.minimum((self.inputs.retain_text_embeddings @ shot).max() - self.lead * spread)

    def units(self, concept: Concept) -> list[GatedUnit]:
        """Return two units whose sum is  max(0, a) − max(0, a − b)  times the push.

        That is 0 while the gate a is shut, and saturates at b, the amount that this image needs.
        """
        push = self.push(concept)
        gate, threshold = self.gate(concept)
        slope, offset = self.amount(concept, push)
        norm = self.readout.mlp_norm
        return [
            unit_reading_standardised(norm, gate, threshold, push),
            unit_reading_standardised(norm, gate - slope, threshold + offset, -push),
        ]

    def gate(self, concept: Concept) -> tuple[Tensor, Tensor]:
        """Return the g and t of the gate  a = g · n − t,  for standardised features n.

        It asks whether an image resembles the shots, and suits the name more than other names.
        Its threshold comes from how much it varies on shots that it was not fitted on.
        """
        shots = _standardised(concept.pooled)
        others = (concept.look_alikes.mean(0) + self.taxonomy.embeddings.mean(0).to(shots)) / 2
        contrast = F.normalize(self.score_gradient(concept, concept.prompt - others), dim=0)
        likeness = (F.normalize(shots.sum(0) - shots, dim=-1) * shots).sum(-1)
        if len(shots) == 1:
            likeness = _LIKENESS_OF_TWO_IMAGES * shots.norm(dim=-1)
        left_out = shots @ contrast + self.likeness * likeness  # [N]

        median = left_out.median()
        measured = 1.4826 * (left_out - median).abs().median()  # a robust standard deviation
        trust = len(shots) / (len(shots) + _USUAL_SPREAD_SHOTS)
        spread = torch.lerp(_USUAL_SPREAD * median.abs(), measured, trust)
        ramp = (self.opens_at - self.saturates_at) * spread
        gate = contrast + self.likeness * F.normalize(shots.mean(0), dim=0)
        return gate / ramp, (median - self.opens_at * spread) / ramp

    def amount(self, concept: Concept, push: Tensor) -> tuple[Tensor, Tensor]:
        """Return the s and c of  b = s · n + c,  which is 1 at the shots' mean.

        An image that scores higher gets more of the push, so that all land at about one score.
        """
        gradient = self.score_gradient(concept, concept.prompt, push)
        slope = self.levelling * gradient / self.falls[concept.label]
        return slope, 1 - slope @ _standardised(concept.pooled).mean(0)

    def push(self, concept: Concept) -> Tensor:
        """Return the change of output [W] that lowers the concept's score by its fall.

        It minimises  ‖R Δ − r‖² + Δᵀ (v C + ridge) Δ  over the change Δ of the unit embedding,
        by Gauss-Newton steps. R are weighted texts, r their changes, and C the taxonomy's moment.
        """
        texts, changes = self.regression_targets(concept)
        identity = torch.eye(texts.shape[1], device=texts.device)
        vocabulary = self.vocabulary_weight * self.taxonomy.moment.to(texts)
        curvature = texts.T @ texts + vocabulary + self.ridge * identity
        outputs = self.output(concept.pooled)
        start = outputs.mean(0)
        push = torch.zeros_like(start)
        for _ in range(_NEWTON_STEPS):
            jacobian = torch.func.jacrev(self.embed)(start + push)  # [D, W]
            residual = texts.T @ changes - curvature @ (
                self.embed(start + push) - self.embed(start)
            )
            hessian = (jacobian.T @ curvature @ jacobian).cpu()
            hessian.diagonal().add_(_DAMPING * hessian.diagonal().mean())
            push = push + torch.linalg.solve(hessian, (residual @ jacobian).cpu()).to(push)
        fall = self.falls[concept.label]
        fallen = (concept.scores - self.embed(outputs + push) @ concept.prompt).mean()
        return push * fall / fallen.clamp_min(fall / 10)

    def regression_targets(self, concept: Concept) -> tuple[Tensor, Tensor]:
        """Return the texts R [texts, D] and the changes r of their scores, both weighted."""
        inputs = self.inputs
        fall = self.falls[concept.label]
        forgotten = inputs.text_embeddings[: inputs.num_concepts]
        # No other forgotten name may be the one that wins in the concept's place.
        above_crowd = forgotten @ concept.embeddings.mean(0) - self.crowds[concept.label]
        groups = [
            (3.0, forgotten, -above_crowd.clamp_min(0)),
            (self.wording_weight, concept.wordings, -fall),
            (1.0, inputs.retain_text_embeddings, -self.settling * fall),
            (self.look_alike_weight, concept.look_alikes, -self.settling * fall),
            (self.parent_weight, concept.parent, 0 * fall),
        ]
        return (
            torch.cat([weight * texts for weight, texts, _ in groups]),
            torch.cat([weight * change.expand(len(texts)) for weight, texts, change in groups]),
        )

    def score_gradient(self, concept: Concept, text: Tensor, push: Tensor | float = 0.0) -> Tensor:
        """Return how a text's score follows the standardised features, on average. -> [W]"""
        pooled = concept.pooled.clone().requires_grad_()
        scores = self.embed(self.output(pooled) + push) @ text
        (gradients,) = torch.autograd.grad(scores.sum(), pooled)
        return (gradients * concept.pooled.std(-1, keepdim=True)).mean(0)

    def output(self, pooled: Tensor) -> Tensor:
        """Return the feed-forward layer's output with its residual, to which the units add."""
        return pooled + self.readout.mlp(self.readout.mlp_norm(pooled))

    def embed(self, output: Tensor) -> Tensor:
        return F.normalize(self.readout.projection(output), dim=-1)


def _standardised(pooled: Tensor) -> Tensor:
    return F.layer_norm(pooled, pooled.shape[1:])
