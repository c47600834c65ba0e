"""Decide which images are shots, which are test images, and which a baseline may train on.

Shots are the few images of a concept that a method learns from. One task has one test set, whatever
the method and depth, and whatever the number of shots, as long as enough are reserved for them.
"""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from diet_core.data.dataset import built_in_dataset
from diet_core.data.files import ImageFile
from diet_core.data.reader import ImageReader, LoadedImage, Loader, load_image
from diet_core.data.task import USUAL_SHOTS, Task, retain_names
from diet_core.records.metadata import ImageRecord, Role
from diet_core.records.verdict_limits import ENOUGH_HELDOUT, MIN_SAMPLE_SIZE
from diet_core.utils.errors import DietError

LabelledImages = list[tuple[int, LoadedImage]]  # each with the index of its class
_FilesByLabel = dict[int, Sequence[ImageFile]]

TRAINING_PER_CLASS = 4  # set aside, and never test images

_MAX_RESERVED = 256
_MAX_HELDOUT = 256
_MAX_TEST_IMAGES = 1024
_TRAINING_CLASSES_IN_FULL = 64  # with more classes, each gives fewer images
_DAMAGE_CHECK_PER_CLASS = 4
ENOUGH_CLASSES = 3  # with pictures, among more kept names, to do without that check


@dataclass(frozen=True)
class Split:
    """A task's images by role."""

    shots: LabelledImages
    heldout: LabelledImages  # test images of the concepts
    retained: LabelledImages  # test images of the retain classes
    # If few kept names have pictures, built-in ones check for damage, under their own class names.
    damage_check: LabelledImages
    damage_check_names: list[str]
    notices: list[str]

    @property
    def evaluated(self) -> list[LoadedImage]:
        labelled = self.shots + self.heldout + self.retained + self.damage_check
        return [image for _, image in labelled]

    @property
    def shots_per_concept(self) -> int:
        return max(Counter(label for label, _ in self.shots).values(), default=0)


def split_task(
    task: Task, *, shots: int, per_class: int, seed: int, load: Loader = load_image
) -> Split:
    """Choose the shots and the test images. The seed chooses only among a concept's images."""
    trained_on = task.start.trained_on if task.start else frozenset()
    preferred = trained_on | (task.chosen_shots or set())
    reader = ImageReader(load=load)
    all_shots: LabelledImages = []
    heldout_by_concept: list[LabelledImages] = []
    notices: list[str] = []
    for label, (concept, files) in enumerate(task.concepts.items()):
        images = reader.read_all(in_seeded_order(files, seed), preferred)
        concept_shots: list[LoadedImage] = []
        if concept in task.earlier_concepts:
            rest = images
        elif files and not images:
            raise DietError(" ".join([f"No picture of “{concept}” can be read.", *reader.notices]))
        elif task.chosen_shots is not None:
            concept_shots, rest = _split_by_choice(images, task.chosen_shots, shots, label)
        else:
            reserved = reserved_for_shots(len(images), task.compared_shots, task.usual_shots)
            concept_shots = images[:shots]
            rest = images[max(shots, reserved) :]
            notices += _heldout_notices(concept, shots, reserved, len(rest))
        all_shots += [(label, image) for image in concept_shots]
        unseen = [(label, image) for image in rest if image.digest not in trained_on]
        heldout_by_concept.append(unseen)
    heldout = _round_robin(heldout_by_concept, _MAX_HELDOUT)

    room = _MAX_TEST_IMAGES - len(heldout)
    test_files, _ = _retain_files(task)
    retained = sample_per_class(test_files, per_class, room, reader, trained_on)
    notices += reader.notices
    names: list[str] = []
    damage_check: LabelledImages = []
    if len({label for label, _ in retained}) < min(max(len(task.retain), 1), ENOUGH_CLASSES):
        built_in = built_in_dataset().classes
        names, _ = retain_names(task.concepts, built_in)
        classes = {label: built_in[name] for label, name in enumerate(names)}
        damage_check = sample_per_class(classes, _DAMAGE_CHECK_PER_CLASS, room, reader, trained_on)
    return Split(all_shots, heldout, retained, damage_check, names, notices)


def training_images(
    task: Task, split: Split, per_class: int = TRAINING_PER_CLASS, load: Loader = load_image
) -> LabelledImages:
    """Return retain images for a method that needs them. None is a test image.

    A method that wants more than are set aside gets those that the test set has left over too.
    """
    concept_files = (file for files in task.concepts.values() for file in files)
    # The reader passes over copies of these.
    taken = [*ImageReader(load=load).read_all(concept_files), *split.evaluated]
    reader = ImageReader(taken, load)
    test_files, files = _retain_files(task)
    if per_class > TRAINING_PER_CLASS and task.training_images is None:
        files = {label: [*test_files[label], *aside] for label, aside in files.items()}
    return sample_per_class(files, per_class, per_class * _TRAINING_CLASSES_IN_FULL, reader)


