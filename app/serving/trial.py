"""Both models' guesses on any pictures."""

from collections.abc import Sequence
from typing import Any

from diet_core.data.files import ImageFile
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import ImageReader
from diet_core.errors import DietError
from diet_core.evaluation.embedding import embed_files
from diet_core.evaluation.predictions import top_predictions
from diet_core.models.base_model import load_base_model
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.run import Run
from diet_core.reporting.viewer.cards import image_card, tile
from diet_core.reporting.viewer.view import prediction_text

_MOST_TRIED = 8


def try_images(run: Run, files: Sequence[ImageFile]) -> Work[Any]:
    """Return a board with the likeliest names, before the run and after it."""
    reader = ImageReader()
    images = list(reader.read(files[:_MOST_TRIED]))
    if not images:
        raise DietError(" ".join(reader.notices) or "There is no picture in that upload.")
    yield Progress("Asking both models")
    backbone = load_base_model(run)
    readable = [image.file for image in images]
    strips = {}
    concepts = run.metadata.concepts
    after = f"After {run.metadata.method_title}, at epoch {run.epoch_logs[-1].epoch}"
    for side, edit in (("The untouched model", Edit()), (after, run.result.edit)):
        guesses = top_predictions(embed_files(backbone, edit, readable), run.metadata, 3)
        strips[side] = [
            tile(
                index, *map(prediction_text, top), tone="concept" if top[0].name in concepts else ""
            )
            for index, top in enumerate(guesses)
        ]
    left_out = [f"Only the first {_MOST_TRIED} were tried."] if len(files) > _MOST_TRIED else []
    caption = ["The three likeliest of the run's names, best first.", *left_out, *reader.notices]
    return {
        "cards": [image_card("trial", "Both models' guesses", " ".join(caption), strips)],
        "thumbnails": [
            {"name": each.file.name, "source": thumbnail_uri(each.thumbnail)} for each in images
        ],
    }
