"""Decide which pictures are trained on and which are only measured."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest

from diet_core.data.collection import built_in_collection
from diet_core.data.files import PictureFile, shuffle_key
from diet_core.data.pictures import Picture, read_picture
from diet_core.data.task import ByName, Task, names_to_keep
from diet_core.errors import DietError

Labelled = list[tuple[int, Picture]]  # with the index of the picture's name

_DAMAGE_CHECK_PER_CLASS = 4
_TRAINING_PER_CLASS = 4
_LISTED_BY_NAME = 20


@dataclass(frozen=True)
class Quota:
    shots: int  # of each concept
    heldout: int
    per_class: int
    measured: int  # held-out pictures and those of other classes, together
    training: int  # retain pictures for a method to train on


@dataclass(frozen=True)
class Sample:
    shots: Labelled
    heldout: Labelled
    retained: Labelled
    training: Labelled
    # With no pictures of kept classes, built-in ones stand in, under their own names.
    stand_ins: Labelled
    stand_in_names: list[str]
    notices: list[str]

    @property
    def measured(self) -> list[Picture]:
        return [each for _, each in self.shots + self.heldout + self.retained + self.stand_ins]

    @property
    def shots_per_concept(self) -> int:
        return max(Counter(label for label, _ in self.shots).values(), default=0)


@dataclass
class Reader:
    """Reads files, passing over unreadable ones and copies, and remembers which those were."""

    seen: set[str] = field(default_factory=set)
    unreadable: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)

    def read(self, files: Iterable[PictureFile]) -> Iterator[Picture]:
        for file in files:
            try:
                picture = read_picture(file)
            except DietError as error:
                self.unreadable.append(f"Skipped: {error}")
                continue
            if picture.digest in self.seen:
                self.copies.append(f"Skipped: {file.name} is a copy of another picture.")
            else:
                self.seen.add(picture.digest)
                yield picture

    @property
    def notices(self) -> list[str]:
        skipped = self.unreadable + self.copies
        more = len(skipped) - _LISTED_BY_NAME
        return skipped[:_LISTED_BY_NAME] + ([f"Skipped {more} more files."] if more > 0 else [])


def setting_aside_training(task: Task) -> Task:
    """Take a quarter of each kept class's pictures, at most four, out of those to be measured."""
    if task.training_pictures is not None:
        return task
    measured, training = {}, {}
    for name, files in task.retained_pictures.items():
        ordered = _in_seeded_order(files, 0)
        aside = min(max(len(files) // 4, 1), _TRAINING_PER_CLASS) if len(files) > 1 else 0
        measured[name], training[name] = (
            ordered[: len(files) - aside],
            ordered[len(files) - aside :],
        )
    return replace(task, retained_pictures=measured, training_pictures=training)


def draw_sample(task: Task, quota: Quota, seed: int) -> Sample:
    reader, shots, others = Reader(), Labelled(), []
    earlier = task.start.concepts if task.start else ()
    for label, (concept, files) in enumerate(task.concepts.items()):
        pictures = list(reader.read(_in_seeded_order(files, seed)))
        if files and not pictures and concept not in earlier:
            raise DietError(" ".join([f"No picture of “{concept}” can be read.", *reader.notices]))
        chosen = set() if concept in earlier else _chosen(pictures, task, quota, label)
        seen = chosen | (task.start.shots if task.start else set())
        shots += [(label, each) for each in pictures if each.digest in chosen]
        others.append([(label, each) for each in pictures if each.digest not in seen])
    heldout = _in_turn(others, quota.heldout)

    def by_label(pictures: ByName) -> dict[int, Sequence[PictureFile]]:
        return {k: pictures.get(name, ()) for k, name in enumerate(task.retain, len(task.concepts))}

    room = quota.measured - len(heldout)
    retained = spread_evenly(by_label(task.retained_pictures), reader, quota.per_class, room)
    training = spread_evenly(
        by_label(task.training_pictures or {}), reader, _TRAINING_PER_CLASS, quota.training
    )
    names, stand_ins = ([], []) if retained else _stand_ins(task.concepts, reader, room)
    return Sample(shots, heldout, retained, training, stand_ins, names, reader.notices)


def _in_seeded_order(files: Iterable[PictureFile], seed: int) -> list[PictureFile]:
    return sorted(files, key=lambda file: shuffle_key(file.name, seed))


def _chosen(pictures: list[Picture], task: Task, quota: Quota, label: int) -> set[str]:
    """The page's picker shows the first concept, so the seed chooses for the others."""
    clicked = {picture.digest for picture in pictures} & (task.chosen_shots or set())
    if clicked or (task.chosen_shots is not None and label == 0):
        return clicked
    return {picture.digest for picture in pictures[: quota.shots]}


def _stand_ins(concepts: Iterable[str], reader: Reader, room: int) -> tuple[list[str], Labelled]:
    built_in = built_in_collection().classes
    names, _ = names_to_keep(concepts, built_in)
    classes = {index: built_in[name] for index, name in enumerate(names)}
    return names, spread_evenly(classes, Reader(reader.seen), _DAMAGE_CHECK_PER_CLASS, room)


def _in_turn(classes: Iterable[Iterable[tuple[int, Picture]]], room: int) -> Labelled:
    """One picture of each class in turn, while there is room."""
    in_turn = filter(None, chain.from_iterable(zip_longest(*classes)))
    return sorted(islice(in_turn, room), key=lambda labelled: labelled[0])


def spread_evenly(
    classes: Mapping[int, Sequence[PictureFile]], reader: Reader, per_class: int, room: int
) -> Labelled:
    """The seed has no say, so that runs share cached features."""

    def draw(label: int) -> Iterator[tuple[int, Picture]]:
        pictures = reader.read(_in_seeded_order(classes[label], 0))
        return ((label, picture) for picture in islice(pictures, per_class))

    return _in_turn(map(draw, classes), room)
