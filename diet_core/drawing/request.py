"""What `draw` and `diet draw` share: from their arguments to a sheet, and from that to an image."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.class_names import concept_index
from diet_core.data.files import StrPath
from diet_core.drawing.experiments import draw_prompt
from diet_core.drawing.files import sheet_image
from diet_core.drawing.forgetting import draw_forgetting
from diet_core.drawing.removals import Removal
from diet_core.drawing.settings import DrawingSettings
from diet_core.drawing.sheet import Sheet
from diet_core.errors import DietError
from diet_core.progress import Work
from diet_core.records.run import Run


@dataclass(frozen=True, eq=False)
class Drawing:
    """What `draw` returns."""

    image: Image.Image
    embedding: np.ndarray = field(repr=False)  # [D], of the text after any edit
    verdict: str = ""


def requested_sheet(
    text: str | None,
    run: Run | None,
    remove: str | Iterable[str] | None,
    model: StrPath | None,
    seed: int,
    steps: int,
) -> Work[Sheet]:
    """Return the work that draws a text. With a run, the text says which of its concepts."""
    if run is None:
        settings = DrawingSettings(model=str(model or DEFAULT_MODEL), seed=seed, steps=steps)
        return draw_prompt(text or "", None if remove is None else Removal.read(remove), settings)
    if remove is not None or model is not None:
        raise DietError("A run is drawn with its own model and edit. Leave out model and remove.")
    settings = DrawingSettings(model=run.settings.model, seed=seed, steps=steps)
    return draw_forgetting(run, concept_index(run.metadata.concepts, text) or 0, settings)


def as_drawing(sheet: Sheet) -> Drawing:
    """Return a text's image bare, and a run's four with their labels."""
    first, *others = sheet.panels
    if not others:
        return Drawing(Image.fromarray(first.pixels), first.embedding)
    concept_after = others[0]
    return Drawing(sheet_image(sheet), concept_after.embedding, sheet.verdict)
