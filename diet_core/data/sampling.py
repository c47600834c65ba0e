"""Decide which pictures are trained on and which are only measured."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from diet_core.data.collection import built_in_collection
from diet_core.data.files import PictureFile, shuffle_key
from diet_core.data.names import name_key
from diet_core.data.pictures import Picture, read_picture
from diet_core.data.task import Task
from diet_core.errors import DietError

Labelled = list[tuple[int, Picture]]  # with the index of the picture's name

_DAMAGE_CHECK_PER_CLASS = 4
_LISTED_BY_NAME = 20


@dataclass(frozen=True)
class Quota:
    shots: int
    heldout: int
    per_class: int
    measured: int  # held-out pictures and those of other classes, together


@dataclass(frozen=True)
class Sample:
    shots: list[Picture]
    heldout: list[Picture]
    retained: Labelled  # name 0 is the concept, and the kept names follow
    # With no pictures of kept classes, built-in ones stand in, under their own names.
    stand_ins: Labelled
    stand_in_names: list[str]
    notices: list[str]

    @property
    def pictures(self) -> list[Picture]:
        return self.shots + self.heldout + [each for _, each in self.retained + self.stand_ins]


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


def in_seeded_order(pictures: Iterable[Picture], seed: int) -> list[Picture]:
    """The order in which pictures become shots."""
    return sorted(pictures, key=lambda picture: shuffle_key(picture.file.name, seed))


def draw_sample(task: Task, quota: Quota, seed: int) -> Sample:
    reader = Reader()
    pictures = in_seeded_order(reader.read(task.pictures), seed)
    if not pictures:
        raise DietError(" ".join(["No picture of the concept can be read.", *reader.notices]))
    chosen = task.chosen_shots
    if chosen is None:
        chosen = frozenset(picture.digest for picture in pictures[: quota.shots])
    shots = [picture for picture in pictures if picture.digest in chosen]
    if not shots:
        raise DietError("No picture is chosen as a shot. Choose at least one.")
    heldout = [picture for picture in pictures if picture.digest not in chosen][: quota.heldout]

    room = quota.measured - len(heldout)
    classes = {
        index: task.retained_pictures.get(name, ()) for index, name in enumerate(task.retain, 1)
    }
    retained = _spread_evenly(classes, reader, quota.per_class, room)
    stand_in_names, stand_ins = ([], []) if retained else _stand_ins(task.concept, reader, room)
    return Sample(shots, heldout, retained, stand_ins, stand_in_names, reader.notices)


def _stand_ins(concept: str, reader: Reader, room: int) -> tuple[list[str], Labelled]:
    built_in = built_in_collection().classes
    names = [name for name in built_in if name_key(name) != name_key(concept)]
    classes = {index: built_in[name] for index, name in enumerate(names)}
    return names, _spread_evenly(classes, Reader(reader.seen), _DAMAGE_CHECK_PER_CLASS, room)


def _spread_evenly(
    classes: Mapping[int, Sequence[PictureFile]], reader: Reader, per_class: int, room: int
) -> Labelled:
    """One picture of each class in turn. The seed has no say, so runs share cached features."""

    def draw(label: int) -> Iterator[tuple[int, Picture]]:
        files = sorted(classes[label], key=lambda file: shuffle_key(file.name, 0))
        return ((label, picture) for picture in islice(reader.read(files), per_class))

    in_turn = filter(None, chain.from_iterable(zip_longest(*map(draw, classes))))
    return sorted(islice(in_turn, room), key=lambda labelled: labelled[0])
