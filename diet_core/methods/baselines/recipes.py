"""The versions of the two LoRA baselines. docs/compare.md has a table of their differences."""

from typing import Literal

from diet_core.config.hyperparameters import Hyperparameters, hyperparameter

# What DIET's authors ran for their Table 1, which is on every block.
AS_PUBLISHED = {"recipe": "released", "brake": False}


class RecipeHyperparameters(Hyperparameters):
    """Which version of the method runs."""

    recipe: Literal["original", "released"] = hyperparameter(
        "original",
        "GA (LoRA) and GS-LoRA as first described, or as DIET's released code runs them.",
    )

    @property
    def is_released(self) -> bool:
        return self.recipe == "released"
