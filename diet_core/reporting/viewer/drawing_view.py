"""Drawings as cards."""

import base64
from collections.abc import Mapping
from typing import Any

from PIL import Image

from diet_core.drawing.files import image_bytes
from diet_core.drawing.sheet import Panel, Sheet
from diet_core.reporting.viewer.cards import Card

OPTIMISED = (
    "These are not a diffusion model's images: their pixels are optimised until the model matches "
    "them to the text. The subspace paper used a generator, Paella."
)


def sheet_card(key: str, sheet: Sheet) -> Card:
    """Return a sheet as a card, which carries its own images."""
    return {
        "key": key,
        "title": sheet.title,
        "verdict": sheet.verdict,
        "caption": f"{sheet.legend} {sheet.origin}".strip(),
        "panels": list(map(_shown, sheet.panels)),
    }


def _shown(panel: Panel) -> Mapping[str, Any]:
    # JPEG, since a live drawing is sent several times a second.
    content = image_bytes(Image.fromarray(panel.pixels), "JPEG", quality=92)
    source = "data:image/jpeg;base64," + base64.b64encode(content).decode()
    return {"source": source, "label": panel.label, "reading": panel.reading}
