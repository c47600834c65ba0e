"""The methods by name. `diet_core.methods` and plug-ins fill it, through `register_method`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo

from diet_core.config.hyperparameters import Hyperparameters
from diet_core.config.model_families import Family
from diet_core.errors import DietError

TRAINING_SETTINGS = ("epochs", "learning_rate", "brake")


@dataclass(frozen=True)
class LearningRates:
    """A method's default starting rates."""

    readout: float
    readout_braked: float
    all_blocks: float

    def at(self, depth: str | int, brake: bool) -> float:
        """Return the rate for a depth. Fewer layers need larger steps."""
        if depth == "all":
            return self.all_blocks
        rate = self.readout_braked if brake else self.readout
        if isinstance(depth, str):
            return rate
        return max(min(self.all_blocks, rate), rate / math.sqrt(depth + 1))


@dataclass(frozen=True)
class MethodSpec:
    """A registered method: its class, its defaults, and what it has to be given."""

    method_class: Any  # a subclass of Method, ClosedFormMethod or TextMethod
    title: str
    summary: str
    hyperparameters: type[Hyperparameters]
    learning_rates: Mapping[Family, LearningRates] | None  # None for a closed form
    epochs: int
    brake: bool
    all_blocks_defaults: Mapping[str, Any]  # the settings whose defaults differ at depth "all"
    needs_retain_images: bool
    edits_text: bool  # from names alone
    plugin_digest: str | None  # of a plug-in's source code; None for a built-in method

    @property
    def trains(self) -> bool:
        return self.learning_rates is not None

    @property
    def needs_shots(self) -> bool:
        return self.trains or (self.is_built_in and self.needs_retain_images)

    @property
    def is_built_in(self) -> bool:
        return self.plugin_digest is None


METHODS: dict[str, MethodSpec] = {}


def method_spec(name: object) -> MethodSpec:
    """Return a registered method, or raise a DietError that lists them."""
    if not isinstance(name, str) or name not in METHODS:
        raise DietError(
            f"method cannot be {str(name)[:60]!r}: it should be one of {', '.join(METHODS)}. "
            "A method of your own has to be registered first, as with --plugin FILE."
        )
    return METHODS[name]


def hyperparameter_fields(*, built_in_only: bool = False) -> dict[str, FieldInfo]:
    """Return all hyperparameters by name. Of several declarations of a name, the first counts."""
    fields: dict[str, FieldInfo] = {}
    for spec in METHODS.values():
        if spec.is_built_in or not built_in_only:
            for name, declared in spec.hyperparameters.model_fields.items():
                fields.setdefault(name, declared)
    return fields


def method_dependent_hyperparameters() -> set[str]:
    """Return the names that several methods declare, each with its own default, as `rank`."""
    declared = (name for spec in METHODS.values() for name in spec.hyperparameters.model_fields)
    return {name for name, count in Counter(declared).items() if count > 1}
