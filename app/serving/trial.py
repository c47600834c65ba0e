"""Try a visitor's own pictures or search query on the untouched model and the edited one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from diet_core.data import limits
from diet_core.data.class_names import SURROGATE
from diet_core.data.files import ImageFile
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import ImageReader
from diet_core.figures.cards import image_card, tile
from diet_core.figures.run_view import prediction_text
from diet_core.figures.search_view import search_board
from diet_core.io.edited_model import embed_files, load_base_model
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import load_encoder
from diet_core.models.zero_shot import top_predictions
from diet_core.records.edit import Edit
from diet_core.records.run import Run
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work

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
    strips: dict[str, list[Any]] = {}
    concepts = run.metadata.concepts
    after = f"After {run.metadata.method_title}, at epoch {run.epoch_logs[-1].epoch}"
    sides = {
        "The untouched model": (Edit(), run.metadata.text_embeddings),
        after: (run.result.edit, run.texts_after),
    }
    for side, (edit, texts) in sides.items():
        guesses = top_predictions(embed_files(backbone, edit, readable), texts, run.metadata, 3)
        for index, top in enumerate(guesses):
            tone = "concept" if top[0].name in concepts else ""
            strips.setdefault(side, []).append(tile(index, *map(prediction_text, top), tone=tone))
    left_out = [f"Only the first {_MOST_TRIED} were tried."] if len(files) > _MOST_TRIED else []
    caption = ["The three likeliest of the run's names, best first.", *left_out, *reader.notices]
    return {
        "cards": [image_card("trial", "Both models' guesses", " ".join(caption), strips)],
        "thumbnails": [
            {"name": image.file.name, "source": thumbnail_uri(image.thumbnail)} for image in images
        ],
    }


def try_query(run: Run, typed: str, backwards: bool, cache: FeatureCache) -> Work[Any]:
    """Return a board with the query's results among the run's images."""
    query = read_query(typed)
    before, after = yield from embed_query(run, query, cache)
    return search_board(run, query, before, after, backwards)


def read_query(typed: str) -> str:
    query = " ".join(typed.split())
    if not 0 < len(query) <= limits.NAME_CHARACTERS or SURROGATE.search(query):
        raise DietError(f"Type a query of up to {limits.NAME_CHARACTERS} characters.")
    return query


def embed_query(run: Run, query: str, cache: FeatureCache) -> Work[tuple[np.ndarray, np.ndarray]]:
    """Return a query's unit embeddings [D], by the untouched model and by the edited one."""
    settings = run.settings
    encoder = yield from load_encoder(settings.model, "float32", cache)  # as the edit is served
    features = yield from encoder.text_features([query])
    untouched = load_base_model(run)
    edit = run.result.edit
    edited = untouched.edited(edit) if edit.changes_texts else untouched
    before = untouched.embed_text_features(features)[0].numpy()
    return before, edited.embed_text_features(features)[0].numpy()
