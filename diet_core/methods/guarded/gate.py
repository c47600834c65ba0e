"""Guarded's gate: a linear function of the standardised features n, which is high for the concept.

Shapes: N shots, W width, D dimensions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.methods.guarded.concept import Concept

# Chosen on the tuning concepts. The last four are shares of the shots' median value.
_LIKENESS = 0.5  # the weight of resembling the shots, beside that of suiting the name
_SPREADS = 5  # of the shots' values, by which the gate opens below their median
_LOWEST = 0.71  # any lower, and unrelated images would open it
_HIGHEST = 0.8  # any higher, and images unlike the few shots would not
_RAMP = 0.03  # from shut to fully open
_TWO_IMAGES = 0.9  # how alike two images of a concept are, which a single shot cannot tell

_ENOUGH_FOR_A_SPREAD = 8  # shots
_RANDOM_FEATURES = 256


def fit_gate(
    concept: Concept, mean_text: Tensor, generator: torch.Generator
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
