"""All that Mute reads.

Mute's gates: support vector machines that part a name's prompts from all other text.

Shapes: P prompts, V the background's prompts, G directions, W width.

The null embedding that Mute gives every query about a concept.

It is the opposite of an average prompt, so every picture scores lower for it than for a real name.
A search still ranks the pictures somehow, and luck might put the concept first. So the null leans
away from the concept, and a little along an axis on which other things differ.

Shapes: P prompts, W width, D dimensions.

Gates and pushes as hidden units, with weights of about the size of the layer's own.

A quantiser takes one scale for a whole matrix, so one huge weight would round the others to 0.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize, nnls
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

# A gate is fitted to give at least 1 for the name, and at most 0 for other text.
OPENS_AT = 0.4
# Chosen on the tuning concepts.
_RIDGE = 1.5  # of the mean eigenvalue
_COST = 0.02  # of a prompt's squared shortfall, against the gate's variance
_CLEARANCE = 0.2  # that a prompt keeps from the threshold, if it is not to be fitted again
_INSISTENCE = 8  # the factor by which such a prompt's weight then grows
_MOST_FITS = 6
_INSEPARABLE = 1e-4  # about 1 / ‖w‖, below which rounding would decide


_PUSH = 8  # in lengths of the layer's output
# Beside a length of 1 for the embedding that suits no picture.
_TILT = 0.3
_AGAINST_CONCEPT = 0.5
_NEWTON_STEPS = 6


_SHARPNESS = 25
_LARGEST_WEIGHT = 3  # times the layer's own largest. A longer push is shared among several units
_MOST_TAKEN = 1 / 40  # of the layer's units, for such sharing


@dataclass(frozen=True)
class MuteInputs(TextInputs):
    """The task's names, and the vocabulary as the untouched model sees it."""

    taxonomy: Taxonomy


@dataclass(frozen=True)
class Gate:
    """The highest of a few linear functions of the layer's input h. Most names take one."""

    directions: Tensor  # [G, W]. An adapter cannot change a bias, so they have none

    def __call__(self, inputs: Tensor) -> Tensor:  # [P, W] -> [P]
        return OPENS_AT + (inputs @ self.directions.T).amax(-1)


@dataclass(frozen=True)
class GateExamples:
    """The layer's inputs [P, W] for one gate. A few `wordings` and `kinds` may be given up."""

    required: Tensor
    wordings: Tensor
    kinds: Tensor
    descriptions: Tensor  # required too, but unlike the name
    spared: Tensor
    is_unrelated: Tensor  # [V], the rows of the background that are to be spared as well


class GateFitter:
    """A fitter of gates against one background of prompts."""

    def __init__(self, background: Tensor) -> None:  # [V, W]
        covariance = background.T.cov().double()
        covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean())
        self.whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float()
        self.background = background @ self.whitening

    def fit(self, examples: GateExamples, caution: float = 1.0) -> Gate:
        """Return a gate that keeps other text `caution` times as far from opening it as usual."""
        spared = examples.spared @ self.whitening
        shut = torch.cat([spared, self.background[examples.is_unrelated]])
        opening = (examples.required, examples.wordings, examples.kinds, examples.descriptions)
        required, wordings, kinds, descriptions = (each @ self.whitening for each in opening)
        directions = [_separate(torch.cat([required, wordings]), shut, caution)]
        # One direction for both would miss the name inside sentences.
        if len(kinds):
            directions.append(_separate(torch.cat([required, kinds]), shut, caution))
        for prompt in (*required, *descriptions):
            if max(prompt @ each for each in directions) < _CLEARANCE:
                directions += _single_out(prompt, shut, caution)
        return Gate(torch.stack(directions) @ self.whitening.T)


def _separate(opening: Tensor, shut: Tensor, caution: float) -> Tensor:  # -> [W]
    """Fit again and again, with more weight on what has to stay shut and does not."""
    signed = torch.cat([opening, -shut])
    is_shut = torch.arange(len(signed)) >= len(opening)
    margins = torch.where(is_shut, caution * OPENS_AT, 1 - OPENS_AT)
    costs = torch.full_like(margins, _COST)
    direction = torch.zeros(signed.shape[1])
    for _ in range(_MOST_FITS):
        direction = _squared_hinge(signed, margins, costs, direction)
        is_wrong = is_shut & (signed @ direction < _CLEARANCE)
        if not is_wrong.any():
            break
        costs[is_wrong] *= _INSISTENCE
    return direction


def _single_out(prompt: Tensor, shut: Tensor, caution: float) -> list[Tensor]:
    """Return the shortest w that opens for this prompt and no shut one, if there is any.

    That is Lawson and Hanson's least distance problem, which non-negative least squares solves.
    """
    signed = torch.cat([prompt[None], -shut])
    margins = torch.tensor([1 - OPENS_AT, *[caution * OPENS_AT] * len(shut)])
    system = torch.cat([signed.T, margins[None]]).double()
    target = torch.zeros(len(system), dtype=torch.double)
    target[-1] = 1
    weights, distance = nnls(system.numpy(), target.numpy())
    residual = system @ torch.from_numpy(weights) - target
    return [(-residual[:-1] / residual[-1]).float()] if distance > _INSEPARABLE else []


def _squared_hinge(signed: Tensor, margins: Tensor, costs: Tensor, start: Tensor) -> Tensor:
    """Return the w of least  ‖w‖² + Σ cost · max(0, margin − signed · w)²."""

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        w = torch.from_numpy(values).float()
        shortfalls = margins - signed @ w
        short = shortfalls > 0
        pulls = costs[short] * shortfalls[short]
        loss = w @ w + pulls @ shortfalls[short]
        return float(loss), 2 * (w - pulls @ signed[short]).double().numpy()

    options = {"maxiter": 300, "ftol": 1e-7}
    found = minimize(loss_and_gradient, start.numpy(), jac=True, method="L-BFGS-B", options=options)
    return torch.from_numpy(found.x).float()


