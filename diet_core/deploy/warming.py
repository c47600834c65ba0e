"""Do now all that would make a first visitor wait, or need a network."""

from collections.abc import Callable

from diet_core.config.settings import Settings
from diet_core.data.task import breeds_task
from diet_core.evaluation.latent_map import finish_map, start_map
from diet_core.evaluation.verdict import judge
from diet_core.lessons.recordings import FIRST_RUN, recorded_run, recorded_seed
from diet_core.methods import METHODS
from diet_core.models.encoder import load_encoder
from diet_core.progress import Progress, Work
from diet_core.training.pipeline import train
from diet_core.words.vocabulary import get_vocabulary


def warm_caches(settings: Settings, on_stage: Callable[[str], None]) -> Work[None]:
    """Fetch, encode and compile. `on_stage` is given a sentence for each stage that is done.

    Other pictures and words need no network, and are encoded when a visitor first asks for them.
    """
    recording = recorded_run(FIRST_RUN)
    compiling = start_map(recording)  # in a process of its own, beside the encoding
    encoder = yield from load_encoder(settings.model, settings.precision)
    on_stage(f"The model {settings.model} is on disk, and loads.")

    run = yield from train(breeds_task(), settings.changed(seed=recorded_seed()))
    seconds = run.result.train_seconds + run.result.evaluate_seconds
    on_stage(f"The page's first run is encoded, and took {seconds:.1f} s. {judge(run).headline}.")

    # The default model's ship with the package. Another's would keep a visitor waiting for minutes.
    for spec in METHODS.values():
        for shared in spec.method_class.shared_prompts:
            yield from shared.features(encoder)
    yield from get_vocabulary(encoder, settings.model)
    on_stage("The word lists of the methods, the audit and the Subspaces tab are encoded.")

    yield Progress("Compiling UMAP, which takes a minute or two")
    finish_map(recording, compiling)
    on_stage("UMAP is compiled.")
