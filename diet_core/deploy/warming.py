"""Do now all that would make a first visitor wait, or need a network."""

from collections.abc import Callable
from itertools import chain

from diet_core.audit.wordings import CONTROL_WORDS
from diet_core.config.settings import Settings
from diet_core.data.dataset import breeds_dataset, built_in_dataset, outside_dataset
from diet_core.data.reader import ImageReader, LoadedImage
from diet_core.data.task import breeds_task
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.drawing.inversion import AVOIDED
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge
from diet_core.methods.guarded.method import Guarded
from diet_core.models.encoder import load_encoder
from diet_core.progress import Progress, Work, map_progress
from diet_core.subspaces.removals import ARTIST_TEMPLATE
from diet_core.subspaces.vocabulary import get_vocabulary
from diet_core.subspaces.word_lists import THEMES, theme_phrases
from diet_core.training.pipeline import train
from diet_core.words.sentences import FITTING, HELD_OUT
from diet_core.words.taxonomy import get_taxonomy


def warm_caches(settings: Settings, on_stage: Callable[[str], None]) -> Work[None]:
    """Fetch, encode and compile. `on_stage` is given a sentence for each stage that is done."""
    encoder = yield from load_encoder(settings.model, settings.precision)
    on_stage(f"The model {settings.model} is on disk, and loads.")

    offered = (breeds_dataset(), built_in_dataset())
    images: list[LoadedImage] = []
    for dataset in (*offered, outside_dataset()):
        images += ImageReader().read(file for each in dataset.classes.values() for file in each)
        yield from encoder.encode_text([*dataset.classes, *CONTROL_WORDS], dataset.template)
    yield from encoder.image_features(images, encoder.tower.readout_layer)
    names = [name for dataset in offered for name in dataset.classes]
    for template in (*Guarded.templates, *AUDIT_TEMPLATES):
        yield from encoder.encode_text(names, template)
    on_stage(f"The {len(images)} built-in pictures and their names are encoded.")

    yield from get_taxonomy(encoder)
    for sentences in (FITTING, HELD_OUT):
        yield from sentences.features(encoder)
    on_stage("The words and sentences of Guarded, Mute and the audit are encoded.")

    yield from get_vocabulary(encoder, settings.model)
    yield from encoder.encode_text([*AVOIDED, *chain(*map(theme_phrases, THEMES))])
    yield from encoder.encode_text(theme_phrases("artists"), ARTIST_TEMPLATE)
    on_stage("The words and themes of the Subspaces and Draw tabs are encoded.")

    run = yield from map_progress(
        train(breeds_task(), settings), lambda _: Progress("Making a trial run")
    )
    seconds = run.result.train_seconds + run.result.evaluate_seconds
    on_stage(f"A trial run took {seconds:.1f} s. {judge(run).headline}.")

    yield Progress("Compiling UMAP, which takes a minute or two")
    with_latent_map(run)
    on_stage("UMAP is compiled.")
