"""The numerical half of Mute, which gives all queries about a name one useless embedding.

Mute (method.py) overwrites hidden units in the text tower's last feed-forward layer. A text's
*features* are the pooled token's state before that layer, and h is their layer norm. In order:

1. `GateFitter` fits a name's *gate*: linear support vector machines on h, which separate the name's
   prompts from all other text. Most of that is the *background*, a built-in list of prompts.
2. `solve_steering_vectors` chooses each concept's *null*, an embedding that suits no image, and the
   *steering vector*, an output of the layer that the rest of the tower turns into that null.
3. `edit_with_units` writes both into hidden units, which add the vector when the gate opens.

Shapes: P prompts, V background prompts, G a gate's directions, W width, D embedding dimensions.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize, nnls
from threadpoolctl import threadpool_limits
from torch import Tensor

from diet_core.geometry.subspace import damped_least_squares
from diet_core.methods.base import TextInputs
from diet_core.models.backbone import TextReadout
from diet_core.models.gated_units import GatedUnit, UnitSwap
from diet_core.models.hardware import parallel_map
from diet_core.models.tower import linear_layers
from diet_core.records.edit import Edit
from diet_core.utils.progress import Progress, Work
from diet_core.words.taxonomy import ForgottenNames, Taxonomy
from diet_core.words.vocabulary import kinds_of

# A gate is fitted to give at least 1 for the name and at most 0 for other text. It opens between.
GATE_THRESHOLD = 0.4
# Step 1, tuned on concepts that the reported results do not use.
_RIDGE = 1.5  # added to the background's covariance, as a multiple of its mean eigenvalue
_HINGE_COST = 0.02  # the support vector machine's C
_MIN_MARGIN = 0.2  # a prompt that is nearer than this to the threshold causes another fit
_COST_GROWTH = 8  # the factor by which a negative's cost then grows
_MAX_FITS = 6
_MIN_SEPARATION = 1e-4  # about 1 / ‖w‖, below which rounding errors would decide
_FIRST_ROWS = 384  # of a working set
# Step 2. In the null, the opposite of the average prompt has a weight of 1.
_STEERING_LENGTH = 8  # as a multiple of the mean length of the layer's output
_SETTINGS = ("a photo taken outdoors", "a photo taken indoors")
_SETTING_WEIGHT = 1.2
_SUBJECT_WEIGHT = 0.3
_CONCEPT_WEIGHT = 0.03  # with more, the concept begins to gather at the end of a ranking
_FAMILY_WEIGHT = 0.2
_FAMILY_SIZE = 10
_BROAD_CONCEPT_WEIGHT = 0.5
_BROAD_FROM = 25  # kinds
_NEWTON_STEPS = 6
# Step 3.
_SHARPNESS = 25  # brings the layer's GELU closer to max(0, ·)
_MAX_WEIGHT_RATIO = 3  # of a new output weight to the layer's own largest
_UNIT_BUDGET = 1 / 40  # the share of the layer's hidden units that it can lose unnoticed


@dataclass(frozen=True)
class MuteInputs(TextInputs):
    """The task's names, and the unedited model's view of a vocabulary of everyday names."""

    taxonomy: Taxonomy


@dataclass(frozen=True)
class Gate:
    """A name's classifier:  GATE_THRESHOLD + max_w w · h.  Most names need only one direction w."""

    directions: Tensor  # [G, W]. A LoRA adapter cannot change a bias, so they have none

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return GATE_THRESHOLD + (inputs @ self.directions.T).amax(-1)


@dataclass(frozen=True)
class GateExamples:
    """One gate's training set, as inputs h [P, W]. It may miss a few `wordings` and `kinds`."""

    required: Tensor  # positives: the bare name, and the name in the run's prompt template
    wordings: Tensor  # positives: the name in other templates and sentences
    kinds: Tensor  # positives: members of the category, such as “beagle” for “dog”
    further_required: Tensor  # positives that are required too, but do not contain the name
    spared: Tensor  # negatives: texts that have to go on working
    is_unrelated: Tensor  # [V], the rows of the background that are negatives as well
    kinds_margin_scale: float = 1.0  # widens the negatives' margin in the direction for `kinds`


