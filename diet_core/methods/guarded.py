"""What Guarded knows of one concept: its shots, and the texts around it.

Shapes: N shots, V templates, S senses, Q queries, H relatives, K retain classes,
W width, D dimensions.

Guarded's crowd: the score that unrelated images have for the concept's name.

There are no such images, so the shots' scores for unrelated names stand in. A look-alike's score
would leave the concept on top of every index that has no look-alikes.

Shapes: V the vocabulary's prompts, K retain classes, D dimensions.

Guarded's gate: a linear function of the standardised features n, which is high for the concept.

Shapes: N shots, W width, D dimensions.

Guarded's push: the change of output that lowers one name's score, and holds the others.

Shapes: C concepts, W width, D dimensions.

Guarded: two gated units of the readout for each concept.

Their *gate* opens for images like the shots, and their *push* brings the concept's score down into
the *crowd* of other images' scores, while every other name's score is held.

Shapes: N shots, C concepts, K retain classes, W width, D dimensions.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data.templates import QUERY_TEMPLATES, SENSE_TEMPLATES, TRAINING_TEMPLATES
from diet_core.geometry.subspace import damped_least_squares
from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective, TextInputs
from diet_core.methods.registration import register_method
from diet_core.models.edited_tower import EditedTower
from diet_core.models.gated_units import GatedTower, GatedUnit, unit_reading_standardised
from diet_core.models.tower import Readout
from diet_core.records.method_registry import Hyperparameters, Needs, hyperparameter
from diet_core.records.run import Neighbour
from diet_core.utils.progress import Work
from diet_core.words.shared_prompts import WELL_KNOWN
from diet_core.words.taxonomy import VOCABULARY, ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries

# Quantiles of the shots' scores for the vocabulary. Chosen on the tuning concepts.
_CROWD = 0.6
_CROWD_OF_A_SENSE = 0.25  # “a type of dog” suits most images even less than the name does
_UNRELATED_BELOW = 0.8

_SMALLEST_LEAD = 0.005  # of the best retain class over the crowd


# Chosen on the tuning concepts. The last four are shares of the shots' median value.
_LIKENESS = 0.5  # the weight of resembling the shots, beside that of suiting the name
_SPREADS = 5  # of the shots' values, by which the gate opens below their median
_LOWEST = 0.71  # any lower, and unrelated images would open it
_HIGHEST = 0.8  # any higher, and images unlike the few shots would not
_RAMP = 0.03  # from shut to fully open
_TWO_IMAGES = 0.9  # how alike two images of a concept are, which a single shot cannot tell

_ENOUGH_FOR_A_SPREAD = 8  # shots
_RANDOM_FEATURES = 256


_FORGOTTEN_WEIGHT = 3.0  # a held name, or a wording of the concept, has 1
_RESCALINGS = 3


_SMALLEST_FALL = 0.02  # in cosine, for a concept that the model hardly recognises
_SHARPNESS = 4
_TEMPLATES = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES, *SENSE_TEMPLATES)


@dataclass(frozen=True, eq=False)
class ConceptData:
    """A concept's shots, and the unit embeddings of texts."""

    readout: Readout
    pooled: Tensor  # [N, W], the readout's features before its feed-forward layer
    prompt: Tensor  # [D]
    wordings: Tensor  # [V, D]
    senses: Tensor  # [S, D]: “a type of dog”, “a type of car” and so on
    to_fail: Tensor  # [Q, D]: further names and descriptions, from a policy
    relatives: Tensor  # [H, D]: its parent and its look-alikes
    retained: Tensor  # [K, D]

    @cached_property
    def embeddings(self) -> Tensor:  # [N, D]
        return self.embed(self.output(self.pooled))

    @cached_property
    def standardised(self) -> Tensor:  # [N, W]
        return F.layer_norm(self.pooled, self.pooled.shape[1:])

    @property
    def scores(self) -> Tensor:  # [N]
        return self.embeddings @ self.prompt

    def output(self, pooled: Tensor) -> Tensor:
        """Return the feed-forward layer's output with its residual, to which the units add."""
        return pooled + self.readout.mlp(self.readout.mlp_norm(pooled))

    def embed(self, output: Tensor) -> Tensor:
        return F.normalize(self.readout.projection(output), dim=-1)

    def score_gradient(self, text: Tensor, pooled: Tensor, push: Tensor | float = 0.0) -> Tensor:
        """Return how a text's score follows the standardised features, near these. -> [W]"""
        with torch.enable_grad():
            points = pooled.clone().requires_grad_()
            scores = self.embed(self.output(points) + push) @ text
            (gradients,) = torch.autograd.grad(scores.sum(), points)
        return (gradients * pooled.std(-1, keepdim=True)).mean(0)


def crowd_score(
    concept: ConceptData, taxonomy: Taxonomy, retained: Tensor
) -> Tensor:  # [K, D] -> []
    """Return the score to aim at, for the concept's own prompt."""
    shot = concept.embeddings.mean(0)
    unrelated = _quantile(concept, taxonomy, _CROWD) - _rarity(concept, taxonomy)
    # Some retain class has to win, even if all are unrelated.
    lead = concept.scores.std(correction=0).clamp_min(_SMALLEST_LEAD)
    return unrelated.minimum((retained @ shot).max() - lead)


def depth_of_senses(concept: ConceptData, taxonomy: Taxonomy) -> Tensor:
    """Return how much lower the crowd lies for a prompt that says what sort of thing it is."""
    return _quantile(concept, taxonomy, _CROWD) - _quantile(concept, taxonomy, _CROWD_OF_A_SENSE)


