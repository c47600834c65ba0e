"""A run's settings: the one source of flags, sliders, links and run.json."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from diet_core.config.hyperparameters import Hyperparameters
from diet_core.config.model_families import model_family
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.registry import (
    METHODS,
    TRAINING_SETTINGS,
    MethodSpec,
    hyperparameter_fields,
    method_dependent_hyperparameters,
    method_spec,
)
from diet_core.errors import DietError

DEFAULT_METHOD = "diet"

Depth = Literal["readout", "all"] | PositiveInt
Precision = Literal["auto", "float32", "bfloat16"]

# The defaults of the other settings are worked out from these.
_DECIDING_SETTINGS = ("method", "model", "depth", "brake")


class CommonSettings(BaseModel):
    """The settings that every method has. Hyperparameters stand beside them, as extras."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    model: str = Field(
        DEFAULT_MODEL,
        title="Model",
        description="A Hub id or folder of a CLIP or SigLIP model, or open_clip's "
        "ARCHITECTURE/TAG or ARCHITECTURE/FILE.",
        min_length=1,
    )
    method: str = Field(DEFAULT_METHOD, title="Method", description="How to unlearn.")
    template: str | None = Field(
        None,
        title="Prompt template",
        description="The prompt for a class, with {} for its name. By default the collection's "
        "own.",
        max_length=300,
    )
    depth: Depth = Field(
        "readout",
        title="Depth",
        description="What may change: the 'readout', the last N blocks too, or 'all'.",
    )
    shots: int = Field(
        16, title="Shots", description="Pictures of the concept to train on.", ge=0, le=256
    )
    epochs: int = Field(title="Epochs", description="Passes over the shots, at most.", ge=1, le=200)
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None,
        title="Learning rate",
        description="AdamW's starting rate. By default it follows the method, model and depth.",
    )
    brake: bool = Field(
        title="Brake",
        description="Divide the rate by 10 at each step in which no shot is seen as the concept.",
    )
    per_class: int = Field(
        8,
        title="Pictures per kept class",
        description="These measure damage, and are never trained on.",
        ge=1,
        le=64,
    )
    precision: Precision = Field(
        "auto",
        title="Precision",
        description="Of the model's blocks. 'auto' takes bfloat16 where it is fast.",
    )
    seed: int = Field(
        0,
        title="Seed",
        description="Chooses the shots, the adapters' start and the dropout.",
        ge=0,
        le=2**32 - 1,
    )

    @field_validator("template")
    @classmethod
    def _has_a_place_for_the_name(cls, template: str | None) -> str | None:
        if template is not None and "{}" not in template:
            raise ValueError("it needs {} where the name goes, as in 'a photo of a {}.'")
        return template


