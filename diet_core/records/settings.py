"""A run's settings. The flags, the page's controls, links and run.json all derive from these."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from diet_core.records import method_registry as registry
from diet_core.records.method_registry import METHODS, Hyperparameters, MethodSpec, method_spec
from diet_core.records.model_names import DEFAULT_MODEL, model_family
from diet_core.utils.errors import DietError

DEFAULT_METHOD = "diet"

Depth = Literal["readout", "all"] | PositiveInt
Precision = Literal["auto", "float32", "bfloat16", "int8"]

# The defaults of the other settings are worked out from these.
_DECIDING_SETTINGS = {"method", "model", "depth", "brake"}
_NO_TRAINING = {"epochs": 1, "brake": False}  # for a saved run of a plug-in that does not train


class CommonSettings(BaseModel):
    """The settings that every method has."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str = Field(
        DEFAULT_MODEL,
        title="Model",
        description="The CLIP or SigLIP model to edit: a Hugging Face id, a local folder, or "
        "open_clip's ARCHITECTURE/TAG or ARCHITECTURE/FILE.",
        min_length=1,
    )
    method: str = Field(DEFAULT_METHOD, title="Method", description="The unlearning method.")
    template: str | None = Field(
        None,
        title="Prompt template",
        description="The prompt for a class, with {} for its name, as in 'a photo of a {}.' "
        "By default it is the one that comes with the pictures.",
        max_length=300,
    )
    depth: Depth = Field(
        "readout",
        title="Depth",
        description="How much of the image encoder may change: only the 'readout' (its last "
        "pooling step, which is fastest), the last N blocks too, or 'all'.",
    )
    shots: int = Field(
        16, title="Shots", description="How many pictures of a concept to train on.", ge=0, le=256
    )
    epochs: int = Field(
        title="Epochs", description="The maximum number of passes over the shots.", ge=1, le=200
    )
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None,
        title="Learning rate",
        description="AdamW's initial rate. The default depends on the method, model and depth.",
    )
    brake: bool = Field(
        title="Brake",
        description="Slow down once the concept is forgotten: divide the learning rate by 10 at "
        "each step at which the model recognises none of the shots.",
    )
    per_class: int = Field(
        8,
        title="Pictures per kept class",
        description="How many pictures of each kept class to test on, to see whether the model "
        "still recognises that class. They are never trained on.",
        ge=1,
        le=64,
    )
    precision: Precision = Field(
        "auto",
        title="Precision",
        description="The number format of the model's blocks. 'auto' takes the fastest that is "
        "accurate on this machine. int8 applies only to the blocks that are not trained.",
    )
    seed: int = Field(
        0,
        title="Seed",
        description="The random seed for the choice of shots, the initial weights and dropout.",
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

    The common settings and the method's hyperparameters are all keyword arguments and attributes
    alike. Values that were given explicitly are remembered as such, so that the others can take
    new defaults when the method or the depth changes.
    """

    hyperparameters: Hyperparameters  # the chosen method's, in the class that it declared
    # Given values that only other methods use. A bench passes them on, and a run refuses them.
    unread: dict[str, Any]

    def __init__(self, /, **values: Any) -> None:
        spec = method_spec(values.get("method", DEFAULT_METHOD))
        at_depth = spec.all_blocks_defaults if values.get("depth") == "all" else {}
        declared = spec.hyperparameters
        common, specific, unread = _partition({**spec.defaults, **at_depth, **values}, declared)
        with explain_bad_settings():
            common |= {"hyperparameters": declared(**specific), "unread": _checked(unread)}
            super().__init__(**common)
        self._note_as_given(values)

    def __getattr__(self, hyperparameter: str) -> Any:
        # Python looks private names up while it copies or unpickles, before there are values.
        if hyperparameter.startswith("_") or hyperparameter not in (values := self.flat()):
            raise AttributeError(f"The chosen method has no setting called {hyperparameter}.")
        return values[hyperparameter]

    @classmethod
    def from_saved(cls, values: Mapping[str, Any], given: Iterable[str]) -> "Settings":
        """Return a saved run's settings, without those that belong to other methods.

        A plug-in's values are not checked, because it may be absent or may have changed since.
        """
        spec = METHODS.get(values["method"])
        if spec:
            known = {*registry.TRAINING_SETTINGS, *registry.hyperparameter_fields()}
            values = {key: values[key] for key in values if key not in known or spec.reads(key)}
        if spec and spec.is_built_in:
            return cls(**values)._note_as_given(values.keys() & given)
        declared = spec.hyperparameters if spec else Hyperparameters
        common, specific, unread = _partition({**_NO_TRAINING, **values}, declared)
        with explain_bad_settings():
            fields = dict(CommonSettings(**common))
        fields["hyperparameters"] = declared.model_construct(**specific)
        return cls.model_construct(values.keys() & given, **fields, unread=unread)

    def flat(self) -> dict[str, Any]:
        """Return every setting that the method reads or that was given, by its name."""
        spec = METHODS.get(self.method)
        common = {
            name: getattr(self, name)
            for name in CommonSettings.model_fields
            if spec is None or spec.reads(name) or name in self.model_fields_set
        }
        return common | self.unread | dict(self.hyperparameters)

    def given(self) -> dict[str, Any]:
        """Return the values that were given, and not left to a default."""
        return {name: value for name, value in self.flat().items() if name in self.model_fields_set}

    def used(self) -> dict[str, Any]:
        """Return the settings that the method reads, with the learning rate filled in."""
        values = self.flat() | {"learning_rate": self.starting_rate}
        return {name: value for name, value in values.items() if self.method_spec.reads(name)}

    def require_all_read(self) -> None:
        """Refuse a given setting that the method would ignore."""
        require_read(self.given(), [self.method])

    def without_unread(self) -> "Settings":
        """Return a copy without the given settings that the method does not read."""
        given = self.given()
        return Settings(**{name: given[name] for name in given if self.method_spec.reads(name)})

    def changed(self, /, **values: Any) -> "Settings":
        """Return a copy with these values.

        A setting that was given earlier keeps its value, unless a new method does not read it. One
        that was left to its default gets the default of the new method, model, depth or brake.
        """
        current, given = self.flat(), self.given()
        if values.get("method", self.method) != self.method:
            reads = method_spec(values["method"]).reads
            given = {name: value for name, value in given.items() if reads(name)}
        if any(values[name] != getattr(self, name) for name in _DECIDING_SETTINGS & values.keys()):
            current = given
        return Settings(**current | values)._note_as_given({*given, *values})

    def resolved(self, /, **actual: Any) -> "Settings":
        """Return the settings as a run records them: with these values and the rate filled in."""
        given = [name for name, value in self.given().items() if value is not None]
        return Settings.from_saved(self.used() | actual, [*given, *actual])

    def for_method(self, method: str) -> "Settings":
        """Return these settings for another method, with its own defaults where methods differ."""
        if method == self.method:
            return self
        shared = (name for name in self.given() if len(registry.methods_reading(name)) > 1)
        dropped = {*registry.TRAINING_SETTINGS, *shared}
        kept = {name: value for name, value in self.given().items() if name not in dropped}
        return Settings(**kept | {"method": method}).without_unread()

    @property
    def method_spec(self) -> MethodSpec:
        return method_spec(self.method)

    @property
    def default_rate(self) -> float | None:
        """The method's rate for this model, depth and brake. None if it does not train."""
        rates = self.method_spec.learning_rates
        return rates.at(model_family(self.model), self.depth, self.brake) if rates else None

    @property
    def starting_rate(self) -> float | None:
        """The learning rate of the first step. None if the method does not train."""
        return self.default_rate and (self.learning_rate or self.default_rate)

    def _note_as_given(self, names: Iterable[str]) -> Self:
        self.model_fields_set.clear()
        self.model_fields_set.update(names)
        return self


def require_read(given: Mapping[str, Any], methods: Iterable[str]) -> None:
    """Refuse a setting that none of these methods reads, since it would have no effect."""
    specs = [method_spec(method) for method in dict.fromkeys(methods)]
    for name, value in given.items():
        if value is None or any(spec.reads(name) for spec in specs):
            continue
        problem = (
            f"{specs[0].title} does not read" if len(specs) == 1 else "None of the methods reads"
        )
        readers = [method for method, spec in METHODS.items() if spec.reads(name)]
        other_way = f", or choose a method that reads it: {', '.join(readers)}" if readers else ""
        raise DietError(f"{problem} the setting {name}. Leave it out{other_way}.")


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


def _partition(values: Mapping[str, Any], declared: type[Hyperparameters]) -> list[dict[str, Any]]:
    """Split flat values into the common settings, one method's hyperparameters, and the rest."""
    groups = [CommonSettings.model_fields.keys(), declared.model_fields.keys()]
    rest = values.keys() - groups[0] - groups[1]
    return [{name: values[name] for name in values if name in group} for group in (*groups, rest)]


def _checked(unread: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the values meant for other methods, each by the first method that declares it."""
    checked: dict[str, Any] = {}
    for spec in METHODS.values():
        if names := (unread.keys() - checked.keys()) & spec.hyperparameters.model_fields.keys():
            validated = spec.hyperparameters(**{name: unread[name] for name in names})
            checked |= validated.model_dump(include=names)
    if unknown := [name for name in unread if name not in checked]:
        raise DietError(f"There is no setting called {unknown[0]}.")
    return checked
