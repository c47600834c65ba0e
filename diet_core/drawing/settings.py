"""A drawing's settings: the one source of its flags and controls."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.settings import Precision, explain_bad_settings

DEFAULT_STEPS = 70  # two slow cores draw with CLIP B/32 in under 30 s, in float32
MOST_STEPS = 400


class DrawingSettings(BaseModel):
    """How to draw. A value that is out of range raises DietError."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = Field(DEFAULT_MODEL, min_length=1)
    precision: Precision = "auto"
    seed: int = Field(0, ge=0, le=2**32 - 1)
    steps: int = Field(DEFAULT_STEPS, ge=1, le=MOST_STEPS)

    def __init__(self, /, **values: Any) -> None:
        with explain_bad_settings():
            super().__init__(**values)