def pushes_to_nulls(inputs: MuteInputs, features: Mapping[str, Tensor]) -> Work[list[Tensor]]:
    """Return each name's push [W], from the text features [P, W] of its prompts.

    A further name shares the push of its concept, which is the nearest unless a policy says.
    """
    untouched, taxonomy = inputs.encoder.backbone, inputs.taxonomy
    readout = untouched.text_readout
    assert readout
    usual = readout.output(taxonomy.features.to(untouched.device))
    opposite, length = -usual.mean(0), _PUSH * usual.norm(dim=-1).mean()
    suits_nothing = F.normalize(readout.project(opposite), dim=0).cpu()

    prompts = [untouched.embed_text_features(own) for own in features.values()]

    def push_of(place: int) -> Tensor:
        null = _null(inputs.new_concepts[place], prompts[place], suits_nothing, taxonomy)
        return length * _output_for(null, opposite, readout)

    pushes: list[Tensor] = []
    yield Progress("Placing the nulls", 0, len(inputs.new_concepts))
    for push in parallel_map(push_of, range(len(inputs.new_concepts))):
        pushes.append(push)
        yield Progress("Placing the nulls", len(pushes), len(inputs.new_concepts))
    texts = F.normalize(torch.stack([own.mean(0) for own in prompts]), dim=-1)
    nearest = dict(zip(features, (texts @ texts[: len(pushes)].T).argmax(-1).tolist(), strict=True))
    for place, concept in enumerate(inputs.new_concepts):
        nearest |= dict.fromkeys(inputs.queries.further_names.get(concept, ()), place)
    return [pushes[nearest[name]] for name in features]


def _null(name: str, prompts: Tensor, suits_nothing: Tensor, taxonomy: Taxonomy) -> Tensor:
    """Return the null [D] of a concept whose prompts have these unit embeddings [P, D]."""
    text = prompts.mean(0)
    relatives = taxonomy.relatives_by_name(name, text, ForgottenNames.of([name]))
    well_known = taxonomy.well_known_near(text - taxonomy.mean, [name])
    look_alikes = torch.stack([*taxonomy.embeddings[relatives.look_alikes], *well_known.values()])

    # Other things fill both ends of a ranking along an axis on which the concept is average.
    shared, _ = torch.linalg.qr(torch.stack([text, look_alikes.mean(0), taxonomy.mean], 1))
    offsets = taxonomy.definitions - taxonomy.definitions.mean(0)
    offsets -= offsets @ shared @ shared.T
    axis = torch.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    axis *= axis[axis.abs().argmax()].sign()  # libraries differ in the sign
    concept = F.normalize(text - taxonomy.mean, dim=0)
    null = suits_nothing + _TILT * axis - _AGAINST_CONCEPT * concept

    # Guarded moves the concept's pictures about this way, which must not lift them.
    changes = torch.cat([-torch.ones(len(prompts)), torch.zeros(len(look_alikes))])
    moved = F.normalize(taxonomy.least_change(torch.cat([prompts, look_alikes]), changes), dim=0)
    return F.normalize(null - (null @ moved).clamp_min(0) * moved, dim=0)


def _output_for(embedding: Tensor, start: Tensor, readout: TextReadout) -> Tensor:  # -> [W]
    """Return an output of length 1, near `start`, that the tower's end turns into `embedding`."""

    def embed(output: Tensor) -> Tensor:
        return F.normalize(readout.project(output), dim=-1)

    output = start
    for _ in range(_NEWTON_STEPS):
        jacobian = torch.func.jacrev(embed)(output).cpu()  # [D, W]
        output = output + damped_least_squares(jacobian, embedding - embed(output).cpu()).to(start)
    return F.normalize(output - output.mean(), dim=0)


def edit_with_units(
    inputs: MuteInputs, gates: Sequence[Gate], pushes: Sequence[Tensor], usual: Tensor
) -> Edit:
    """Return the edit in which each gate adds its push [W] when it gives 1.

    `usual` [V, W] holds the text features of texts that are to stay as they are.
    """
    backbone = inputs.backbone
    readout, untouched = backbone.text_readout, inputs.encoder.backbone.text_readout
    assert readout and untouched
    _, writing = linear_layers(untouched.mlp).values()
    largest = _LARGEST_WEIGHT * writing.weight.abs().max()
    whole = [
        GatedUnit(direction.to(push), push.new_zeros(()), push / (1 - OPENS_AT))
        for gate, push in zip(gates, pushes, strict=True)
        for direction in gate.directions
    ]
    most_copies = max(int(_MOST_TAKEN * writing.in_features / len(whole)), 1)
    units = []
    for unit in (each.sharpened(_SHARPNESS) for each in whole):
        copies = min(math.ceil(unit.push.abs().max() / largest), most_copies)
        units += [replace(unit, push=unit.push / copies)] * copies

    examples = readout.mlp_norm(inputs.taxonomy.features.to(backbone.device))
    swap = UnitSwap(readout.mlp_norm, readout.mlp, units, examples)
    changes = list(zip(swap.layers.values(), swap.factors(swap.writes), strict=True))
    if len(units) > _MOST_TAKEN * writing.in_features:  # the loss of so many shows in every query
        stand_ins = swap.stand_ins(readout.mlp, readout.mlp_norm(usual.to(backbone.device)))
        changes.append((changes[-1][0], stand_ins))
    return backbone.low_rank_edit((backbone.slice_of(layer), *own) for layer, own in changes)
