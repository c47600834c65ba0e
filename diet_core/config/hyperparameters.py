"""How a method declares the settings that are its own."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo


class Hyperparameters(BaseModel):
    """A method's own settings, as annotated attributes with defaults.

    Each becomes an argument of `Settings`, a flag, a control on the page and a key of run.json.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )


def hyperparameter(
    default: Any,
    description: str,
    *,
    title: str | None = None,
    ge: float | None = None,
    le: float | None = None,
    step: float | None = None,
) -> Any:
    """Declare a setting with its help text, its label and its range. `step` is its slider's."""
    return Field(
        default,
        title=title,
        description=description,
        ge=ge,
        le=le,
        json_schema_extra={"step": step} if step else None,
    )


def repeatable(description: str, *, title: str) -> Any:
    """Declare a text that lists items with semicolons, and whose flag may be repeated."""
    return Field(
        "",
        title=title,
        description=f"{description} Separate them by semicolons.",
        json_schema_extra={"repeatable": True},
    )


def is_repeatable(field: FieldInfo) -> bool:
    return isinstance(field.json_schema_extra, dict) and "repeatable" in field.json_schema_extra


def lora_rank(default: int) -> Any:
    """Declare `rank`, which several methods share."""
    return hyperparameter(default, "The rank of each adapter.", title="LoRA rank", ge=1, le=64)


def field_title(name: str, field: FieldInfo) -> str:
    """Return a setting's label."""
    return field.title or name.replace("_", " ").capitalize()
