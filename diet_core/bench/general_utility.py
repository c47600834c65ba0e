"""What an edit does to pictures that have nothing to do with its task."""

import numpy as np
import torch

from diet_core.data.dataset import Dataset
from diet_core.data.split import sample_per_class
from diet_core.data.task import retain_names
from diet_core.evaluation.accuracy import accuracy, similarity
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import load_encoder
from diet_core.progress import Progress, Work
from diet_core.records.run import Run
from diet_core.subspaces.projection import apply_projection

_PER_CLASS = 8
_MOST_IMAGES = 320
_FEWEST_CLASSES = 2  # with one name to choose from, every answer is right


def general_utility(run: Run, dataset: Dataset) -> Work[dict[str, float | None]]:
    """Return zero-shot accuracy before and after, among the classes that the run does not name."""
    names, _ = retain_names(run.metadata.class_names, dataset.classes)
    if len(names) < _FEWEST_CLASSES:
        return {"general": None, "general_before": None, "general_test_images": 0}
    classes = {label: dataset.classes[name] for label, name in enumerate(names)}
    sample = sample_per_class(classes, _PER_CLASS, _MOST_IMAGES, excluded=run.metadata.trained_on)
    labels = np.array([label for label, _ in sample])

    encoder = yield from load_encoder(run.settings.model, run.settings.precision)
    edited = encoder.backbone.edited(run.result.edit)
    split_point = SplitPoint(edited, edited.layer_of(run.settings.depth), encoder.dtype)
    images = [image for _, image in sample]
    features, before = yield from encoder.encode_images(images, split_point.layer)
    yield Progress("Measuring general utility")
    after = EditedTower(split_point).embed(split_point.in_batches(features))
    after = apply_projection(torch.tensor(after), run.result.edit).numpy()

    prompts = yield from encoder.text_features(names, dataset.template)
    texts_before = encoder.backbone.embed_text_features(prompts).numpy()
    texts_after = edited.embed_text_features(prompts).numpy()
    return {
        "general": accuracy(similarity(after, texts_after), labels),
        "general_before": accuracy(similarity(before, texts_before), labels),
        "general_test_images": len(sample),
    }
