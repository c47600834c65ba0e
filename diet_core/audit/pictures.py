"""Finds an audit's pictures, and embeds them with both the untouched and the edited model.

Shapes: P pictures, K classes, D dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.registry import Unmeasured
from diet_core.data.dataset import Dataset
from diet_core.data.files import ImageFile
from diet_core.data.images import Picture, absolute_paths
from diet_core.data.reader import ImageReader, LoadedImage
from diet_core.data.relocate import candidate_files, find_collection, locate_images
from diet_core.data.split import image_records, sample_per_class
from diet_core.data.task import FilesByClass, Task
from diet_core.io.edited_model import load_base_model
from diet_core.models.edited_tower import EditedTower, ProjectedTower, SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.models.zero_shot import similarity
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Run
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import quoted_list
from diet_core.utils.progress import Progress, Work

ArrayPair = tuple[np.ndarray, np.ndarray]  # by the untouched model, and by the edited one

_MAX_GROUP_SIZE = 320
_BATCH = 8


class ModelPair:
    """The untouched and the edited model, which embed texts and pictures as unit vectors."""

    def __init__(self, run: Run, encoder: Encoder) -> None:
        self.encoder = encoder
        self.edit = run.result.edit
        self.template = run.settings.template or "{}"
        self.edited = load_base_model(run).edited(self.edit)
        self.readout = SplitPoint.at_readout(self.edited, encoder.dtype)
        layer = self.edited.layer_of(run.settings.depth)
        self._split_point = SplitPoint(self.edited, layer, encoder.dtype)

    def texts(self, names: Sequence[str], template: str | None = None) -> Work[ArrayPair]:
        """Embed names in a template, by default the run's."""
        if not names:
            empty = np.empty((0, self.edited.dimensions), np.float32)
            return empty, empty
        features = yield from self.encoder.text_features(names, template or self.template)
        return self.embed_text_features(features)

    def embed_text_features(self, features: Tensor) -> ArrayPair:
        before = self.encoder.backbone.embed_text_features(features)
        return before.numpy(), self.edited.embed_text_features(features).numpy()

    def images(self, images: Sequence[LoadedImage]) -> Work[ArrayPair]:
        features, before = yield from self.encoder.encode_images(images, self._split_point.layer)
        features = yield from self._forward_blocks(features)
        tower = ProjectedTower(self.readout, self.edit)
        return before, tower.embed(self.readout.in_batches(features))

    def readout_features(self, images: Sequence[LoadedImage]) -> Work[list[Tensor]]:
        """Return each image's input to the readout, the last part of the edited vision tower."""
        features = yield from self.encoder.image_features(images, self._split_point.layer)
        return (yield from self._forward_blocks(features))

    def layer_means(self, images: Sequence[LoadedImage]) -> Work[dict[str, ArrayPair]]:
        """Return the mean of each image's tokens [P, W], after each block of the vision tower."""
        backbone, first_edited = self.encoder.backbone, self._split_point.layer
        blocks = list(zip(backbone.tower.blocks, self.edited.tower.blocks, strict=True))
        means: list[list[Tensor]] = [[] for _ in blocks]
        for start in range(0, len(images), _BATCH):
            yield Progress("Reading every layer", start, len(images))
            pixels = [backbone.preprocess(image.open()) for image in images[start : start + _BATCH]]
            with torch.no_grad():
                before = after = backbone.tower.stem(torch.stack(pixels).to(backbone.device))
                for layer, (untouched, edited) in enumerate(blocks):
                    before = untouched(before)
                    after = edited(after) if layer >= first_edited else before
                    means[layer].append(torch.stack([before.mean(1), after.mean(1)]).cpu())
        pairs = (torch.cat(batches, 1).numpy() for batches in means)
        return {f"block {number}": (old, new) for number, (old, new) in enumerate(pairs, 1)}

    def _forward_blocks(self, features: list[Tensor]) -> Work[list[Tensor]]:
        if self._split_point.is_readout:
            return features
        tower = EditedTower(self._split_point)
        outputs: list[Tensor] = []
        for batch in self._split_point.in_batches(features):
            yield Progress("Running the edited blocks", len(outputs), len(features))
            with torch.no_grad():
                outputs += tower.forward_blocks(batch).cpu()
        return outputs


