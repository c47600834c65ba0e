"""What differs in drawing between a model with large patches and one with small ones."""

from dataclasses import dataclass

from diet_core.models.backbone import Backbone

_MOST_LARGE_PATCHES = 64


@dataclass(frozen=True)
class Recipe:
    """How many views a step takes, and how much colour it may add."""

    views: int
    # Leaving patches out makes a view cheaper, and spreads the subject over the image.
    kept_patches: float
    # In photos brightness varies most, and green against magenta least.
    channel_spread: tuple[float, float, float]
    finest_colour: float  # in cycles across the image


LARGE_PATCHES = Recipe(views=4, kept_patches=0.6, channel_spread=(1, 0.42, 0.21), finest_colour=24)
# A view costs four times as much, and the noise of fewer would show as stains of colour.
SMALL_PATCHES = Recipe(views=2, kept_patches=0.5, channel_spread=(1, 0.3, 0.12), finest_colour=14)


def recipe_for(backbone: Backbone) -> Recipe:
    tokens, _ = backbone.token_shape
    return LARGE_PATCHES if tokens <= _MOST_LARGE_PATCHES else SMALL_PATCHES
