"""Guarded's push: the change of output that lowers one name's score, and holds the others.

Shapes: C concepts, W width, D dimensions.
"""

import torch
from torch import Tensor

from diet_core.geometry.subspace import damped_least_squares
from diet_core.methods.guarded.concept import Concept
from diet_core.methods.guarded.crowd import depth_of_senses
from diet_core.words.taxonomy import Taxonomy

_FORGOTTEN_WEIGHT = 3.0  # a held name, or a wording of the concept, has 1
_RESCALINGS = 3


def solve_push(
    concept: Concept, fall: Tensor, forgotten: Tensor, taxonomy: Taxonomy, spill: float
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
