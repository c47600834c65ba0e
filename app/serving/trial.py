"""Try a visitor's own pictures or search query on the untouched model and the edited one."""

from collections.abc import Sequence
from typing import Any

from diet_core.audit.pictures import ArrayPair, Gallery, ModelPair
from diet_core.data import limits
from diet_core.data.class_names import SURROGATE
from diet_core.data.dataset import breeds_dataset, built_in_dataset
from diet_core.data.files import ImageFile
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import ImageReader
from diet_core.figures.cards import image_card, tile
from diet_core.figures.run_view import prediction_text
from diet_core.figures.search_view import MOST_RESULTS, SearchedPictures, search_board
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
    """Return a board with the query's results among the run's images, or else built-in ones."""
    query = read_query(typed)
    before, after = yield from embed_queries(run, [query], cache)
    pictures = SearchedPictures.of_run(run)
    if not run.metadata.count("retained"):
        pictures = (yield from _built_in_pictures(run, cache)) + pictures
    return search_board(run, pictures, query, (before[0], after[0]), backwards)


def read_query(typed: str, noun: str = "query") -> str:
    query = " ".join(typed.split())
    if not 0 < len(query) <= limits.NAME_CHARACTERS or SURROGATE.search(query):
        raise DietError(f"Type a {noun} of up to {limits.NAME_CHARACTERS} characters.")
    return query


def embed_queries(run: Run, queries: Sequence[str], cache: FeatureCache) -> Work[ArrayPair]:
    """Return unit embeddings [queries, D], by the untouched model and by the edited one."""
    encoder = yield from load_encoder(run.settings.model, "float32", cache)  # as the edit is served
    return (yield from ModelPair(run, encoder).texts(queries, "{}"))


def _built_in_pictures(run: Run, cache: FeatureCache) -> Work[SearchedPictures]:
    """Return photos of the breeds, and the clip art too if that has one of the run's concepts."""
    settings, classes = run.settings, dict(breeds_dataset().classes)
    if any(map(built_in_dataset().has_class, run.metadata.concepts)):
        classes |= built_in_dataset().classes
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    gallery = Gallery(run, ModelPair(run, encoder), ())
    added = yield from gallery.add(dict(enumerate(classes.values())), list(classes), MOST_RESULTS)
    own = len(run.metadata.images)
    return SearchedPictures(gallery.records[own:], gallery.names[own:], added.embeddings)
