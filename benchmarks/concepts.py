"""The concepts that are reported, and those on which defaults are chosen. None is in both."""

from dataclasses import replace
from pathlib import Path

from diet_core.data.dataset import Dataset, built_in_dataset
from diet_core.data.labelling import load_dataset
from diet_core.data.task import Task, build_task

REPORTED = {
    "built-in": ["bird", "dessert", "flower", "house", "vehicle"],
    "pets": ["boxer", "yorkshire terrier", "beagle", "havanese", "bombay"],
    "flowers": [
        "californian poppy",
        "ruby lipped cattleya",
        "bee balm",
        "fire lily",
        "bougainvillea",
    ],
}
# For DIET and Guarded. Six of these breeds are among the page's twelve.
TUNING = {
    "built-in": [
        "drink",
        "flag",
        "fruit",
        "insect",
        "musical instrument",
        "playing card",
        "road sign",
    ],
    "pets": [
        "bengal",
        "chihuahua",
        "keeshond",
        "persian",
        "pug",
        "samoyed",
        "sphynx",
        "basset hound",
    ],
    "flowers": [
        "bird of paradise",
        "camellia",
        "english marigold",
        "king protea",
        "osteospermum",
        "poinsettia",
        "rose",
        "snapdragon",
    ],
}
# For the baselines, which are reported on the page's breeds too. No task has one of those or a
# reported breed, even as a kept class.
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
BASELINE_TUNING = [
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


def dataset_for(name: str, photos: Path) -> Dataset:
    return built_in_dataset() if name == "built-in" else load_dataset(photos / name)


def task_for(dataset: str, concept: str, photos: Path) -> Task:
    return build_task(dataset_for(dataset, photos), concept)


def baseline_tuning_tasks(photos: Path | None) -> list[Task]:
    """Return the tasks on which the baselines are tuned. Without photos, only the clip art's."""
    tasks = []
    for name, concepts, classes in BASELINE_TUNING:
        if photos is None and name != "built-in":
            continue
        dataset = dataset_for(name, photos)
        few = {each: files[:_KEPT_PICTURES] for each, files in dataset.classes.items()}
        template = TEMPLATES.get(name, dataset.template)
        for concept in concepts:
            task = build_task(dataset, concept, classes)
            tasks.append(replace(task, retained_images=few, template=template))
    return tasks
