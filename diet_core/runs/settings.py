"""The one list of settings. Sliders, flags and run.json take names, ranges and help from here."""

import math
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from diet_core.errors import DietError
from diet_core.methods import METHODS, Entry

DEFAULT_MODEL = "google/siglip-base-patch16-224"
PAPER_MODEL = "ViT-B-16-quickgelu/openai"
LISTED_MODELS = (DEFAULT_MODEL, PAPER_MODEL, "openai/clip-vit-base-patch16")

# Settings whose default depends on the method.
BY_METHOD = ("epochs", "learning_rate", "brake", "rank")

Depth = Literal["readout", "all"] | PositiveInt
Precision = Literal["auto", "float32", "bfloat16"]
Space = Literal["tangent", "euclidean"]
SPACES: tuple[Space, ...] = get_args(Space)


def _setting(default: Any, title: str, description: str, **bounds: Any) -> Any:
    return Field(default, title=title, description=description, **bounds)


def _by_method(name: str, title: str, description: str, **bounds: Any) -> Any:
    """A setting whose default is the method's own."""

    def default(values: dict[str, Any]) -> Any:
        return getattr(METHODS[values.get("method", "diet")], name)

    return Field(default_factory=default, title=title, description=description, **bounds)


class Settings(BaseModel):
    """How to unlearn. A value that is out of range raises DietError."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str = _setting(
        DEFAULT_MODEL,
        "Model",
        "A Hub id or folder of a CLIP or SigLIP model, or open_clip's ARCHITECTURE/TAG.",
        min_length=1,
    )
    method: str = _setting("diet", "Method", f"One of {', '.join(METHODS)}.")
    template: str | None = _setting(
        None,
        "Prompt template",
        "The prompt for a class, with {} for its name. By default the collection's own.",
        max_length=300,
    )
    depth: Depth = _setting(
        "readout", "Depth", "What may change: the 'readout', the last N blocks too, or 'all'."
    )
    shots: int = _setting(
        16, "Shots", "Pictures of the concept to train on. The rest are held out.", ge=0, le=256
    )
    epochs: int = _by_method("epochs", "Epochs", "Passes over the shots, at most.", ge=1, le=200)
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = _setting(
        None, "Learning rate", "AdamW's starting rate. By default it follows the method and depth."
    )
    lambda_hyp: float = _setting(
        30.0, "λ HYP", "Weight of the pull toward each shot's target.", ge=0, le=100
    )
    lambda_ot: float = _setting(1.0, "λ OT", "Weight of the transport cost.", ge=0, le=10)
    lambda_rep: float = _setting(
        20.0, "λ REP", "Weight of the push away from the other kept names.", ge=0, le=100
    )
    brake: bool = _by_method(
        "brake",
        "Brake",
        "Divide the rate by 10 at each step in which no shot is seen as the concept.",
    )
    equations: Literal["released", "text"] = _setting(
        "released", "Equations", "Follow the authors' released code, or the paper's text."
    )
    targets: Literal["transport", "random"] = _setting(
        "transport", "Targets", "An ablation of DIET: draw each shot's target at random."
    )
    prototypes: Literal["text", "random"] = _setting(
        "text", "Prototypes", "An ablation of DIET: random boundary points in place of the names."
    )
    epsilon: float = _setting(
        0.5, "Sinkhorn ε", "Smaller values give a sharper transport plan.", ge=0.001, le=5
    )
    margin: float = _setting(1.0, "Margin τ", "The repulsion acts below this cost.", ge=0, le=5)
    clip_radius: float = _setting(
        1.0, "Clip radius", "The length of an embedding before it enters the ball.", ge=0.1, le=5
    )
    rank: int = _by_method("rank", "LoRA rank", "The rank of each adapter.", ge=1, le=64)
    contrast: float = _setting(
        0.5, "Subspace λ", "How much a subspace avoids the other words.", ge=0, le=1
    )
    directions: int = _setting(
        4,
        "Subspace k",
        "Directions removed for a concept. Its wordings span 9 at most.",
        ge=1,
        le=9,
    )
    space: Space = _setting(
        "tangent", "Subspace geometry", "The sphere's tangent space, or the flat space around it."
    )
    per_class: int = _setting(
        8, "Pictures per kept class", "These measure damage, and are never trained on.", ge=1, le=64
    )
    precision: Precision = _setting(
        "auto", "Precision", "Of the model's blocks. 'auto' takes bfloat16 where it is fast."
    )
    seed: int = _setting(
        0, "Seed", "Chooses the shots, the adapters' start and the dropout.", ge=0, le=2**32 - 1
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise DietError(_explain(error)) from None

    @field_validator("method")
    @classmethod
    def _is_listed(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"it should be one of {', '.join(METHODS)}")
        return method

    @field_validator("template")
    @classmethod
    def _has_a_place_for_the_name(cls, template: str | None) -> str | None:
        if template is not None and "{}" not in template:
            raise ValueError("it needs {} where the name goes, as in 'a photo of a {}.'")
        return template

    def changed(self, **values: Any) -> "Settings":
        """A copy with these values. What was left to the method follows a new method."""
        return Settings(**self.model_dump(exclude_unset=True) | values)

    def for_method(self, method: str) -> "Settings":
        """The same task for another method, with that method's own defaults."""
        if method == self.method:
            return self
        return Settings(**self.model_dump(exclude=set(BY_METHOD)) | {"method": method})

    def for_this_machine(self) -> "Settings":
        """A saved run's bfloat16 becomes 'auto': emulating it takes many times as long."""
        return self.changed(precision="auto") if self.precision == "bfloat16" else self

    @property
    def entry(self) -> Entry:
        return METHODS[self.method]

    @property
    def starting_rate(self) -> float | None:
        """Fewer layers need larger steps: the published rates barely move the readout alone."""
        entry = self.entry
        if not entry.rates:
            return None
        if self.learning_rate or self.depth == "all":
            return self.learning_rate or entry.deep_rate
        rate = entry.rates[self.brake]
        if self.depth == "readout":
            return rate
        return max(min(entry.deep_rate, rate), rate / math.sqrt(self.depth + 1))


def has_default_rate(settings: Settings) -> bool:
    return settings.starting_rate == settings.changed(learning_rate=None).starting_rate


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        return f"There is no setting called {name}."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
    if name == "depth":
        reason = "it should be 'readout', 'all' or a number of blocks"
    return f"{name} cannot be {str(problem['input'])[:60]!r}: {reason.rstrip('.')}."
