"""Guarded, this project's own method: lower a concept's score, on images of that concept only.

An image's *score* for a text is the cosine of their embeddings. Given a few images of a concept
such as “pug” (the *shots*) and the names of the classes to keep (the *retain* classes), Guarded
edits the vision tower so that pugs score for “pug” as unrelated images do, while their scores for
other names stay. It sees no other images. In their place it uses the prompts of a built-in
*vocabulary* of about 2,400 everyday names, which `Taxonomy` holds as embeddings.

The edit is in the tower's last feed-forward layer, which follows the pooling of an image's tokens
and is part of its `Readout`. With x the pooled features, and n those at mean 0 and variance 1:

    embedding = normalise(projection(x + MLP(LayerNorm(x)) + α clamp(a, 0, b) v))

For each concept:

1. Estimate the *target score* τ that unrelated images have for its name. To go lower would let
   a search that is sorted backwards find the images. The *score drop* d is the shots' mean − τ.
2. Solve for the *steering vector* v, which lowers the shots' mean score by d and holds their scores
   for the retain classes and for similar names, such as “bulldog” and “dog”.
3. Fit the *gate* a = g · n − t, a linear classifier that is positive (*open*) for images like the
   shots. Other images have a < 0, and so get none of v.
4. Fit the *dose* b = s · n + c, the multiple of v that takes this particular image to τ.
5. Overwrite the two hidden units with the least weight and activity, so that they add max(0, a) v
   and −max(0, a − b) v. For b ≥ 0 their sum is clamp(a, 0, b) v. For other images b can be below
   0, but the steep a is further below, so both are silent. The architecture stays as it was.
6. Train the concept's strength α, from 0, in `GatedTower`. Steps 1 to 5 need no training.

Shapes: N shots, C concepts, K retain classes, W the tower's width, D embedding dimensions.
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
from diet_core.models.gated_units import GatedTower, GatedUnit, unit_from_standardised
from diet_core.models.tower import Readout
from diet_core.records.method_registry import Hyperparameters, Needs, hyperparameter
from diet_core.records.run import Neighbour
from diet_core.utils.progress import Work
from diet_core.words.shared_prompts import WELL_KNOWN
from diet_core.words.taxonomy import VOCABULARY, ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries

_TEMPLATES = (*TRAINING_TEMPLATES, *QUERY_TEMPLATES, *SENSE_TEMPLATES)
# The quantiles and step 3's constants were tuned on concepts that the reported results do not use.
# Step 1. The quantiles are of the shots' scores for the vocabulary's prompts.
_TARGET_QUANTILE = 0.6
_SENSE_TARGET_QUANTILE = 0.25  # “pug, a type of dog” suits most images even less than “pug” does
_UNRELATED_QUANTILE = 0.8  # prompts that score below it count as unrelated to the shots
_MIN_RETAIN_LEAD = 0.005  # of the best retain class's score over the target score
_MIN_SCORE_DROP = 0.02  # for a concept that the model hardly recognises
# Step 2.
_LOWERED_WEIGHT = 3.0  # in the least-squares problem, where the other texts have a weight of 1
_RESCALING_STEPS = 3
# Step 3. The bounds of the threshold and the ramp are fractions of the shots' median g · n.
_SIMILARITY_WEIGHT = 0.5  # of resembling the shots, where suiting the name has a weight of 1
_THRESHOLD_STDS = 5  # the threshold lies this many standard deviations below the median
_MIN_THRESHOLD = 0.71  # any lower, and unrelated images would open the gate
_MAX_THRESHOLD = 0.8  # any higher, and the concept's images that are unlike the shots would not
_RAMP_WIDTH = 0.03  # from a = 0 to a = 1
_TYPICAL_SIMILARITY = 0.9  # of two images of one concept, which a single shot cannot show
_MIN_SHOTS_FOR_STD = 8
_RANDOM_FEATURES = 256
# Step 5.
_SHARPNESS = 4  # brings the layer's GELU closer to max(0, ·)


class GuardedHyperparameters(Hyperparameters):
    """Whether the scores for similar names are held, or lowered too."""

    spill: float = hyperparameter(
        0.0,
        "How far the concept's pictures also stop matching similar names, such as “dog” for a pug. "
        "0 is not at all and 1 is fully, so that fewer descriptions find them.",
        ge=0,
        le=1,
        step=0.05,
    )


@dataclass(frozen=True, eq=False)
class ConceptData:
    """One concept's shots, and the unit embeddings of the texts whose scores matter."""

    readout: Readout  # of the model before this edit
    pooled: Tensor  # [N, W], the shots' x
    prompt: Tensor  # [D], such as “a photo of a pug.”
    wordings: Tensor  # [any, D], its name in other prompt templates
    senses: Tensor  # [any, D], “a photo of a pug, a type of dog.”, and so for other categories
    extra_queries: Tensor  # [any, D], synonyms and descriptions that the user wants to fail too
    relatives: Tensor  # [any, D], its category and the names that suit its shots best
    retain_prompts: Tensor  # [K, D]

    @cached_property
    def embeddings(self) -> Tensor:  # [N, D]
        return self.embed(self.output(self.pooled))

    @cached_property
    def standardised(self) -> Tensor:  # [N, W], the shots' n
        return F.layer_norm(self.pooled, self.pooled.shape[1:])

    @property
    def scores(self) -> Tensor:  # [N]
        return self.embeddings @ self.prompt

    def output(self, pooled: Tensor) -> Tensor:
        """Return x + MLP(LayerNorm(x)), to which the steering vector is added."""
        return pooled + self.readout.mlp(self.readout.mlp_norm(pooled))

    def embed(self, output: Tensor) -> Tensor:
        return F.normalize(self.readout.projection(output), dim=-1)

    def score_gradient(self, text: Tensor, pooled: Tensor, added: Tensor | float = 0.0) -> Tensor:
        """Return the gradient [W] of a text's score by n, averaged over the rows of `pooled`.

        It is the gradient by x times x's standard deviation, which is taken as constant.
        """
        with torch.enable_grad():
            points = pooled.clone().requires_grad_()
            scores = self.embed(self.output(points) + added) @ text
            (gradients,) = torch.autograd.grad(scores.sum(), points)
        return (gradients * pooled.std(-1, keepdim=True)).mean(0)


