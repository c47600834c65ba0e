"""Drawings that were made side by side, from one seed."""

from dataclasses import dataclass, field

import numpy as np

from diet_core.progress import Progress


@dataclass(frozen=True, eq=False)
class Panel:
    """One drawing, and what the untouched model makes of it once it is finished."""

    label: str
    embedding: np.ndarray = field(repr=False)  # [D], the unit text embedding that it is drawn for
    pixels: np.ndarray = field(repr=False)  # [side, side, 3], uint8
    reading: str = ""
    shows_text: bool | None = None  # whether it still shows what the text names


@dataclass(frozen=True)
class Sheet:
    """A row of drawings, finished or under way."""

    title: str
    panels: tuple[Panel, ...]
    model: str
    precision: str
    seed: int
    steps: int
    steps_done: int
    verdict: str = ""
    legend: str = ""  # what the readings mean

    @property
    def origin(self) -> str:
        """A sentence on how it was drawn."""
        done = f"{self.steps_done} of " if self.steps_done < self.steps else ""
        steps = f"{done}{self.steps} step{'' if self.steps == 1 else 's'}"
        drawn_on = f"{self.model} in {self.precision}"
        return f"Not a diffusion model's: optimised on {drawn_on}, seed {self.seed}, {steps}."


@dataclass(frozen=True, kw_only=True)
class Frame(Progress):
    """Progress that brings the drawings as they stand."""

    sheet: Sheet
