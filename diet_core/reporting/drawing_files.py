"""Drawings and their embeddings as files."""

import io

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from diet_core.records.sheet import Sheet
from diet_core.reporting.figures.contact_sheet import image_bytes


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
