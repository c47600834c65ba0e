"""The null embedding that Mute gives every query about a concept.

It is the opposite of an average prompt, so every picture scores lower for it than for a real name.
A search still ranks the pictures somehow, and luck might put the concept first. So the null leans
away from the concept, and a little along an axis on which other things differ.

Shapes: P prompts, W width, D dimensions.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.geometry.subspace import damped_least_squares
from diet_core.methods.mute.inputs import MuteInputs
from diet_core.models.repeatable import side_by_side
from diet_core.models.text_tower import TextReadout
from diet_core.progress import Progress, Work
from diet_core.words.taxonomy import Forgotten, Taxonomy

_PUSH = 8  # in lengths of the layer's output
# Beside a length of 1 for the embedding that suits no picture.
_TILT = 0.3
_AGAINST_CONCEPT = 0.5
_NEWTON_STEPS = 6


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
    for push in side_by_side(push_of, range(len(inputs.new_concepts))):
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
    relatives = taxonomy.relatives_by_name(name, text, Forgotten.of([name]))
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
