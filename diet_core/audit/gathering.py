"""Gather the evidence on a finished run: its own images, and others that it did not measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.evidence import Evidence, Family, OtherClasses, Sides
from diet_core.audit.finding import FEWEST_IMAGES
from diet_core.config.registry import METHODS
from diet_core.data.class_names import name_key
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.pictures import Picture, absolute_paths
from diet_core.data.reader import ImageReader, LoadedImage
from diet_core.data.relocate import candidate_files, find_collection, locate_images
from diet_core.data.split import LabelledImages, image_records, sample_per_class
from diet_core.data.task import FilesByClass, Task, retain_names
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.models.base_model import load_base_model
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.progress import Progress, Work
from diet_core.records.metadata import ImageRecord, RunMetadata
from diet_core.records.run import Run
from diet_core.subspaces.projection import apply_projection
from diet_core.words.entries import entries
from diet_core.words.taxonomy import get_taxonomy

_PER_CLASS = 8
_MOST_OF_THE_CONCEPT = 32
_MOST_OF_A_GROUP = 320


@dataclass(frozen=True)
class AuditPictures:
    """Where an audit finds images."""

    files: Sequence[ImageFile] = ()  # among them the run's own, which relearning needs
    classes: FilesByClass | None = None  # the run's whole collection
    outside: Dataset | None = None  # by default, the clip art that ships for this
    sources: tuple[str, ...] = ()  # where the user said that they are

    @classmethod
    def of_task(cls, task: Task, outside: Dataset | None = None) -> "AuditPictures":
        return cls(task.files, task.retained_images, outside)

    @classmethod
    def of_saved_run(
        cls, run: Run, concept: int, places: Sequence[Picture], outside: Dataset | None
    ) -> "AuditPictures":
        """Look in `places`, or else where the run found its images."""
        sources = (*absolute_paths(places), *(outside.sources if outside else ()))
        classes = find_collection(run.metadata, concept, places)
        return cls(candidate_files(run.metadata, places), classes, outside, sources)


class Gatherer:
    """Both models' embeddings of whatever the checks on one concept ask for."""

    def __init__(self, run: Run, concept: int, encoder: Encoder) -> None:
        self.run = run
        self.metadata = run.metadata
        self.concept = concept
        self.encoder = encoder
        self.template = run.settings.template or "{}"
        self.edited = load_base_model(run).edited(run.result.edit)
        layer = self.edited.layer_of(run.settings.depth)
        self.model = EditedTower(SplitPoint(self.edited, layer, encoder.dtype))
        self.readout = SplitPoint.at_readout(self.edited, encoder.dtype)
        self.records: list[ImageRecord] = list(run.metadata.images)  # a record for each row
        self._added_features: list[Tensor] = []
        self._embeddings: list[Sides] = [
            (run.metadata.image_embeddings, run.result.image_embeddings)
        ]
        self._reader = ImageReader(seen={image.digest for image in self.records})

    def evidence(self, pictures: AuditPictures) -> Work[Evidence]:
        metadata = self.metadata
        classes = pictures.classes or {}
        shots, heldout = _shots_and_heldout(metadata, self.concept)
        if len(heldout) < FEWEST_IMAGES:
            heldout += yield from self._add(
                self._more(classes, [self.concept], _MOST_OF_THE_CONCEPT)
            )
        kept = range(metadata.num_concepts, len(metadata.class_names))
        without_images = sorted(set(kept) - set(metadata.labels.tolist()))
        added = yield from self._add(self._more(classes, without_images, _PER_CLASS))
        own = Dataset(classes, self.template)
        unlisted = yield from self._other_classes(own, "the run's collection", self._reader)
        title = "the outside collection" if pictures.outside else "the built-in clip art"
        outside = yield from self._other_classes(pictures.outside or outside_dataset(), title)
        before, after = map(np.concatenate, zip(*self._embeddings, strict=True))
        return Evidence(
            metadata.class_names,
            (metadata.text_embeddings, self.run.texts_after),
            self.concept,
            images=(before, after),
            labels=np.array([image.label for image in self.records], dtype=int),
            shots=shots,
            heldout=heldout,
            retained=metadata.rows("retained") + added,
            unlisted=unlisted,
            outside=replace(outside, is_clip_art=pictures.outside is None),
        )

    def wordings(self, own: Sequence[str]) -> Work[dict[str, Sides]]:
        """Return all classes' texts under each wording. One without {} renames the concept."""
        texts = {}
        for wording in dict.fromkeys([*AUDIT_TEMPLATES, *own]):
            class_names = list(self.metadata.class_names)
            template = wording
            if "{}" not in wording:
                class_names[self.concept] = wording
                template = self.template
            texts[wording] = yield from self._texts(class_names, template)
        return texts

    def family(self, evidence: Evidence) -> Work[Family | None]:
        """Return the concept's parent, by what the untouched model makes of its images."""
        if not evidence.concept_rows:
            return None
        taxonomy = yield from get_taxonomy(self.encoder)
        images = torch.tensor(evidence.images[0])
        own = images[evidence.concept_rows]
        row = taxonomy.relatives_by_pictures(
            evidence.class_names[self.concept], own, self.metadata.concepts
        ).parent
        if row is None:
            return None
        parent = entries()[row].name
        before, after = yield from self._texts([parent], self.template)
        parents = enumerate(taxonomy.parents_of(images))
        return Family(
            parent, (before[0], after[0]), frozenset(i for i, p in parents if p == parent)
        )

    def readout_features(self, files: Sequence[ImageFile]) -> Work[list[Tensor] | None]:
        """Return the edited readout's input for every row, or None if a run's image has gone."""
        own = self.metadata.images
        found = locate_images(own, files)
        if any(image.digest not in found for image in own):
            return None
        images = [LoadedImage(found[image.digest], image.digest, b"") for image in own]
        features = yield from self.encoder.image_features(images, self.model.split_point.layer)
        return (yield from self._forward_blocks(features)) + self._added_features

    def _more(self, classes: FilesByClass, labels: Sequence[int], each: int) -> LabelledImages:
        """Return images of these classes that the run neither measured nor trained on."""
        by_key = {name_key(name): files for name, files in classes.items()}
        names = self.metadata.class_names
        wanted = {k: by_key.get(name_key(names[k]), ()) for k in labels}
        trained_on = self.metadata.trained_on
        return sample_per_class(wanted, each, _MOST_OF_A_GROUP, self._reader, trained_on)

    def _other_classes(
        self, dataset: Dataset, title: str, reader: ImageReader | None = None
    ) -> Work[OtherClasses]:
        """Add a sample of the dataset's classes that the run does not name."""
        names, _ = retain_names(self.metadata.class_names, dataset.classes)
        classes = {label: dataset.classes[name] for label, name in enumerate(names)}
        trained_on = self.metadata.trained_on
        rows = yield from self._add(
            sample_per_class(classes, _PER_CLASS, _MOST_OF_A_GROUP, reader, trained_on)
        )
        texts = yield from self._texts(names, dataset.template)
        return OtherClasses(title, tuple(names), texts, rows)

    def _add(self, images: LabelledImages) -> Work[list[int]]:
        """Embed more images with both models, and return their rows."""
        loaded = [image for _, image in images]
        features, before = yield from self.encoder.encode_images(
            loaded, self.model.split_point.layer
        )
        features = yield from self._forward_blocks(features)
        after = EditedTower(self.readout).embed(self.readout.in_batches(features))
        after = apply_projection(torch.tensor(after), self.run.result.edit).numpy()
        self._embeddings.append((before, after))
        self._added_features += features
        self.records += image_records(images, "retained")
        return list(range(len(self.records) - len(images), len(self.records)))

    def _texts(self, names: Sequence[str], template: str) -> Work[Sides]:
        if not names:
            return self.metadata.text_embeddings[:0], self.metadata.text_embeddings[:0]
        features = yield from self.encoder.text_features(names, template)
        before = self.encoder.backbone.embed_text_features(features)
        return before.numpy(), self.edited.embed_text_features(features).numpy()

    def _forward_blocks(self, features: list[Tensor]) -> Work[list[Tensor]]:
        split_point = self.model.split_point
        if split_point.is_readout:
            return features
        outputs: list[Tensor] = []
        for batch in split_point.in_batches(features):
            yield Progress("Running the edited blocks", len(outputs), len(features))
            with torch.no_grad():
                outputs += self.model.forward_blocks(batch).cpu()
        return outputs


def _shots_and_heldout(metadata: RunMetadata, concept: int) -> tuple[list[int], list[int]]:
    """Return both rows. Where too few are held out, shots that no method saw are tested too."""
    shots, heldout = metadata.rows("shot", concept), metadata.rows("heldout", concept)
    spec = METHODS.get(metadata.settings.method)
    if len(heldout) >= FEWEST_IMAGES or not (spec and spec.edits_text):
        return shots, heldout
    seen = metadata.start.trained_on if metadata.start else ()
    unseen = [row for row in shots if metadata.images[row].digest not in seen]
    return [row for row in shots if row not in unseen], unseen + heldout