@register_method(
    "guarded",
    title="Guarded",
    summary="Detects pictures of the concept, and lowers their score for its name alone.",
    hyperparameters=GuardedHyperparameters,
    learning_rate=0.07,
    all_blocks_learning_rate=0.07,
    epochs=30,
)
class Guarded(Method):
    """The constructor does steps 1 to 5. The training loop does step 6, with the loss

    L = mean ((a shot's score for its concept − τ) / d)²
      + mean (the change in a shot's score for a retain class / d)²
    """

    needs = Needs(gated=True)
    shared_prompts = (VOCABULARY, WELL_KNOWN)

    @classmethod
    def gather(cls, texts: TextInputs) -> Work[tuple[Taxonomy, list[Tensor], list[Tensor]]]:
        """Encode the texts, before the constructor runs. `Work` yields progress reports."""
        taxonomy = yield from get_taxonomy(texts.encoder)
        templated = yield from texts.in_templates(range(texts.num_concepts), _TEMPLATES)
        extra_queries = []
        for name in texts.class_names[: texts.num_concepts]:
            queries = texts.queries.must_fail(name)
            extra_queries.append((yield from texts.encoder.encode_text(queries)))
        return taxonomy, templated, extra_queries

    def __init__(self, inputs: MethodInputs) -> None:
        self.inputs = inputs
        self.taxonomy, self.templated, self.extra_queries = inputs.gathered
        unedited = EditedTower(inputs.split_point)
        self.readout = unedited.tower.readout
        batches = map(unedited.forward_blocks, inputs.shots.split(BATCH_SIZE))
        self.pooled = torch.cat([self.readout.pool(batch) for batch in batches])  # [N, W]
        self.embeddings_before = F.normalize(self.readout.finish(self.pooled), dim=-1)  # [N, D]
        self.neighbours: list[Neighbour] = []
        self.target_scores = self.pooled.new_zeros(inputs.num_concepts)
        self.score_drops = self.pooled.new_ones(inputs.num_concepts)
        pairs = []
        for label in inputs.labels.unique().tolist():
            concept = self.concept(label)
            target_score = _estimate_target_score(concept, self.taxonomy)
            score_drop = (concept.scores.mean() - target_score).clamp_min(_MIN_SCORE_DROP)
            self.target_scores[label] = concept.scores.mean() - score_drop
            self.score_drops[label] = score_drop
            pairs.append([unit.sharpened(_SHARPNESS) for unit in self.units(concept, score_drop)])
        self.model = GatedTower(inputs.split_point, pairs, self.readout.mlp_norm(self.pooled))

    def objective(self, embeddings: Tensor, batch: Tensor) -> Objective:
        inputs = self.inputs
        labels = inputs.labels[batch]
        scores = inputs.cosines(embeddings)  # the C concepts' columns, then the K retain classes'
        excess = scores.gather(1, labels[:, None])[:, 0] - self.target_scores[labels]
        drift = (scores - inputs.cosines(self.embeddings_before[batch]))[:, inputs.num_concepts :]
        lowering = (excess / self.score_drops[labels]).square().mean()
        keeping = (drift / self.score_drops[labels, None]).square().mean()
        return Objective(lowering + keeping, {"lowering": lowering, "keeping": keeping})

    def concept(self, label: int) -> ConceptData:
        """Collect a concept's data, and list its relatives in `neighbours` for the run's report.

        The relatives are the vocabulary's names that suit the shots best (*look-alikes*), the
        category that most of them are in (the *parent*), and the best matches from a second list,
        of *well-known* proper names such as painters. No name that is to be forgotten is included.
        """
        inputs, taxonomy = self.inputs, self.taxonomy
        mask = inputs.labels == label
        shots = self.embeddings_before[mask]
        forgotten = inputs.class_names[: inputs.num_concepts]
        name = forgotten[label]
        relatives = taxonomy.relatives_by_pictures(name, shots, ForgottenNames.of(forgotten))
        parents = [] if relatives.parent is None else [relatives.parent]
        well_known = taxonomy.well_known_near(shots.mean(0), forgotten)
        self.neighbours += [
            *(Neighbour(entries()[row].name, "parent", name) for row in parents),
            *(Neighbour(entries()[row].name, "look-alike", name) for row in relatives.look_alikes),
            *(Neighbour(proper_name, "well-known", name) for proper_name in well_known),
        ]
        listed = taxonomy.embeddings[[*taxonomy.both_prompts(parents), *relatives.look_alikes]]
        templated = self.templated[label].to(self.pooled)
        return ConceptData(
            self.readout,
            self.pooled[mask],
            prompt=inputs.text_embeddings[label],
            wordings=templated[: -len(SENSE_TEMPLATES)],
            senses=templated[-len(SENSE_TEMPLATES) :],
            extra_queries=self.extra_queries[label].to(self.pooled),
            relatives=torch.cat([listed, torch.stack([*well_known.values()])]).to(self.pooled),
            retain_prompts=inputs.retain_text_embeddings,
        )

    def units(self, concept: ConceptData, score_drop: Tensor) -> list[GatedUnit]:
        """Steps 2 to 5: return the two hidden units that add max(0, a) v and −max(0, a − b) v."""
        inputs, norm = self.inputs, self.readout.mlp_norm
        forgotten = inputs.text_embeddings[: inputs.num_concepts]
        steering_vector = solve_steering_vector(
            concept, score_drop, forgotten, self.taxonomy, inputs.hyperparameters.spill
        )
        gate, threshold = fit_gate(concept, self.taxonomy, inputs.generator)
        slope, offset = _fit_dose(concept, score_drop, steering_vector)
        return [
            unit_from_standardised(norm, gate, threshold, steering_vector),
            unit_from_standardised(norm, gate - slope, threshold + offset, -steering_vector),
        ]