class GateFitter:
    """Step 1. It fits in whitened coordinates, where ‖w‖² is a gate's variance on other text."""

    def __init__(self, background: Tensor) -> None:  # [V, W]
        covariance = background.T.cov().double()
        covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean())
        self.whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float()
        self.background = background @ self.whitening

    # SciPy's idle threads would spin against torch's, which makes a fit seven times as slow.
    @threadpool_limits.wrap(1, "blas")
    def fit(self, examples: GateExamples, margin_scale: float = 1.0) -> Gate:
        """Return a gate whose margin for the negatives is `margin_scale` times the usual one."""
        spared = examples.spared @ self.whitening
        negatives = torch.cat([spared, self.background[examples.is_unrelated]])
        positives = (examples.required, examples.wordings, examples.kinds)
        required, wordings, kinds = (group @ self.whitening for group in positives)
        directions = [_fit_svm(torch.cat([required, wordings]), negatives, margin_scale)]
        # One direction for both the name and its kinds would miss the name inside sentences.
        if len(kinds):
            scale = margin_scale * examples.kinds_margin_scale
            directions.append(_fit_svm(torch.cat([required, kinds]), negatives, scale))
        for prompt in (*required, *examples.further_required @ self.whitening):
            if max(prompt @ direction for direction in directions) < _MIN_MARGIN:
                directions += _fit_hard_margin(prompt, negatives, margin_scale)
        return Gate(torch.stack(directions) @ self.whitening.T)


def _fit_svm(positives: Tensor, negatives: Tensor, margin_scale: float) -> Tensor:  # -> [W]
    """Fit a soft-margin SVM, and refit with a higher cost for each negative that comes too near."""
    signed = torch.cat([positives, negatives])
    signed[len(positives) :].neg_()  # in place, as they take tens of megabytes
    is_negative = torch.arange(len(signed)) >= len(positives)
    margins = torch.where(is_negative, margin_scale * GATE_THRESHOLD, 1 - GATE_THRESHOLD)
    costs = torch.full_like(margins, _HINGE_COST)

    def solve(rows: Tensor, start: Tensor) -> Tensor:
        return _squared_hinge(signed[rows], margins[rows], costs[rows], start)

    direction = positives.mean(0) / positives.mean(0).square().sum()
    for _ in range(_MAX_FITS):
        direction = _on_working_set(solve, signed, margins, direction)
        is_too_near = is_negative & (signed @ direction < _MIN_MARGIN)
        if not is_too_near.any():
            break
        costs[is_too_near] *= _COST_GROWTH
    return direction


def _fit_hard_margin(prompt: Tensor, negatives: Tensor, margin_scale: float) -> list[Tensor]:
    """Return the shortest w that separates this one prompt from all negatives, if there is any.

    That is Lawson and Hanson's least distance problem, which non-negative least squares solves.
    """
    signed = torch.cat([prompt[None], -negatives])
    margins = torch.tensor([1 - GATE_THRESHOLD, *[margin_scale * GATE_THRESHOLD] * len(negatives)])

    def solve(rows: Tensor, _: Tensor) -> Tensor:
        system = torch.cat([signed[rows].T, margins[None, rows]]).double()
        target = torch.zeros(len(system), dtype=torch.double)
        target[-1] = 1
        weights, distance = nnls(system.numpy(), target.numpy())
        residual = system @ torch.from_numpy(weights) - target
        if distance <= _MIN_SEPARATION:
            return torch.full_like(prompt, torch.nan)  # short of no margin, so the search ends
        return (-residual[:-1] / residual[-1]).float()

    direction = _on_working_set(solve, signed, margins, prompt / (prompt @ prompt))
    return [direction] if direction.isfinite().all() else []


def _on_working_set(
    solve: Callable[[Tensor, Tensor], Tensor], signed: Tensor, margins: Tensor, direction: Tensor
) -> Tensor:
    """Improve `direction` with `solve(rows, start)`, on as few of the rows as give the same result.

    Only a few hundred of the thousands of rows end up short of their margin, and the others have
    no effect on the solution. So the rows that fall shortest are added until none is left out.
    """
    is_used = torch.zeros(len(signed), dtype=torch.bool)
    while True:
        shortfalls = (margins - signed @ direction).masked_fill(is_used, -torch.inf)
        if is_used.any() and not (shortfalls > 0).any():
            return direction
        added = max(int(is_used.sum()), _FIRST_ROWS)  # doubling, for a gate that needs most rows
        is_used[shortfalls.argsort(descending=True, stable=True)[:added]] = True
        direction = solve(is_used, direction)


