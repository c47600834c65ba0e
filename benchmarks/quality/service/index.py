"""The photo service's index: which pictures it holds, and what each of them shows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from open_clip import IMAGENET_CLASSNAMES
from timm.data import ImageNetInfo

COLLECTIONS = ("pets", "logos", "characters", "paintings")
PER_CLASS = 16  # a class's last pictures are in the index, and those before them are its shots
CATS = {
    *("abyssinian", "bengal", "birman", "bombay", "british shorthair", "egyptian mau"),
    *("maine coon", "persian", "ragdoll", "russian blue", "siamese", "sphynx"),
}
# ImageNet's classes that are kinds of each category, by their numbers.
KINDS: dict[str, Sequence[int]] = {
    "dog": range(151, 269),
    "weapons": (413, 456, 471, 657, 744, 763, 764),
}


@dataclass(frozen=True)
class Picture:
    """A picture of the index."""

    path: Path
    collection: str
    name: str = ""  # of its class. A scene has none
    imagenet_class: int = -1
    objects: tuple[str, ...] = ()  # in a scene
    captions: tuple[str, ...] = ()

    def shows(self, concept: str) -> bool:
        if self.collection == "pets" and concept in ("dog", "cat"):
            return (self.name in CATS) == (concept == "cat")
        is_kind = self.imagenet_class in KINDS.get(concept, ())
        return is_kind or concept == self.name.lower() or concept.rstrip("s") in self.objects


@dataclass(frozen=True)
class Index:
    """The pictures, and masks over them."""

    pictures: tuple[Picture, ...]

    @property
    def paths(self) -> list[Path]:
        return [picture.path for picture in self.pictures]

    def showing(self, *concepts: str) -> np.ndarray:
        return np.array([any(map(picture.shows, concepts)) for picture in self.pictures])

    def within(self, *collections: str) -> np.ndarray:
        return np.array([picture.collection in collections for picture in self.pictures])

    def names_in(self, collection: str) -> list[str]:
        return sorted(
            {picture.name for picture in self.pictures if picture.collection == collection}
        )

    def collection_of(self, concept: str) -> str | None:
        return next((name for name in COLLECTIONS if concept in self.names_in(name)), None)


def load_index(photos: Path, *, is_whole: bool = False) -> Index:
    """Return the index. Unless it is whole, some objects and scenes are left for tuning."""
    classes = [
        Picture(path, collection, folder.name.replace("_", " "))
        for collection in COLLECTIONS
        for folder in sorted((photos / collection).iterdir())
        for path in sorted(folder.iterdir())[-PER_CLASS:]
    ]
    objects = [
        picture
        for picture in _imagenet(photos / "imagenet")
        if is_whole or picture.imagenet_class % 2 == 0 or picture.shows("weapons")
    ]
    scenes = [scene for scene in _scenes(photos / "scenes") if is_whole or scene.captions]
    return Index((*classes, *objects, *scenes))


def shots_of(photos: Path, collection: str, name: str) -> list[Path]:
    return sorted((photos / collection / name.replace(" ", "_")).iterdir())[:-PER_CLASS]


def _imagenet(folder: Path) -> list[Picture]:
    numbers = {synset: number for number, synset in enumerate(ImageNetInfo().label_names())}
    numbered = ((path, numbers[path.name.partition("_")[0]]) for path in sorted(folder.iterdir()))
    return [Picture(path, "imagenet", IMAGENET_CLASSNAMES[k], k) for path, k in numbered]


def _scenes(folder: Path) -> list[Picture]:
    notes = json.loads((folder / "captions.json").read_text("utf-8"))
    return [
        Picture(
            folder / file,
            "scenes",
            objects=tuple(note["labels"]),
            captions=tuple(note.get("captions", ())),
        )
        for file, note in sorted(notes.items())
    ]
