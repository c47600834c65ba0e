"""A run's settings: the one source of flags, sliders, links and run.json."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from diet_core.config.hyperparameters import Hyperparameters
from diet_core.config.model_families import model_family
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.registry import (
    METHODS,
    TRAINING_SETTINGS,
    MethodSpec,
    hyperparameter_fields,
    method_spec,
    methods_reading,
)
from diet_core.errors import DietError

DEFAULT_METHOD = "diet"

Depth = Literal["readout", "all"] | PositiveInt
Precision = Literal["auto", "float32", "bfloat16"]

# The defaults of the other settings are worked out from these.
_DECIDING_SETTINGS = ("method", "model", "depth", "brake")


class CommonSettings(BaseModel):
    """The settings that every method has."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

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

    To its users it is flat, and takes the hyperparameters of every registered method. It
    remembers which values were given, so that the others can follow a change of method or depth.
    """

    hyperparameters: Hyperparameters  # the chosen method's, in the class that it declared
    unread: dict[str, Any]  # values for other methods

    def __init__(self, /, **values: Any) -> None:
        spec = method_spec(values.get("method", DEFAULT_METHOD))
        at_depth = spec.all_blocks_defaults if values.get("depth") == "all" else {}
        common, own, unread = _nested({**spec.defaults, **at_depth, **values}, spec.hyperparameters)
        with explain_bad_settings():
            common |= {"hyperparameters": spec.hyperparameters(**own), "unread": _checked(unread)}
            super().__init__(**common)
        self._note_as_given(values)

    def __getattr__(self, hyperparameter: str) -> Any:
        # Python looks private names up while it copies or unpickles, before there are values.
        if hyperparameter.startswith("_") or hyperparameter not in (values := self.flat()):
            raise AttributeError(f"There is no setting called {hyperparameter}.")
        return values[hyperparameter]

    @classmethod
    def from_saved(cls, values: Mapping[str, Any], given: Iterable[str]) -> "Settings":
        """Return a saved run's settings. A plug-in's are taken as they are, as it may be absent."""
        spec = METHODS.get(values["method"])
        if spec and spec.is_built_in:
            return cls(**values)._note_as_given(values.keys() & given)
        declared = spec.hyperparameters if spec else Hyperparameters
        common, own, unread = _nested(values, declared)
        with explain_bad_settings():
            fields = dict(CommonSettings(**common), hyperparameters=declared.model_construct(**own))
        return cls.model_construct(values.keys() & given, **fields, unread=unread)

    def flat(self) -> dict[str, Any]:
        """Return every setting by its name, with the other built-in methods' defaults."""
        common = {name: getattr(self, name) for name in CommonSettings.model_fields}
        others = {n: each.default for n, each in hyperparameter_fields(built_in_only=True).items()}
        return common | others | self.unread | dict(self.hyperparameters)

    def given(self) -> dict[str, Any]:
        """Return the values that were given, and not left to a default."""
        return {name: value for name, value in self.flat().items() if name in self.model_fields_set}

    def used(self) -> dict[str, Any]:
        """Return the settings that the method reads, with the learning rate filled in."""
        idle = () if self.method_spec.trains else TRAINING_SETTINGS
        common = {n: getattr(self, n) for n in CommonSettings.model_fields if n not in idle}
        rate = {} if idle else {"learning_rate": self.starting_rate}
        return common | rate | dict(self.hyperparameters)

    def changed(self, /, **values: Any) -> "Settings":
        """Return a copy with these values. Defaults follow method, model, depth and brake."""
        current = self.flat()
        if any(values.get(name, current[name]) != current[name] for name in _DECIDING_SETTINGS):
            current = self.given()
        return Settings(**current | values)._note_as_given({*self.model_fields_set, *values})

    def resolved(self, /, **facts: Any) -> "Settings":
        """Return what a run records: these facts, the rate filled in, no other plug-in's values."""
        wanted = {
            *CommonSettings.model_fields,
            *hyperparameter_fields(built_in_only=True),
            *self.method_spec.hyperparameters.model_fields,
        }
        values = {name: value for name, value in self.flat().items() if name in wanted}
        given = [name for name, value in self.given().items() if value is not None]
        values |= facts | {"learning_rate": self.starting_rate}
        return Settings.from_saved(values, [*given, *facts])

    def for_method(self, method: str) -> "Settings":
        """Return these settings for another method, with its own defaults where methods differ."""
        if method == self.method:
            return self
        shared = (name for name in self.given() if len(methods_reading(name)) > 1)
        dropped = {*TRAINING_SETTINGS, *shared}
        kept = {name: value for name, value in self.given().items() if name not in dropped}
        return Settings(**kept | {"method": method})

    @property
    def method_spec(self) -> MethodSpec:
        return method_spec(self.method)

    @property
    def default_rate(self) -> float | None:
        """The method's learning rate for this model, depth and brake. None if it solves."""
        rates = self.method_spec.learning_rates
        return rates.at(model_family(self.model), self.depth, self.brake) if rates else None

    @property
    def starting_rate(self) -> float | None:
        """The learning rate of the first step. None for a method that solves."""
        return self.default_rate and (self.learning_rate or self.default_rate)

    @property
    def portable_precision(self) -> Precision:
        """The precision for a saved run on this machine, where emulated bfloat16 would crawl."""
        return "auto" if self.precision == "bfloat16" else self.precision

    def _note_as_given(self, names: Iterable[str]) -> Self:
        self.model_fields_set.clear()
        self.model_fields_set.update(names)
        return self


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


def _nested(values: Mapping[str, Any], own: type[Hyperparameters]) -> list[dict[str, Any]]:
    """Part flat values into the common settings, one method's hyperparameters, and the rest."""
    groups = [CommonSettings.model_fields.keys(), own.model_fields.keys()]
    rest = values.keys() - groups[0] - groups[1]
    return [{name: values[name] for name in values if name in each} for each in (*groups, rest)]


def _checked(unread: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values for other methods, each as the first method that reads it takes it."""
    checked: dict[str, Any] = {}
    for spec in METHODS.values():
        if names := (unread.keys() - checked.keys()) & spec.hyperparameters.model_fields.keys():
            own = spec.hyperparameters(**{name: unread[name] for name in names})
            checked |= own.model_dump(include=names)
    if unknown := [name for name in unread if name not in checked]:
        raise DietError(f"There is no setting called {unknown[0]}.")
    return checked