def _squared_hinge(signed: Tensor, margins: Tensor, costs: Tensor, start: Tensor) -> Tensor:
    """Return the w that minimises  ‖w‖² + Σ cost · max(0, margin − signed · w)²."""

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        w = torch.from_numpy(values).float()
        shortfalls = (margins - signed @ w).relu()
        weighted = costs * shortfalls
        return float(w @ w + weighted @ shortfalls), 2 * (w - weighted @ signed).double().numpy()

    options = {"maxiter": 300, "ftol": 1e-7}
    best = minimize(loss_and_gradient, start.numpy(), jac=True, method="L-BFGS-B", options=options)
    return torch.from_numpy(best.x).float()


def solve_steering_vectors(
    inputs: MuteInputs, features: Mapping[str, Tensor]
) -> Work[list[Tensor]]:
    """Step 2: return each name's steering vector [W], from the features [P, W] of its prompts.

    The concepts come first in `features`. A further name, such as a synonym, shares the vector of
    the concept that the task lists it under, or else of the nearest one.
    """
    unedited, taxonomy, concepts = inputs.encoder.backbone, inputs.taxonomy, inputs.new_concepts
    readout = unedited.text_readout
    assert readout
    outputs = readout.output(taxonomy.features.to(unedited.device))
    opposite, length = -outputs.mean(0), _STEERING_LENGTH * outputs.norm(dim=-1).mean()
    opposite_embedding = F.normalize(readout.project(opposite), dim=0).cpu()
    prompts = [unedited.embed_text_features(rows) for rows in features.values()]
    outdoors, indoors = yield from inputs.encoder.encode_text(_SETTINGS)

    def solve(index: int) -> Tensor:
        null = _choose_null(
            concepts[index], prompts[index], opposite_embedding, outdoors - indoors, taxonomy
        )
        return length * _output_for(null, opposite, readout)

    vectors: list[Tensor] = []
    yield Progress("Choosing the muted embeddings", 0, len(concepts))
    for vector in parallel_map(solve, range(len(concepts))):
        vectors.append(vector)
        yield Progress("Choosing the muted embeddings", len(vectors), len(concepts))
    texts = F.normalize(torch.stack([rows.mean(0) for rows in prompts]), dim=-1)
    nearest = (texts @ texts[: len(concepts)].T).argmax(-1).tolist()
    concept_of = dict(zip(features, nearest, strict=True))
    for index, concept in enumerate(concepts):
        concept_of |= dict.fromkeys(inputs.queries.further_names.get(concept, ()), index)
    return [vectors[concept_of[name]] for name in features]


