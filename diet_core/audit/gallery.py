"""The pictures that an audit has looked at: the run's own, and then those that it adds.

Shapes: P pictures, K classes, D dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from diet_core.audit.finding import Sides, Unmeasured
from diet_core.audit.models import Models
from diet_core.data.files import ImageFile
from diet_core.data.reader import ImageReader, LoadedImage
from diet_core.data.relocate import locate_images
from diet_core.data.split import image_records, sample_per_class
from diet_core.evaluation.accuracy import similarity
from diet_core.progress import Work
from diet_core.records.run import Run

_MOST_OF_A_GROUP = 320


@dataclass(frozen=True)
class Pictures:
    """Some of the gallery's pictures."""

    rows: np.ndarray  # [P], in the gallery
    labels: np.ndarray  # [P]
    embeddings: Sides  # [P, D]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> "Pictures":
        before, after = self.embeddings
        return Pictures(self.rows[which], self.labels[which], (before[which], after[which]))

    def __add__(self, other: "Pictures") -> "Pictures":
        before, after = map(np.concatenate, zip(self.embeddings, other.embeddings, strict=True))
        return Pictures(
            np.r_[self.rows, other.rows], np.r_[self.labels, other.labels], (before, after)
        )

    def cosines(self, texts: Sides) -> Sides:
        """Return the cosines to texts [K, D]. -> [P, K]"""
        before, after = map(similarity, self.embeddings, texts)
        return before, after

    def rightly_named(self, texts: Sides) -> Sides:
        """Return which pictures get their own label, among the classes' texts [K, D]. -> [P]"""
        before, after = (each.argmax(-1) == self.labels for each in self.cosines(texts))
        return before, after


def pictures_of(run: Run) -> Pictures:
    """Return all of a run's own pictures, which are the gallery's first rows."""
    embeddings = run.metadata.image_embeddings, run.result.image_embeddings
    return Pictures(np.arange(len(run.metadata.images)), run.metadata.labels, embeddings)


class Gallery:
    """A record and a class name for each row."""

    def __init__(self, run: Run, models: Models, files: Sequence[ImageFile]) -> None:
        metadata = run.metadata
        self.records = list(metadata.images)
        self.names = [metadata.class_names[image.label] for image in metadata.images]
        self._models = models
        self._files = files
        self._trained_on = metadata.trained_on
        self._reader = ImageReader(metadata.images)
        self._added: dict[int, LoadedImage] = {}

    def add(
        self,
        classes: Mapping[int, Sequence[ImageFile]],
        names: Sequence[str],
        per_class: int,
        may_repeat: bool = False,
    ) -> Work[Pictures]:
        """Embed a sample of each label's files. None was trained on, and by default all are new."""
        reader = None if may_repeat else self._reader
        sample = sample_per_class(classes, per_class, _MOST_OF_A_GROUP, reader, self._trained_on)
        images = [image for _, image in sample]
        labels = np.array([label for label, _ in sample], dtype=int)
        embeddings = yield from self._models.images(images)
        rows = len(self.records) + np.arange(len(images))
        self._added |= zip(rows.tolist(), images, strict=True)
        self.records += image_records(sample, "retained")
        self.names += [names[label] for label in labels]
        return Pictures(rows, labels, embeddings)

    def files_of(self, pictures: Pictures) -> list[LoadedImage]:
        """Return the files. A run keeps only embeddings, so its own have to be found again."""
        own = {row: self.records[row] for row in pictures.rows if row not in self._added}
        found = locate_images(list(own.values()), self._files)
        if any(image.digest not in found for image in own.values()):
            raise Unmeasured("the run's pictures are no longer where they were")
        located = {row: LoadedImage(found[e.digest], e.digest) for row, e in own.items()}
        images = located | self._added
        return [images[row] for row in pictures.rows]
