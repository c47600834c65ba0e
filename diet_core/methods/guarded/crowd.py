"""Guarded's crowd: the score that unrelated images have for the concept's name.

There are no such images, so the shots' scores for unrelated names stand in. A look-alike's score
would leave the concept on top of every index that has no look-alikes.

Shapes: V the vocabulary's prompts, K retain classes, D dimensions.
"""

import torch
from torch import Tensor

from diet_core.methods.guarded.concept import Concept
from diet_core.words.taxonomy import Taxonomy

# Quantiles of the shots' scores for the vocabulary. Chosen on the tuning concepts.
_CROWD = 0.6
_CROWD_OF_A_SENSE = 0.25  # “a type of dog” suits most images even less than the name does
_UNRELATED_BELOW = 0.8

_SMALLEST_LEAD = 0.005  # of the best retain class over the crowd


def crowd_score(concept: Concept, taxonomy: Taxonomy, retained: Tensor) -> Tensor:  # [K, D] -> []
    """Return the score to aim at, for the concept's own prompt."""
    shot = concept.embeddings.mean(0)
    unrelated = _quantile(concept, taxonomy, _CROWD) - _rarity(concept, taxonomy)
    # Some retain class has to win, even if all are unrelated.
    lead = concept.scores.std(correction=0).clamp_min(_SMALLEST_LEAD)
    return unrelated.minimum((retained @ shot).max() - lead)


def depth_of_senses(concept: Concept, taxonomy: Taxonomy) -> Tensor:
    """Return how much lower the crowd lies for a prompt that says what sort of thing it is."""
    return _quantile(concept, taxonomy, _CROWD) - _quantile(concept, taxonomy, _CROWD_OF_A_SENSE)


def _quantile(concept: Concept, taxonomy: Taxonomy, share: float) -> Tensor:
    shot = concept.embeddings.mean(0)
    return (taxonomy.definitions @ shot.cpu()).quantile(share).to(shot)


def _rarity(concept: Concept, taxonomy: Taxonomy) -> Tensor:
    """Return how much lower all images score for a prompt that is unlike the usual ones.

    The shots' scores for unrelated prompts show how steeply a score falls with that.
    """
    scores = taxonomy.embeddings @ concept.embeddings.mean(0).cpu()  # [V]
    usualness = taxonomy.embeddings @ taxonomy.mean  # [V]
    is_unrelated = scores <= scores.quantile(_UNRELATED_BELOW)
    variance, covariance = torch.stack([usualness, scores])[:, is_unrelated].cov()[0]
    shortfall = usualness.mean() - concept.prompt.cpu() @ taxonomy.mean
    return (covariance / variance * shortfall).nan_to_num().clamp_min(0).to(concept.prompt)
