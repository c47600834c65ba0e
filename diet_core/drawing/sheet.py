"""A sheet is a row of drawings from one seed: its settings, and its export as PNG or card."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, ConfigDict, Field

from diet_core.drawing import DEFAULT_STEPS, MOST_STEPS
from diet_core.figures.cards import Card
from diet_core.figures.report import report_html
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.run import Run
from diet_core.records.settings import Precision, explain_bad_settings
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import Progress

_GAP = 6  # pixels, like the sizes below
_LINE_HEIGHT = 16
_FONT_SIZE = 12
_CHARACTER_WIDTH = 6.6
_FONT = ASSETS / "fonts" / "DejaVuSans.ttf"  # Pillow's own has little more than ASCII

NOT_DIFFUSION_NOTE = (
    "These are not a diffusion model's images: their pixels are optimised until the model matches "
    "them to the text. The subspace paper used a generator, Paella."
)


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


@dataclass(frozen=True, eq=False)
class Panel:
    """One drawing. Once it is finished, it also holds the untouched model's scores for it."""

    label: str
    embedding: np.ndarray = field(repr=False)  # [D], the unit text embedding that it is drawn for
    pixels: np.ndarray = field(repr=False)  # [side, side, 3], uint8
    reading: str = ""  # the model's scores for it, in words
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
class DrawingProgress(Progress):
    """A progress event that carries the drawings as they are after a step."""

    sheet: Sheet


def sheet_image(sheet: Sheet) -> Image.Image:
    """Return a sheet's panels in a row, with their labels and readings."""
    row = [(Image.fromarray(panel.pixels), [panel.label, panel.reading]) for panel in sheet.panels]
    return contact_sheet([row])


def contact_sheet(rows: Sequence[Sequence[tuple[Image.Image, Sequence[str]]]]) -> Image.Image:
    """Return square images of one size as a grid, each with its texts below it."""
    side = rows[0][0][0].width
    captions = [[_wrapped(texts, side) for _, texts in row] for row in rows]
    height = side + _GAP + _LINE_HEIGHT * max(len(lines) for row in captions for lines in row)
    size = (max(map(len, rows)) * (side + _GAP) + _GAP, len(rows) * height + _GAP)
    grid = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(grid), ImageFont.truetype(_FONT, _FONT_SIZE)
    for row_index, row in enumerate(rows):
        for column, (image, _) in enumerate(row):
            left, top = _GAP + column * (side + _GAP), _GAP + row_index * height
            grid.paste(image, (left, top))
            for number, line in enumerate(captions[row_index][column]):
                pen.text((left, top + side + number * _LINE_HEIGHT), line, "black", font)
    return grid


def png_bytes(image: Image.Image, sheet: Sheet) -> bytes:
    """Return a PNG whose metadata says how the sheet was drawn."""
    notes = PngInfo()
    notes.add_text("Software", "DIET Lab")
    notes.add_text("Title", f"{sheet.title}: {'; '.join(panel.label for panel in sheet.panels)}")
    notes.add_text("Description", sheet.origin)
    return _image_bytes(image, "PNG", pnginfo=notes)


def sheet_card(key: str, sheet: Sheet) -> Card:
    """Return a sheet as a card for the viewer, with its images inlined."""
    return {
        "key": key,
        "title": sheet.title,
        "verdict": sheet.verdict,
        "caption": f"{sheet.legend} {sheet.origin}".strip(),
        "panels": list(map(_panel_json, sheet.panels)),
    }


def report_with_drawings(run: Run, sheets: Sequence[Sheet]) -> str:
    """Return a run's offline report, opening with these drawings if there are any."""
    cards = [sheet_card(f"drawing-{index}", sheet) for index, sheet in enumerate(sheets)]
    return report_html(run, {"Drawings": cards} if cards else {})


def _image_bytes(image: Image.Image, image_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def _wrapped(texts: Sequence[str], side: int) -> list[str]:
    width = int(side / _CHARACTER_WIDTH)
    return [line for text in texts for line in textwrap.wrap(text, width)]


def _panel_json(panel: Panel) -> Mapping[str, Any]:
    # JPEG, since a live drawing is sent several times a second.
    content = _image_bytes(Image.fromarray(panel.pixels), "JPEG", quality=92)
    source = "data:image/jpeg;base64," + base64.b64encode(content).decode()
    return {"source": source, "label": panel.label, "reading": panel.reading}
