"""How a method declares the settings that are its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Remarks:
    """What figures and audits have to know of a run, which only its method can say."""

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

    def remarks(self) -> Remarks:
        return Remarks()


def hyperparameter(
    default: Any,
    description: str,
    *,
    title: str | None = None,
    ge: float | None = None,
    le: float | None = None,
    step: float | None = None,
    in_sight: bool = False,
    repeatable: bool = False,
) -> Any:
    """Declare a setting with its help text, its label and its range. `step` is its slider's.

    The page shows one that is `in_sight` without a click. A `repeatable` text lists items with
    semicolons, and its flag may be given several times.
    """
    extra: dict[str, Any] = {"step": step, "in_sight": in_sight, "repeatable": repeatable}
    return Field(
        default, title=title, description=description, ge=ge, le=le, json_schema_extra=extra
    )


def presentation(field: FieldInfo, key: Literal["step", "in_sight", "repeatable"]) -> Any:
    """Return how a setting asks to be shown, or None if it does not say."""
    return field.json_schema_extra.get(key) if isinstance(field.json_schema_extra, dict) else None


def lora_rank(default: int) -> Any:
    """Declare `rank`, which several methods share."""
    return hyperparameter(default, "The rank of each adapter.", title="LoRA rank", ge=1, le=64)


def field_title(name: str, field: FieldInfo) -> str:
    """Return a setting's label."""
    return field.title or name.replace("_", " ").capitalize()