def _estimate_target_score(concept: ConceptData, taxonomy: Taxonomy) -> Tensor:
    """Step 1: return τ, the score that unrelated images have for the concept's prompt.

    There are no such images. But any image and any text that are unrelated have about the same
    cosine, so the shots' scores for unrelated prompts stand in. Going only as low as a similar
    class would leave pugs first in a search of any collection that has no other dogs.
    """
    mean_shot = concept.embeddings.mean(0)
    estimate = _quantile(concept, taxonomy, _TARGET_QUANTILE) - _rarity_penalty(concept, taxonomy)
    # Some retain class has to beat the concept in classification, even if all are unrelated.
    lead = concept.scores.std(correction=0).clamp_min(_MIN_RETAIN_LEAD)
    return estimate.minimum((concept.retain_prompts @ mean_shot).max() - lead)


def _quantile(concept: ConceptData, taxonomy: Taxonomy, level: float) -> Tensor:
    """Return a quantile of the shots' mean scores for prompts like “a tulip, a type of flower”."""
    mean_shot = concept.embeddings.mean(0)
    return (taxonomy.definitions @ mean_shot.cpu()).quantile(level).to(mean_shot)


def _rarity_penalty(concept: ConceptData, taxonomy: Taxonomy) -> Tensor:
    """Return how much lower all images score for the concept's prompt, because it is unusual.

    A prompt's *typicality* is its dot product with the vocabulary's mean prompt. The shots' scores
    for unrelated prompts are regressed on it, and the slope is applied to the concept's shortfall.
    """
    scores = taxonomy.embeddings @ concept.embeddings.mean(0).cpu()
    typicality = taxonomy.embeddings @ taxonomy.mean
    is_unrelated = scores <= scores.quantile(_UNRELATED_QUANTILE)
    variance, covariance = torch.stack([typicality, scores])[:, is_unrelated].cov()[0]
    shortfall = typicality.mean() - concept.prompt.cpu() @ taxonomy.mean
    return (covariance / variance * shortfall).nan_to_num().clamp_min(0).to(concept.prompt)