class Settings(CommonSettings):
    """How to unlearn. A value that is out of range raises DietError.

    It takes the hyperparameters of every registered method, whichever method is chosen. It
    remembers which values were given, so that the others can follow a change of method or depth.
    """

    def __init__(self, /, **values: Any) -> None:
        spec = method_spec(values.get("method", DEFAULT_METHOD))
        defaults: dict[str, Any] = {"epochs": spec.epochs, "brake": spec.brake}
        if values.get("depth") == "all":
            defaults |= spec.all_blocks_defaults
        filled = defaults | values
        with explain_bad_settings():
            super().__init__(**filled | _all_hyperparameters(spec, filled))
        self.model_fields_set.intersection_update(values)

    if TYPE_CHECKING:

        def __getattr__(self, hyperparameter: str) -> Any: ...

    @classmethod
    def from_saved(cls, values: Mapping[str, Any], given: Iterable[str]) -> "Settings":
        """Return a saved run's settings. A plug-in's are taken as they are, as it may be absent."""
        spec = METHODS.get(values["method"])
        with explain_bad_settings():
            checked = cls(**values) if spec and spec.is_built_in else CommonSettings(**values)
        return cls.model_construct(set(given) & set(values), **checked.model_dump())

    def given(self) -> dict[str, Any]:
        """Return the values that were given, and not left to a default."""
        return self.model_dump(include=self.model_fields_set)

    def changed(self, /, **values: Any) -> "Settings":
        """Return a copy with these values. Defaults follow method, model, depth and brake."""
        current = self.model_dump()
        if any(values.get(name, current[name]) != current[name] for name in _DECIDING_SETTINGS):
            current = self.given()
        changed = Settings(**current | values)
        changed.model_fields_set.intersection_update({*self.model_fields_set, *values})
        return changed

    def resolved(self, /, **facts: Any) -> "Settings":
        """Return what a run records: these facts, the rate filled in, no other plug-in's values."""
        wanted = {*Settings.model_fields, *hyperparameter_fields(built_in_only=True), *self.used()}
        values = self.model_dump(include=wanted) | facts | {"learning_rate": self.starting_rate}
        given = {name for name, value in self.given().items() if value is not None}
        return Settings.from_saved(values, given | set(facts))

    def for_method(self, method: str) -> "Settings":
        """Return these settings for another method, with that method's own training defaults."""
        if method == self.method:
            return self
        dropped = {*TRAINING_SETTINGS, *method_dependent_hyperparameters()}
        kept = {name: value for name, value in self.given().items() if name not in dropped}
        return Settings(**kept | {"method": method})

    def used(self) -> dict[str, Any]:
        """Return the settings that the method reads, with the learning rate filled in."""
        spec = self.method_spec
        names = {*Settings.model_fields, *spec.hyperparameters.model_fields}
        if not spec.trains:
            names -= set(TRAINING_SETTINGS)
        values = self.model_dump() | {"learning_rate": self.starting_rate}
        return {name: value for name, value in values.items() if name in names}

    @property
    def method_spec(self) -> MethodSpec:
        return method_spec(self.method)

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The method's own settings, in the class that it declared."""
        declared = self.method_spec.hyperparameters
        return declared(**self.model_dump(include=set(declared.model_fields)))

    @property
    def default_rate(self) -> float | None:
        """The method's learning rate for this model, depth and brake. None for a closed form."""
        if rates := self.method_spec.learning_rates:
            return rates[model_family(self.model)].at(self.depth, self.brake)
        return None

    @property
    def starting_rate(self) -> float | None:
        """The learning rate of the first step. None for a closed form."""
        return self.default_rate and (self.learning_rate or self.default_rate)

    @property
    def portable_precision(self) -> Precision:
        """The precision for a saved run on this machine, where emulated bfloat16 would crawl."""
        return "auto" if self.precision == "bfloat16" else self.precision


@contextmanager
def explain_bad_settings() -> Iterator[None]:
    """Turn pydantic's report into a DietError that names the first bad setting."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it").rstrip(".")
        if not problem["loc"]:
            raise DietError(f"These settings do not go together: {reason}.") from None
        name = problem["loc"][0]
        if problem["type"] == "missing":
            raise DietError(f"The setting {name} has no value.") from None
        if name == "depth":
            reason = "it should be 'readout', 'all' or a number of blocks"
        raise DietError(f"{name} cannot be {str(problem['input'])[:60]!r}: {reason}.") from None


def _all_hyperparameters(chosen: MethodSpec, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the checked hyperparameters: the chosen method's, the built-in ones, and any given."""
    checked: dict[str, Any] = {}
    for spec in (chosen, *METHODS.values()):
        names = [name for name in spec.hyperparameters.model_fields if name not in checked]
        given = {name: values[name] for name in names if name in values}
        wanted = names if spec is chosen or spec.is_built_in else given
        if wanted:
            checked |= spec.hyperparameters(**given).model_dump(include=set(wanted))
    for name in values:
        if name not in checked and name not in CommonSettings.model_fields:
            raise DietError(f"There is no setting called {name}.")
    return checked
