"""The concepts that are reported, and those on which defaults are chosen. None is in both."""

from pathlib import Path

from diet_core.data.collection import Collection, built_in_collection
from diet_core.data.task import Task, collection_at, task_in_collection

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
TEMPLATES = {
    "pets": "a photo of a {}, a type of pet.",
    "flowers": "a photo of a {}, a type of flower.",
}


def collection_for(name: str, photos: Path) -> Collection:
    return built_in_collection() if name == "built-in" else collection_at(photos / name)


def task_for(collection: str, concept: str, photos: Path) -> Task:
    return task_in_collection(collection_for(collection, photos), concept)