def _choose_null(
    name: str, prompts: Tensor, opposite: Tensor, setting: Tensor, taxonomy: Taxonomy
) -> Tensor:
    """Return the null [D] of a concept whose prompts have these unit embeddings [P, D].

    It starts as the `opposite` of the average prompt, so every image scores lower for it than for a
    real name. A search still ranks the images somehow, and the concept should be at neither end. So
    the null tilts along two axes on which the concept is average. `setting` [D] runs from indoors
    to outdoors: pictures of any one thing vary along it, which scatters them among their
    look-alikes'. The other axis separates subjects, and so fills both ends with other things.
    It also leans a little away from the concept's family, such as all painters, since a whole
    family can happen to score high for `opposite`.

    A broad category such as “dog” may be a third of an index, and most of its outdoor pictures.
    Scattered, some would always come first. So its null leans away from it instead.
    """
    text = prompts.mean(0)
    relatives = taxonomy.relatives_by_name(name, text, ForgottenNames.of([name]))
    well_known = taxonomy.well_known_near(text - taxonomy.mean, [name])
    similar = torch.stack([*taxonomy.embeddings[relatives.look_alikes], *well_known.values()])
    concept = F.normalize(text - taxonomy.mean, dim=0)

    # Both axes are made orthogonal to the concept, and to the names that are similar to it.
    excluded, _ = torch.linalg.qr(torch.stack([text, similar.mean(0), taxonomy.mean], 1))
    if setting @ concept > 0:  # a sink's pictures are indoors all the same, so that end comes last
        setting = -setting
    setting = F.normalize(setting - excluded @ (setting @ excluded), dim=0)
    offsets = taxonomy.definitions - taxonomy.definitions.mean(0)
    offsets -= offsets @ excluded @ excluded.T
    subject = torch.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]  # the first component
    subject *= subject[subject.abs().argmax()].sign()  # libraries differ in the sign
    if len(kinds_of(name)) < _BROAD_FROM:
        nearest = similar[(similar @ concept).topk(_FAMILY_SIZE).indices]
        family = F.normalize(nearest.mean(0) - taxonomy.mean, dim=0)
        tilt = _SETTING_WEIGHT * setting - _FAMILY_WEIGHT * family - _CONCEPT_WEIGHT * concept
    else:
        tilt = -_BROAD_CONCEPT_WEIGHT * concept
    null = opposite + _SUBJECT_WEIGHT * subject + tilt

    # Guarded, an edit of the vision tower that is often used with Mute, moves the concept's images
    # in about this direction. That must not raise their score for the null.
    changes = torch.cat([-torch.ones(len(prompts)), torch.zeros(len(similar))])
    move = F.normalize(taxonomy.least_change(torch.cat([prompts, similar]), changes), dim=0)
    return F.normalize(null - (null @ move).clamp_min(0) * move, dim=0)


def _output_for(embedding: Tensor, start: Tensor, readout: TextReadout) -> Tensor:  # -> [W]
    """Invert the final norm and projection near `start`, by Gauss-Newton. Return a unit vector."""

    def embed(output: Tensor) -> Tensor:
        return F.normalize(readout.project(output), dim=-1)

    output = start
    for _ in range(_NEWTON_STEPS):
        jacobian = torch.func.jacrev(embed)(output).cpu()  # [D, W]
        output = output + damped_least_squares(jacobian, embedding - embed(output).cpu()).to(start)
    return F.normalize(output - output.mean(), dim=0)


def edit_with_units(
    inputs: MuteInputs, gates: Iterable[Gate], vectors: Sequence[Tensor], background: Tensor
) -> Edit:
    """Step 3: return the edit in which a gate that gives 1 adds its whole steering vector [W].

    Each direction of a gate takes a hidden unit. If that is more than the budget, the layer's other
    units are refitted on the text features `background` [V, W], to make up for the lost ones.
    """
    backbone = inputs.backbone
    readout, unedited = backbone.text_readout, inputs.encoder.backbone.text_readout
    assert readout and unedited
    _, output_layer = linear_layers(unedited.mlp).values()
    whole_units = [
        GatedUnit(direction.to(vector), vector.new_zeros(()), vector / (1 - GATE_THRESHOLD))
        for gate, vector in zip(gates, vectors, strict=True)
        for direction in gate.directions
    ]
    # A quantiser takes one scale for a whole matrix, so one huge weight would round the others to
    # 0. A long steering vector is therefore shared among copies of its unit, within the budget.
    max_weight = _MAX_WEIGHT_RATIO * output_layer.weight.abs().max()
    budget = _UNIT_BUDGET * output_layer.in_features
    max_copies = max(int(budget / len(whole_units)), 1)
    units = []
    for unit in (whole.sharpened(_SHARPNESS) for whole in whole_units):
        copies = min(math.ceil(unit.steering_vector.abs().max() / max_weight), max_copies)
        units += [replace(unit, steering_vector=unit.steering_vector / copies)] * copies

    examples = readout.mlp_norm(inputs.taxonomy.features.to(backbone.device))
    swap = UnitSwap(readout.mlp_norm, readout.mlp, units, examples)
    changes = list(zip(swap.layers.values(), swap.factors(swap.output_weights), strict=True))
    if len(units) > budget:  # the loss of so many units would show in every query
        factors = swap.compensation(readout.mlp, readout.mlp_norm(background.to(backbone.device)))
        changes.append((changes[-1][0], factors))
    return backbone.low_rank_edit((backbone.slice_of(layer), *pair) for layer, pair in changes)
