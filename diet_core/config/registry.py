"""The methods by name. `diet_core.methods` and plug-ins fill it, through `register_method`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic.fields import FieldInfo

from diet_core.config.hyperparameters import Hyperparameters
from diet_core.config.model_families import Family
from diet_core.errors import DietError

TRAINING_SETTINGS = ("epochs", "learning_rate", "brake")


@dataclass(frozen=True)
class LearningRates:
    """A method's default starting rates. A pair is the readout's, without and with the brake."""

    usual: tuple[float, float]
    all_blocks: float
    by_family: Mapping[Family, tuple[float, float]] = field(default_factory=dict)

    def at(self, family: Family, depth: str | int, brake: bool) -> float:
        """Return the rate for a depth. Fewer layers need larger steps."""
        if depth == "all":
            return self.all_blocks
        # Patches of 32 are CLIP too, unless they have rates of their own.
        fallback = self.by_family.get("clip", self.usual) if family == "clip-32" else self.usual
        rate = self.by_family.get(family, fallback)[brake]
        if isinstance(depth, str):
            return rate
        return max(min(self.all_blocks, rate), rate / math.sqrt(depth + 1))


@dataclass(frozen=True)
class Needs:
    """What a method has to be given. The refusals and the test set follow from this."""

    shots: bool = True  # at least one of each concept
    names_to_keep: bool = True  # or else the concepts' relatives are kept, if none are given
    retain_images: bool = False
    untouched_model: bool = False  # so that it cannot go on from an earlier run
    vision_tower: bool = True  # without it, a method sees no picture and moves none
    gated: bool = False  # it moves only its concepts' pictures, so it can take many, and be patched


@dataclass(frozen=True)
class MethodSpec:
    """A registered method: its class, its defaults, and what it has to be given."""

    method_class: Any  # a subclass of Method or Solver
    title: str
    summary: str
    hyperparameters: type[Hyperparameters]
    learning_rates: LearningRates | None  # None for a method that solves
    defaults: Mapping[str, Any]  # the epochs and the brake
    all_blocks_defaults: Mapping[str, Any]  # the settings whose defaults differ at depth "all"
    needs: Needs
    plugin_digest: str | None  # of a plug-in's source code; None for a built-in method

    @property
    def trains(self) -> bool:
        return self.learning_rates is not None

    @property
    def moves_every_picture(self) -> bool:
        return self.needs.vision_tower and not self.needs.gated

    @property
    def is_built_in(self) -> bool:
        return self.plugin_digest is None

    @property
    def is_featured(self) -> bool:
        """Whether the page gives it a button of its own."""
        return self.is_built_in and ".baselines." not in self.method_class.__module__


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


def methods_reading(hyperparameter: str) -> list[str]:
    """Return the methods that declare it. Each of several has a default of its own, as `rank`."""
    return [
        name
        for name, spec in METHODS.items()
        if hyperparameter in spec.hyperparameters.model_fields
    ]
