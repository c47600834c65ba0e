"""The concepts that are reported, and those on which defaults are chosen. None is in both."""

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