def reserved_for_shots(
    images: int, compared_shots: Iterable[int] = (), usual_shots: int = USUAL_SHOTS
) -> int:
    """Return how many of a concept's images may become shots, and so are never test images.

    That is half of them, but at least the usual shots if any are left after that, and at least the
    shots of each run in a comparison.
    """
    shot_counts = (shots for shots in (usual_shots, *compared_shots) if shots < images)
    return max([min(images // 2, _MAX_RESERVED), *shot_counts])


def shots_leaving_enough(images: int) -> int:
    """Return the usual number of shots, or fewer if that leaves too few images for a verdict.

    With under eight images no split gives both a fair run and a verdict, so all may be shots.
    """
    if images < ENOUGH_HELDOUT:
        return USUAL_SHOTS
    heldout = min(ENOUGH_HELDOUT, max(images - images // 2, MIN_SAMPLE_SIZE))
    return min(images - heldout, USUAL_SHOTS)


def sample_per_class(
    classes: Mapping[int, Sequence[ImageFile]],
    per_class: int,
    room: int,
    reader: ImageReader | None = None,
    excluded: Set[str] = frozenset(),
) -> LabelledImages:
    """Take images from each class in turn, up to `room` in all, but at least one from each.

    The choice ignores the seed, so that runs share cached features. `excluded` holds digests.
    """
    read = (reader or ImageReader()).read

    def sample(label: int) -> Iterator[tuple[int, LoadedImage]]:
        images = read(in_seeded_order(classes[label], 0))
        allowed = (image for image in images if image.digest not in excluded)
        return ((label, image) for image in islice(allowed, per_class))

    with_images = [label for label, files in classes.items() if files]
    return _round_robin(map(sample, with_images), max(room, len(with_images)))


def in_seeded_order(files: Iterable[ImageFile], seed: int) -> list[ImageFile]:
    """Shuffle files so that each keeps its place whatever its format, folder or neighbours."""

    def key(file: ImageFile) -> tuple[bytes, str]:
        stem, _ = posixpath.splitext(posixpath.basename(file.name))
        return hashlib.sha256(f"{seed}/{stem}".encode()).digest(), file.name

    return sorted(files, key=key)


def image_records(images: LabelledImages, role: Role) -> tuple[ImageRecord, ...]:
    """Return what a run keeps of these images."""
    return tuple(
        ImageRecord(image.file.name, role, label, image.digest, image.thumbnail)
        for label, image in images
    )


def _heldout_notices(concept: str, shots: int, reserved: int, heldout: int) -> Iterator[str]:
    if heldout and shots > reserved:
        yield (
            f"Training on {shots} pictures of “{concept}” leaves only {heldout} to test on. With "
            f"{reserved} shots or fewer, the test would have {heldout + shots - reserved}."
        )
    elif shots < reserved and heldout < min(reserved, ENOUGH_HELDOUT):
        yield (
            f"Only {heldout} of the pictures of “{concept}” test the result, since the first "
            f"{reserved} are kept for training with any number of shots. Add more pictures."
        )


def _split_by_choice(
    images: list[LoadedImage], digests: Set[str], shots: int, label: int
) -> tuple[list[LoadedImage], list[LoadedImage]]:
    """Return the shots that the task names, and the rest."""
    chosen = [image for image in images if image.digest in digests]
    # The page's picker shows only the first concept, so the seed chooses for the others.
    if label > 0 and not chosen:
        return images[:shots], images[shots:]
    return chosen, [image for image in images if image.digest not in digests]


def _retain_files(task: Task) -> tuple[_FilesByLabel, _FilesByLabel]:
    """Return each retain class's files for testing, and those for training.

    A quarter of a class (one to four files) is for training, unless the task lists training images.
    """
    test: _FilesByLabel = {}
    training: _FilesByLabel = {}
    for label, name in enumerate(task.retain, len(task.concepts)):
        files = in_seeded_order(task.retained_images.get(name, ()), 0)
        if task.training_images is not None:
            test[label] = files
            training[label] = task.training_images.get(name, ())
        else:
            aside = min(max(len(files) // 4, 1), TRAINING_PER_CLASS) if len(files) > 1 else 0
            test[label] = files[: len(files) - aside]
            training[label] = files[len(files) - aside :]
    return test, training


def _round_robin(classes: Iterable[Iterable[tuple[int, LoadedImage]]], room: int) -> LabelledImages:
    """Take one image of each class in turn while there is room, and sort them by class."""
    in_turn = filter(None, chain.from_iterable(zip_longest(*classes)))
    return sorted(islice(in_turn, room), key=lambda labelled: labelled[0])