def solve_steering_vector(
    concept: ConceptData, score_drop: Tensor, forgotten: Tensor, taxonomy: Taxonomy, spill: float
) -> Tensor:
    """Step 2: return v [W]. `forgotten` [C, D] holds all concepts' prompts, this one's included."""
    target_score = concept.scores.mean() - score_drop
    mean_shot = concept.embeddings.mean(0)
    # The scores for these texts go down to τ. The relatives are held in prompts like “bulldog, a
    # type of dog”, which would otherwise hold up “pug, a type of dog”. All categories are tried, as
    # the right one is not known. And no other forgotten name may win in the concept's place.
    lowered = torch.cat([concept.senses, concept.extra_queries, forgotten])
    targets = target_score.repeat(len(lowered))
    # Unrelated images score below τ for the senses, so those get a lower target. The gap is
    # capped, because texts that are so like the prompt cannot drop much further than it does.
    gap = _quantile(concept, taxonomy, _TARGET_QUANTILE)
    gap = gap - _quantile(concept, taxonomy, _SENSE_TARGET_QUANTILE)
    targets[: len(concept.senses)] = target_score - gap.minimum(score_drop / 4)
    excess = (lowered @ mean_shot - targets).clamp_min(0)
    # Each group of texts, with the change that is wanted in the shots' scores for them.
    texts, score_changes = zip(
        (_LOWERED_WEIGHT * lowered, -_LOWERED_WEIGHT * excess),
        (concept.wordings, -score_drop.expand(len(concept.wordings))),
        (concept.relatives, -spill * (concept.relatives @ mean_shot - target_score).clamp_min(0)),
        (concept.retain_prompts, score_drop.new_zeros(len(concept.retain_prompts))),
        strict=True,
    )
    # Ridge regression finds the move [D] of the embedding that gives those changes, and that
    # changes the scores for the whole vocabulary least.
    move = taxonomy.least_change(torch.cat(texts).cpu(), torch.cat(score_changes).cpu())

    # v causes that move to first order. Rescaling makes up for the error of the linearisation.
    outputs = concept.output(concept.pooled)
    jacobian = torch.func.jacrev(concept.embed)(outputs.mean(0)).cpu()  # [D, W]
    steering_vector = damped_least_squares(jacobian, move).to(outputs)
    for _ in range(_RESCALING_STEPS):
        steered_scores = concept.embed(outputs + steering_vector) @ concept.prompt
        achieved_drop = (concept.scores - steered_scores).mean()
        steering_vector = steering_vector * score_drop / achieved_drop.clamp_min(score_drop / 2)
    return steering_vector


def fit_gate(
    concept: ConceptData, taxonomy: Taxonomy, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Step 3: return the g [W] and t of the gate  a = g · n − t,  without negative examples.

    g adds the direction in which an image comes to suit the name, and that of the mean shot.
    t lies somewhat below the shots' values of g · n. Both are scaled so that a rises steeply past
    the threshold, and it is the dose b that limits how much of v the concept's images get.
    """
    shots = concept.standardised
    # The score's gradient at the shots says little about other images, and would let them in. Its
    # mean over Gaussian features is the best linear fit to the score over all directions. The mean
    # prompt is subtracted, because what all prompts share says nothing about this concept.
    noise = torch.randn(_RANDOM_FEATURES, shots.shape[1], generator=generator).to(shots)
    random_features = noise * concept.pooled.std(-1).mean()
    centred_prompt = concept.prompt - taxonomy.mean.to(concept.pooled)
    name_direction = F.normalize(concept.score_gradient(centred_prompt, random_features), dim=0)
    gate = name_direction + _SIMILARITY_WEIGHT * F.normalize(shots.mean(0), dim=0)

    # Leave one out: each shot is compared with the mean of the others, as a new image would be.
    similarity = (F.normalize(shots.sum(0) - shots, dim=-1) * shots).sum(-1)
    if len(shots) == 1:
        similarity = _TYPICAL_SIMILARITY * shots.norm(dim=-1)
    values = shots @ name_direction + _SIMILARITY_WEIGHT * similarity  # [N]
    median = values.median()
    margin = (1 - _MIN_THRESHOLD) * median.abs()
    if len(shots) >= _MIN_SHOTS_FOR_STD:
        margin = (_THRESHOLD_STDS * values.std()).clamp((1 - _MAX_THRESHOLD) * median.abs(), margin)
    ramp = _RAMP_WIDTH * median.abs()
    return gate / ramp, (median - margin) / ramp


def _fit_dose(
    concept: ConceptData, score_drop: Tensor, steering_vector: Tensor
) -> tuple[Tensor, Tensor]:
    """Step 4: return the s [W] and c of the dose  b = s · n + c,  which is 1 at the mean shot.

    s is the score's gradient over d. An image that scores higher gets more of v, so all end near τ.
    """
    slope = concept.score_gradient(concept.prompt, concept.pooled, steering_vector) / score_drop
    return slope, 1 - slope @ concept.standardised.mean(0)
