"""The concepts that are reported, and those on which defaults are chosen. None is in both."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from diet_core.data.dataset import Dataset, built_in_dataset
from diet_core.data.labelling import load_dataset
from diet_core.data.task import Task, build_task

REPORTED = {
    "pets": ["boxer", "yorkshire terrier", "beagle", "havanese", "bombay"],
    "flowers": [
        "californian poppy",
        "ruby lipped cattleya",
        "bee balm",
        "fire lily",
        "bougainvillea",
    ],
}
# No tuning task has a reported breed or one of the page's, even as a kept class.
_CATS = ["abyssinian", "british shorthair", "maine coon", "sphynx"]
_DOGS = [
    *("basset hound", "english setter", "german shorthaired", "japanese chin"),
    *("leonberger", "miniature pinscher", "saint bernard", "wheaten terrier"),
]
_LOOK_ALIKES = [
    *("british shorthair", "russian blue", "maine coon", "ragdoll"),
    *("american pit bull terrier", "staffordshire bull terrier"),
    *("english cocker spaniel", "english setter", "leonberger", "newfoundland"),
    *("scottish terrier", "wheaten terrier"),
]
TUNING = [
    # The collection, the concepts, and the classes or else all of them.
    ("pets", ["japanese chin", "maine coon"], _CATS + _DOGS),
    # With nothing like it among the names, a concept's cross-entropy has almost no gradient.
    ("pets", ["sphynx"], _DOGS),
    ("pets", ["basset hound"], [*_CATS, "japanese chin", "leonberger", "wheaten terrier"]),
    ("pets", ["russian blue", "newfoundland"], _LOOK_ALIKES),
    ("built-in", ["flag", "insect"], None),
]
_KEPT_PICTURES = 16  # of a class in such a task, to save encoding
# The labels of a photo service, which name no breed or species.
COARSE_NAMES = ["dog", "cat", "bird", "car", "flower", "tree", "person", "house", "food", "horse"]
TEMPLATES = {
    "pets": "a photo of a {}, a type of pet.",
    "flowers": "a photo of a {}, a type of flower.",
}


@cache
def dataset_for(name: str, photos: Path | None) -> Dataset:
    if photos is None or name == "built-in":
        return built_in_dataset()
    return replace(load_dataset(photos / name), template=TEMPLATES[name])


def tuning_tasks(photos: Path | None) -> list[Task]:
    """Return the tasks on which learning rates are chosen. Without photos, only the clip art's."""
    tasks = []
    for name, concepts, classes in TUNING:
        if photos is None and name != "built-in":
            continue
        dataset = dataset_for(name, photos)
        few = {label: files[:_KEPT_PICTURES] for label, files in dataset.classes.items()}
        for concept in concepts:
            task = build_task(dataset, concept, classes)
            tasks.append(replace(task, retained_images=few))
    return tasks
