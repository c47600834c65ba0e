"""The registry of methods, and how a method declares its hyperparameters and its needs.

`diet_core.methods` and plug-ins fill the registry through `register_method`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from diet_core.records.model_names import ModelFamily
from diet_core.utils.errors import DietError

# The fields of CommonSettings: those that every run reads, and those that only training does.
RUN_SETTINGS = ("model", "method", "template", "depth", "shots", "per_class", "precision", "seed")
TRAINING_SETTINGS = ("epochs", "learning_rate", "brake")


@dataclass(frozen=True)
class MethodDetails:
    """Facts about a run that figures and audits need, and that only its method can supply."""

    further_names: Sequence[str] = ()  # that are forgotten beside the concepts
    spared_queries: Sequence[str] = ()
    ball_radius: float = math.tanh(1)  # at which the figures take Busemann values
    targets_are_names: bool = True  # or else random points


class Hyperparameters(BaseModel):
    """A method's own settings, as annotated attributes with defaults.

    Each becomes an argument of `Settings`, a flag, a control on the page and a key of run.json.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    def details(self) -> MethodDetails:
        return MethodDetails()


def hyperparameter(
    default: Any,
    description: str,
    *,
    title: str | None = None,
    ge: float | None = None,
    le: float | None = None,
    step: float | None = None,
    always_visible: bool = False,
    repeatable: bool = False,
) -> Any:
    """Declare a setting with its help text, its label and its range. `step` is for its slider.

    The page shows an `always_visible` setting at once, and folds the others away. A
    `repeatable` one is a text of items separated by semicolons, and its flag may be repeated.
    """
    extra: dict[str, Any] = {
        "step": step,
        "always_visible": always_visible,
        "repeatable": repeatable,
    }
    return Field(
        default, title=title, description=description, ge=ge, le=le, json_schema_extra=extra
    )


def display_option(field: FieldInfo, key: Literal["step", "always_visible", "repeatable"]) -> Any:
    """Return one of the display options that `hyperparameter` takes, or None if it is not set."""
    return field.json_schema_extra.get(key) if isinstance(field.json_schema_extra, dict) else None


def lora_rank(default: int) -> Any:
    """Declare `rank`, which several methods share."""
    return hyperparameter(default, "The rank of each adapter.", title="LoRA rank", ge=1, le=64)


def field_title(name: str, field: FieldInfo) -> str:
    return field.title or name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class LearningRates:
    """A method's default rates. A pair is for depth 'readout', without and with the brake."""

    usual: tuple[float, float]
    all_blocks: float
    by_family: Mapping[ModelFamily, tuple[float, float]] = field(default_factory=dict)

    def at(self, family: ModelFamily, depth: str | int, brake: bool) -> float:
        """Return the rate for a depth. Fewer layers need larger steps."""
        if depth == "all":
            return self.all_blocks
        # CLIP with patches of 32 pixels takes CLIP's rates, unless it has its own.
        fallback = self.by_family.get("clip", self.usual) if family == "clip-32" else self.usual
        rate = self.by_family.get(family, fallback)[brake]
        if isinstance(depth, str):
            return rate
        return max(min(self.all_blocks, rate), rate / math.sqrt(depth + 1))


@dataclass(frozen=True)
class Needs:
    """What a method has to be given. A task that lacks it is refused before training."""

    shots: bool = True  # at least one of each concept
    names_to_keep: bool = True  # if False and none are given, the concepts' relatives are kept
    retain_images: bool = False
    untouched_model: bool = False  # if True, it cannot continue an earlier run
    vision_tower: bool = True  # if False, it sees no picture and changes no picture's embedding
    # It moves only its concepts' pictures, so it can take many and a search index can be patched.
    gated: bool = False


@dataclass(frozen=True)
class MethodSpec:
    """A registered method: its class, its defaults, and what it has to be given."""

    method_class: Any  # a subclass of Method or Solver
    title: str
    summary: str
    hyperparameters: type[Hyperparameters]
    learning_rates: LearningRates | None  # None for a method that does not train
    defaults: Mapping[str, Any]  # the epochs and the brake
    all_blocks_defaults: Mapping[str, Any]  # the settings whose defaults differ at depth "all"
    needs: Needs
    plugin_digest: str | None  # of a plug-in's source, or "" if unknown. None for a built-in method

    def reads(self, setting: str) -> bool:
        """Return whether a setting has any effect on a run of this method."""
        if setting in TRAINING_SETTINGS:
            return self.trains
        return setting in RUN_SETTINGS or setting in self.hyperparameters.model_fields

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
    """Return the methods that declare it. Several may, each with its own default, as for rank."""
    return [
        name
        for name, spec in METHODS.items()
        if hyperparameter in spec.hyperparameters.model_fields
    ]
