"""Evidence: the groups of pictures that the checks measure on.

Shapes: K classes, D dimensions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from diet_core.audit.evidence import Concept, provides
from diet_core.audit.finding import Sides, Unmeasured
from diet_core.audit.gallery import Gallery, Pictures, pictures_of
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.models import Models
from diet_core.data.class_names import name_key
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.task import retain_names
from diet_core.evaluation.exact_tests import Outcome
from diet_core.evaluation.verdict import ENOUGH_HELDOUT, seen_and_unseen
from diet_core.progress import Work
from diet_core.records.run import Run

OUTSIDE = "the outside collection"
CLIP_ART = "the built-in clip art"

_PER_CLASS = 8
_MOST_OF_THE_CONCEPT = 32


@dataclass(frozen=True)
class Subject:
    """A concept with its pictures, among the run's class names."""

    concept: Concept
    texts: Sides  # [K, D], of all the run's names
    shots: Pictures
    heldout: Pictures

    @property
    def pictures(self) -> Pictures:
        """The pictures to measure on. The shots stand in where nothing is held out."""
        return self.heldout or self.shots

    @property
    def query(self) -> Sides:  # [D]
        return self.own_row(self.texts)

    def own_row(self, texts: Sides) -> Sides:
        return texts[0][self.concept.label], texts[1][self.concept.label]

    def trusted(self, outcome: Outcome) -> Outcome:
        """Return the outcome, but no pass on the shots, since they flatter the edit."""
        return "too few" if outcome == "pass" and not self.heldout else outcome


@dataclass(frozen=True)
class Classes:
    """Labelled pictures of other things than the concepts."""

    title: str  # for a sentence
    names: tuple[str, ...]
    texts: Sides  # [K, D]
    pictures: Pictures


class Kept(Classes):
    """The classes that the run keeps, among all its names."""


class Unlisted(Classes):
    """The rest of the run's own collection."""


class Outside(Classes):
    """The different collection that the user gave. It is empty if none was."""


class ClipArt(Classes):
    """The clip art that ships with the package. It is empty if the user gave a collection."""


ClassesT = TypeVar("ClassesT", bound=Classes)


@provides
def _subject(concept: Concept, run: Run, found: AuditPictures, gallery: Gallery) -> Work[Subject]:
    own = pictures_of(run)
    shots, heldout = (own[rows] for rows in seen_and_unseen(run, concept.label))
    if len(heldout) < ENOUGH_HELDOUT:
        files = _files_by_label(run, found, [concept.label])
        heldout += yield from gallery.add(files, run.metadata.class_names, _MOST_OF_THE_CONCEPT)
    if not (shots or heldout):
        raise Unmeasured("there are no pictures of the concept. Add some")
    return Subject(concept, _texts_of(run), shots, heldout)


@provides
def _kept(run: Run, found: AuditPictures, gallery: Gallery) -> Work[Kept]:
    metadata = run.metadata
    labels = range(metadata.num_concepts, len(metadata.class_names))
    files = _files_by_label(run, found, sorted(set(labels) - set(metadata.labels.tolist())))
    added = yield from gallery.add(files, metadata.class_names, _PER_CLASS)
    pictures = pictures_of(run)[metadata.rows("retained")] + added
    return Kept("the kept classes", metadata.class_names, _texts_of(run), pictures)


@provides
def _unlisted(run: Run, found: AuditPictures, gallery: Gallery, models: Models) -> Work[Unlisted]:
    dataset = Dataset(found.classes or {}, models.template)
    return _unnamed(Unlisted, "the run's collection", dataset, run, gallery, models)


@provides
def _outside(run: Run, found: AuditPictures, gallery: Gallery, models: Models) -> Work[Outside]:
    dataset = found.outside or Dataset({})
    return _unnamed(Outside, OUTSIDE, dataset, run, gallery, models)


@provides
def _clip_art(run: Run, found: AuditPictures, gallery: Gallery, models: Models) -> Work[ClipArt]:
    dataset = Dataset({}) if found.outside else outside_dataset()
    return _unnamed(ClipArt, CLIP_ART, dataset, run, gallery, models)


def _unnamed(
    kind: type[ClassesT], title: str, dataset: Dataset, run: Run, gallery: Gallery, models: Models
) -> Work[ClassesT]:
    """Return a sample of the dataset's classes that the run does not name."""
    names, _ = retain_names(run.metadata.class_names, dataset.classes)
    files = {label: dataset.classes[name] for label, name in enumerate(names)}
    pictures = yield from gallery.add(files, names, _PER_CLASS, may_repeat=kind is not Unlisted)
    texts = yield from models.texts(names, dataset.template)
    return kind(title, tuple(names), texts, pictures)


def _files_by_label(
    run: Run, found: AuditPictures, labels: Iterable[int]
) -> dict[int, Sequence[ImageFile]]:
    by_key = {name_key(name): files for name, files in (found.classes or {}).items()}
    return {label: by_key.get(name_key(run.metadata.class_names[label]), ()) for label in labels}


def _texts_of(run: Run) -> Sides:
    return run.metadata.text_embeddings, run.texts_after
