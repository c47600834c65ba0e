"""Does an edit that was made in int8 work as well in the float32 model as one made in float32?"""

from functools import partial

import numpy as np

from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Settings, unlearn
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import build_task
from diet_core.methods import METHODS
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL, PAPER_MODEL
from diet_core.training.preparation import choose_images
from diet_core.utils.progress import drain

_PRECISIONS = ("float32", "int8")


@benchmark
def precisions(place: Workplace) -> Table:
    columns = [f"{figure}, {made}" for figure in ("Named", "Kept") for made in _PRECISIONS]
    table = [["Model", "Method", *columns]]
    for title, model in {"SigLIP": DEFAULT_MODEL, "CLIP B/16": PAPER_MODEL}.items():
        for method in ("diet", "guarded"):
            means = [
                place.once(
                    f"precisions, {title} {method} {made}", partial(_mean, model, method, made)
                )
                for made in _PRECISIONS
            ]
            figures = (f"{100 * share:.1f}" for share in np.transpose(means).ravel())
            table.append([title, METHODS[method].title, *figures])
    return table


def _mean(model: str, method: str, precision: str) -> list[float]:
    settings = Settings(model=model, method=method, precision=precision)
    return np.mean([_score(breed, settings) for breed in breeds_dataset().classes], 0).tolist()


def _score(breed: str, settings: Settings) -> list[float]:
    """Return the shares of held-out and of kept pictures that the float32 model names rightly."""
    task = build_task(breeds_dataset(), breed)
    run, (split, _) = unlearn(task, settings), choose_images(task, settings)
    exact = drain(load_encoder(settings.model, "float32"))
    readout = SplitPoint.at_readout(exact.backbone.edited(run.result.edit), exact.dtype)
    texts = drain(exact.encode_text(run.metadata.class_names, run.settings.template or "{}"))
    shares = []
    for group in (split.heldout, split.retained):
        labels, images = zip(*group, strict=True)
        features = drain(exact.image_features(images, readout.layer))
        embeddings = EditedTower(readout).embed(readout.in_batches(features))
        shares.append(np.mean((embeddings @ texts.numpy().T).argmax(1) == labels))
    return shares
