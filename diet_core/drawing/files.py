"""Drawings as files: side by side over their labels, as a PNG, and their embeddings."""

import io
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from diet_core.config.paths import ASSETS
from diet_core.drawing.sheet import Sheet

_GAP = 6
_LINE = 16
_FONT = ASSETS / "fonts" / "DejaVuSans.ttf"  # Pillow's own has little more than ASCII
_FONT_SIZE = 12
_CHARACTER_WIDTH = 6.6


def sheet_image(sheet: Sheet) -> Image.Image:
    """Return a sheet's panels in a row, with their labels and readings."""
    row = [(Image.fromarray(each.pixels), [each.label, each.reading]) for each in sheet.panels]
    return contact_sheet([row])


def contact_sheet(rows: Sequence[Sequence[tuple[Image.Image, Sequence[str]]]]) -> Image.Image:
    """Return square images of one size as a grid, each with its texts below it."""
    side = rows[0][0][0].width
    captions = [[_wrapped(texts, side) for _, texts in row] for row in rows]
    height = side + _GAP + _LINE * max(len(lines) for row in captions for lines in row)
    size = (max(map(len, rows)) * (side + _GAP) + _GAP, len(rows) * height + _GAP)
    grid = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(grid), ImageFont.truetype(_FONT, _FONT_SIZE)
    for down, row in enumerate(rows):
        for across, (image, _) in enumerate(row):
            left, top = _GAP + across * (side + _GAP), _GAP + down * height
            grid.paste(image, (left, top))
            for place, line in enumerate(captions[down][across]):
                pen.text((left, top + side + place * _LINE), line, "black", font)
    return grid


def image_bytes(image: Image.Image, image_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def _wrapped(texts: Sequence[str], side: int) -> list[str]:
    width = int(side / _CHARACTER_WIDTH)
    return [line for text in texts for line in textwrap.wrap(text, width)]


def png_bytes(image: Image.Image, sheet: Sheet) -> bytes:
    """Return a PNG that says how it was drawn."""
    notes = PngInfo()
    notes.add_text("Software", "DIET Lab")
    notes.add_text("Title", f"{sheet.title}: {'; '.join(each.label for each in sheet.panels)}")
    notes.add_text("Description", sheet.origin)
    return image_bytes(image, "PNG", pnginfo=notes)


def npy_bytes(embedding: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, embedding)
    return buffer.getvalue()
