"""Do now all that would make a first visitor wait, or need a network."""

from collections.abc import Generator

from diet_core.data.collection import BUILT_IN_TEMPLATE, built_in_collection, outside_collection
from diet_core.data.sampling import Reader
from diet_core.data.task import Task
from diet_core.data.wordings import AUDIT_WORDINGS, TRAINING_WORDINGS
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge
from diet_core.runs.pipeline import run_events
from diet_core.runs.preparation import open_encoder
from diet_core.runs.record import Progress, run_from
from diet_core.runs.settings import Settings


def warm(settings: Settings) -> Generator[Progress | str, None, None]:
    """Yields a sentence for each stage that is done."""
    encoder = yield from open_encoder(settings)
    yield f"The model {settings.model} is on disk, and loads."

    inside, outside = built_in_collection().classes, outside_collection().classes
    files = (file for classes in (inside, outside) for each in classes.values() for file in each)
    pictures = list(Reader().read(files))
    yield from encoder.features(pictures, encoder.tower.top)
    yield from encoder.names([*inside, *outside], BUILT_IN_TEMPLATE)
    for wording in ("{}", *TRAINING_WORDINGS, *AUDIT_WORDINGS):
        yield from encoder.names(list(inside), wording)
    yield f"The {len(pictures)} built-in pictures and their names are encoded."

    yield Progress("Making a trial run")
    run = run_from(run_events(Task.built_in(), settings))
    seconds = run.result.train_seconds + run.result.evaluate_seconds
    yield f"A trial run took {seconds:.1f} s. {judge(run).headline}."

    yield Progress("Compiling UMAP, which takes a minute or two")
    with_latent_map(run)
    yield "UMAP is compiled."