def _quantile(concept: ConceptData, taxonomy: Taxonomy, share: float) -> Tensor:
    shot = concept.embeddings.mean(0)
    return (taxonomy.definitions @ shot.cpu()).quantile(share).to(shot)


def _rarity(concept: ConceptData, taxonomy: Taxonomy) -> Tensor:
    """Return how much lower all images score for a prompt that is unlike the usual ones.

    The shots' scores for unrelated prompts show how steeply a score falls with that.
    """
    scores = taxonomy.embeddings @ concept.embeddings.mean(0).cpu()  # [V]
    usualness = taxonomy.embeddings @ taxonomy.mean  # [V]
    is_unrelated = scores <= scores.quantile(_UNRELATED_BELOW)
    variance, covariance = torch.stack([usualness, scores])[:, is_unrelated].cov()[0]
    shortfall = usualness.mean() - concept.prompt.cpu() @ taxonomy.mean
    return (covariance / variance * shortfall).nan_to_num().clamp_min(0).to(concept.prompt)


def fit_gate(
    concept: ConceptData, mean_text: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return the g and t of  a = g · n − t,  which is above 1 where the gate is fully open."""
    shots = concept.standardised
    # The score's gradient at the shots says little about other images, and lets them in. Its mean
    # over random features is the best linear fit everywhere.
    noise = torch.randn(_RANDOM_FEATURES, shots.shape[1], generator=generator).to(shots)
    anywhere = noise * concept.pooled.std(-1).mean()
    suits_name = F.normalize(concept.score_gradient(concept.prompt - mean_text, anywhere), dim=0)
    gate = suits_name + _LIKENESS * F.normalize(shots.mean(0), dim=0)

    # Each shot is scored by the others, as a new image would be.
    likeness = (F.normalize(shots.sum(0) - shots, dim=-1) * shots).sum(-1)
    if len(shots) == 1:
        likeness = _TWO_IMAGES * shots.norm(dim=-1)
    values = shots @ suits_name + _LIKENESS * likeness  # [N]
    median = values.median()
    depth = (1 - _LOWEST) * median.abs()
    if len(shots) >= _ENOUGH_FOR_A_SPREAD:
        depth = (_SPREADS * values.std()).clamp((1 - _HIGHEST) * median.abs(), depth)
    ramp = _RAMP * median.abs()
    return gate / ramp, (median - depth) / ramp


def solve_push(
    concept: ConceptData, fall: Tensor, forgotten: Tensor, taxonomy: Taxonomy, spill: float
) -> Tensor:  # [], [C, D] -> [W]
    """Return the push that lowers the shots' mean score for the concept by `fall`."""
    crowd = concept.scores.mean() - fall
    shot = concept.embeddings.mean(0)
    # The look-alikes are held as “a type of dog”, which would hold up such wordings of the concept.
    # And no other forgotten name may be the one that wins in the concept's place.
    lowered = torch.cat([concept.senses, concept.to_fail, forgotten])
    # The senses are much like the prompt, so they cannot fall far further than it does.
    sense_crowd = crowd - depth_of_senses(concept, taxonomy).minimum(fall / 4)
    crowds = crowd.repeat(len(lowered))
    crowds[: len(concept.senses)] = sense_crowd
    above_crowd = (lowered @ shot - crowds).clamp_min(0)
    texts = torch.cat(
        [_FORGOTTEN_WEIGHT * lowered, concept.wordings, concept.relatives, concept.retained]
    )
    changes = torch.cat(
        [
            -_FORGOTTEN_WEIGHT * above_crowd,
            -fall.expand(len(concept.wordings)),
            -spill * (concept.relatives @ shot - crowd).clamp_min(0),
            fall.new_zeros(len(concept.retained)),
        ]
    )
    change = taxonomy.least_change(texts.cpu(), changes.cpu())

    outputs = concept.output(concept.pooled)
    jacobian = torch.func.jacrev(concept.embed)(outputs.mean(0)).cpu()  # [D, W]
    push = damped_least_squares(jacobian, change).to(outputs)
    for _ in range(_RESCALINGS):
        fallen = (concept.scores - concept.embed(outputs + push) @ concept.prompt).mean()
        push = push * fall / fallen.clamp_min(fall / 2)
    return push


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

    def concept(self, label: int) -> ConceptData:
        """Look the concept's relatives up by its shots, and note them for the run's record."""
        inputs, taxonomy = self.inputs, self.taxonomy
        mask = inputs.labels == label
        forgotten = inputs.class_names[: inputs.num_concepts]
        name = forgotten[label]
        relatives = taxonomy.relatives_by_pictures(
            name, self.before[mask], ForgottenNames.of(forgotten)
        )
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
        return ConceptData(
            self.readout,
            self.pooled[mask],
            inputs.text_embeddings[label],
            templated[: -len(SENSE_TEMPLATES)],
            templated[-len(SENSE_TEMPLATES) :],
            self.to_fail[label].to(self.pooled),
            held,
            inputs.retain_text_embeddings,
        )

    def units(self, concept: ConceptData, fall: Tensor) -> list[GatedUnit]:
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

    def gate(self, concept: ConceptData) -> tuple[Tensor, Tensor]:
        """Return the g and t of  a = g · n − t,  for standardised features n."""
        return fit_gate(concept, self.taxonomy.mean.to(self.pooled), self.inputs.generator)

    def amount(self, concept: ConceptData, fall: Tensor, push: Tensor) -> tuple[Tensor, Tensor]:
        """Return the s and c of  b = s · n + c,  which is 1 at the shots' mean.

        An image that scores higher gets more of the push, so that all land at about one score.
        """
        slope = concept.score_gradient(concept.prompt, concept.pooled, push) / fall
        return slope, 1 - slope @ concept.standardised.mean(0)
