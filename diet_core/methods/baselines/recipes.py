"""The versions of the two LoRA baselines. docs/methods.md has a table of their differences."""

from typing import Any, Literal

from diet_core.config.hyperparameters import Hyperparameters, hyperparameter

Recipe = Literal["original", "released"]

# What DIET's authors ran for their Table 1, which is on every block.
AS_PUBLISHED = {"recipe": "released", "brake": False}


def recipe_setting(default: Recipe) -> Any:
    """Declare the recipe, with a method's own default."""
    return hyperparameter(
        default, "GA (LoRA) and GS-LoRA as first described, or as DIET's released code runs them."
    )


class RecipeHyperparameters(Hyperparameters):
    """Which version of the method runs."""

    recipe: Recipe = recipe_setting("original")

    @property
    def is_released(self) -> bool:
        return self.recipe == "released"
