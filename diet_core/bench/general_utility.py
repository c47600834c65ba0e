"""What an edit does to pictures that have nothing to do with its task."""

import numpy as np

from diet_core.audit.models import Models
from diet_core.data.dataset import Dataset
from diet_core.data.split import sample_per_class
from diet_core.data.task import retain_names
from diet_core.evaluation.accuracy import accuracy, similarity
from diet_core.models.encoder import load_encoder
from diet_core.progress import Work
from diet_core.records.run import Run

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

    models = Models(run, (yield from load_encoder(run.settings.model, run.settings.precision)))
    images = yield from models.images([image for _, image in sample])
    texts = yield from models.texts(names, dataset.template)
    before, after = (accuracy(each, labels) for each in map(similarity, images, texts))
    return {"general": after, "general_before": before, "general_test_images": len(sample)}