@dataclass(frozen=True)
class EmbeddedPictures:
    """Some of the gallery's pictures, with both models' embeddings. `+` joins two such sets."""

    rows: np.ndarray  # [P], in the gallery
    labels: np.ndarray  # [P]
    embeddings: ArrayPair  # [P, D]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice | list[int]) -> "EmbeddedPictures":
        before, after = self.embeddings
        return EmbeddedPictures(self.rows[which], self.labels[which], (before[which], after[which]))

    def __add__(self, other: "EmbeddedPictures") -> "EmbeddedPictures":
        before, after = map(np.concatenate, zip(self.embeddings, other.embeddings, strict=True))
        rows, labels = np.r_[self.rows, other.rows], np.r_[self.labels, other.labels]
        return EmbeddedPictures(rows, labels, (before, after))

    def cosines(self, texts: ArrayPair) -> ArrayPair:
        """Return the cosines to texts [K, D]. -> [P, K]"""
        before, after = map(similarity, self.embeddings, texts)
        return before, after

    def rightly_named(self, texts: ArrayPair) -> ArrayPair:
        """Return which pictures get their own label, among the classes' texts [K, D]. -> [P]"""
        before, after = (cosines.argmax(-1) == self.labels for cosines in self.cosines(texts))
        return before, after


def pictures_of(run: Run) -> EmbeddedPictures:
    """Return all of a run's own pictures, which are the gallery's first rows."""
    embeddings = run.metadata.image_embeddings, run.result.image_embeddings
    return EmbeddedPictures(np.arange(len(run.metadata.images)), run.metadata.labels, embeddings)


class Gallery:
    """A numbered list of the pictures that an audit uses: the run's own, then those it adds."""

    def __init__(self, run: Run, models: ModelPair, files: Sequence[ImageFile]) -> None:
        metadata = run.metadata
        self.records = list(metadata.images)
        self.names = [metadata.class_names[image.label] for image in metadata.images]
        self.models = models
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
    ) -> Work[EmbeddedPictures]:
        """Embed a sample of each label's files, and append it.

        Pictures that were trained on are skipped. Unless `may_repeat`, so are the run's own and
        those that were added in the same way before.
        """
        reader = None if may_repeat else self._reader
        sample = sample_per_class(classes, per_class, _MAX_GROUP_SIZE, reader, self._trained_on)
        images = [image for _, image in sample]
        labels = np.array([label for label, _ in sample], dtype=int)
        embeddings = yield from self.models.images(images)
        rows = len(self.records) + np.arange(len(images))
        self._added |= zip(rows.tolist(), images, strict=True)
        self.records += image_records(sample, "retained")
        self.names += [names[label] for label in labels]
        return EmbeddedPictures(rows, labels, embeddings)

    def files_of(self, pictures: EmbeddedPictures) -> list[LoadedImage]:
        """Return the files. A run keeps only embeddings, so its own have to be found again."""
        records = {row: self.records[row] for row in pictures.rows if row not in self._added}
        files = locate_images(list(records.values()), self._files)
        if any(record.digest not in files for record in records.values()):
            raise Unmeasured("the run's pictures are no longer where they were")
        digests = {row: record.digest for row, record in records.items()}
        located = {row: LoadedImage(files[digest], digest) for row, digest in digests.items()}
        images = located | self._added
        return [images[row] for row in pictures.rows]


@dataclass(frozen=True)
class AuditPictures:
    """The files that an audit may read."""

    files: Sequence[ImageFile] = ()  # among them the run's own, which relearning needs
    classes: FilesByClass | None = None  # the run's whole collection
    outside: Dataset | None = None  # an unrelated collection; by default, the built-in clip art
    sources: tuple[str, ...] = ()  # where the user said that they are

    @classmethod
    def of_task(cls, task: Task, outside: Dataset | None = None) -> "AuditPictures":
        return cls(task.files, task.retained_images, outside)

    @classmethod
    def of_saved_run(
        cls, run: Run, concept: int | None, places: Sequence[Picture], outside: Dataset | None
    ) -> "AuditPictures":
        """Look in `places`, or else where the run found its images."""
        sources = (*absolute_paths(places), *(outside.sources if outside else ()))
        classes = collection_of(run.metadata, concept, places)
        return cls(candidate_files(run.metadata, places), classes, outside, sources)


def collection_of(
    metadata: RunMetadata, concept: int | None, places: Sequence[Picture] = ()
) -> FilesByClass:
    """Return the collection that has this concept. With None, any of the run's concepts does."""
    if concept is not None or metadata.num_concepts == 1:
        return find_collection(metadata, concept or 0, places)
    refusals = []
    are_loose = False  # whether the pictures lie in no class folders
    for label in range(metadata.num_concepts):
        try:
            classes = find_collection(metadata, label, places)
        except DietError as refusal:  # the collection may have another of the concepts
            refusals.append(refusal)
            continue
        if len(classes) > 1:
            return classes
        are_loose |= bool(classes)
    if any(image.role != "retained" for image in metadata.images):
        return {}  # these are the run's own pictures, which have moved
    if are_loose:
        raise DietError(
            f"Which of {quoted_list(metadata.concepts)} do these pictures show? Say so with "
            "--concept, or put them into a folder for each concept."
        )
    if refusals:
        raise refusals[0]
    return {}
