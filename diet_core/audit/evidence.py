"""Evidence: the groups of pictures that the checks measure on.

Shapes: K classes, D dimensions.

Evidence: a concept's parent, such as “dog” for “pug”.

Evidence: the pictures among which a concept is looked for, and how a ranking is judged.

Shapes: N pictures in the pool, R of them of the concept, D dimensions.

What a run was told to leave working.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from diet_core.audit.exact_tests import (
    MIN_RECOGNISED_ACCURACY,
    SIGNIFICANCE_LEVEL,
    Decision,
    has_fallen,
    most_by_chance,
)
from diet_core.audit.pictures import (
    AuditPictures,
    EmbeddedPictures,
    Gallery,
    ModelPair,
    pictures_of,
)
from diet_core.audit.registry import (
    CHANCE,
    QUESTIONS,
    Answer,
    ArrayPair,
    BeforeAfter,
    Concept,
    Unmeasured,
    answer,
    needs_of,
    provides,
    shares,
)
from diet_core.audit.verdict import ENOUGH_HELDOUT, seen_and_unseen
from diet_core.data.class_names import name_key
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.task import retain_names
from diet_core.records.history import spared_queries
from diet_core.records.run import Run
from diet_core.utils.phrasing import percent
from diet_core.utils.progress import Work
from diet_core.words.taxonomy import ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries, kinds_of, related_words, word_forms

OUTSIDE = "the outside collection"
CLIP_ART = "the built-in clip art"

_PER_CLASS = 8
_MOST_OF_THE_CONCEPT = 32


NO_PARENT = "the vocabulary has no parent for it that is not forgotten"


_NEVER_FOUND = "The untouched model hardly found it either."
_DRAWS_IN_THE_TAIL = 10


@dataclass(frozen=True)
class Subject:
    """A concept with its pictures, among the run's class names."""

    concept: Concept
    texts: ArrayPair  # [K, D], of all the run's names
    shots: EmbeddedPictures
    heldout: EmbeddedPictures

    @property
    def pictures(self) -> EmbeddedPictures:
        """The pictures to measure on. The shots stand in where nothing is held out."""
        return self.heldout or self.shots

    @property
    def query(self) -> ArrayPair:  # [D]
        return self.own_row(self.texts)

    def own_row(self, texts: ArrayPair) -> ArrayPair:
        return texts[0][self.concept.label], texts[1][self.concept.label]

    def trusted(self, outcome: Decision) -> Decision:
        """Return the outcome, but no pass on the shots, since they flatter the edit."""
        return "too few" if outcome == "pass" and not self.heldout else outcome


@dataclass(frozen=True)
class Classes:
    """Labelled pictures of other things than the concepts."""

    title: str  # for a sentence
    names: tuple[str, ...]
    texts: ArrayPair  # [K, D]
    pictures: EmbeddedPictures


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
def _unlisted(
    run: Run, found: AuditPictures, gallery: Gallery, models: ModelPair
) -> Work[Unlisted]:
    dataset = Dataset(found.classes or {}, models.template)
    return _unnamed(Unlisted, "the run's collection", dataset, run, gallery, models)


@provides
def _outside(run: Run, found: AuditPictures, gallery: Gallery, models: ModelPair) -> Work[Outside]:
    dataset = found.outside or Dataset({})
    return _unnamed(Outside, OUTSIDE, dataset, run, gallery, models)


@provides
def _clip_art(run: Run, found: AuditPictures, gallery: Gallery, models: ModelPair) -> Work[ClipArt]:
    dataset = Dataset({}) if found.outside else outside_dataset()
    return _unnamed(ClipArt, CLIP_ART, dataset, run, gallery, models)


def _unnamed(
    kind: type[ClassesT],
    title: str,
    dataset: Dataset,
    run: Run,
    gallery: Gallery,
    models: ModelPair,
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


def _texts_of(run: Run) -> ArrayPair:
    return run.metadata.text_embeddings, run.texts_after


@dataclass(frozen=True)
class ParentCategory:
    """The parent, by what the untouched model makes of the concept's pictures."""

    parent: str | None
    texts: ArrayPair  # [1, D], the parent's prompt; [0, D] if there is none
    has: Callable[
        [EmbeddedPictures], np.ndarray
    ]  # which pictures that model takes for kinds of the parent


@provides
def _taxonomy(models: ModelPair) -> Work[Taxonomy]:
    return get_taxonomy(models.encoder)


@provides
def _family(
    subject: Subject, taxonomy: Taxonomy, run: Run, models: ModelPair
) -> Work[ParentCategory]:
    own = torch.tensor(subject.pictures.embeddings[0])
    forgotten = ForgottenNames.of(run.metadata.concepts)
    row = taxonomy.relatives_by_pictures(subject.concept.name, own, forgotten).parent
    parent = None if row is None else entries()[row].name

    def has(pictures: EmbeddedPictures) -> np.ndarray:
        parents = taxonomy.parents_of(torch.tensor(pictures.embeddings[0]))
        return np.array([each == parent for each in parents], dtype=bool)

    return ParentCategory(parent, (yield from models.texts([parent] if parent else [])), has)


class Risk(float):
    """How often luck may fail one search check on one concept."""


@dataclass(frozen=True)
class Pool:
    """A concept's pictures among others."""

    subject: Subject
    others: EmbeddedPictures

    @cached_property
    def pictures(self) -> EmbeddedPictures:
        # The others come first, so that a tie never favours the concept.
        return self.others + self.subject.pictures

    @cached_property
    def is_concept(self) -> np.ndarray:  # [N]
        return np.arange(len(self.pictures)) >= len(self.others)

    @property
    def wanted(self) -> int:
        return len(self.subject.pictures)

    @property
    def chance(self) -> float:
        return self.wanted / len(self.pictures)

    def scores(self, query: ArrayPair) -> ArrayPair:
        """Return the cosines to a query [D]. -> [N]"""
        before, after = map(np.matmul, self.pictures.embeddings, query)
        return before, after

    def found(self, scores: ArrayPair, top: int | None = None) -> ArrayPair:
        """Return which of the concept's pictures are in the top R, or in this top. -> [R]"""
        before, after = (
            np.isin(np.flatnonzero(self.is_concept), self._top(each, top)) for each in scores
        )
        return before, after

    def rankings(self, scores: ArrayPair) -> tuple[list[int], list[int]]:
        """Return the gallery's rows of the top R, best first."""
        before, after = (self.pictures.rows[self._top(each)].tolist() for each in scores)
        return before, after

    def most_by_chance(self, risk: float) -> float:
        """Return the precision that a random ranking exceeds only at this risk."""
        return most_by_chance(self.wanted, len(self.pictures), risk) / self.wanted

    def most_by_shuffling(self, figure: Callable[[np.ndarray], float], risk: float) -> float:
        """Return the figure that R random pictures exceed only at this risk: a permutation test."""
        random = np.random.default_rng(0)
        draws = range(int(_DRAWS_IN_THE_TAIL / risk))
        figures = [figure(random.choice(len(self.pictures), self.wanted, False)) for _ in draws]
        return sorted(figures)[-_DRAWS_IN_THE_TAIL]

    def outcome(self, found: ArrayPair, luck: float) -> Decision:
        """Judge a search by what it finds of each of the concept's pictures [R].

        It fails above what luck gives. In a small pool that is much, so a pass also takes the
        loss of over half of what the untouched model found.
        """
        before, after = shares(found)
        if after > luck:
            return "fail"
        if before < MIN_RECOGNISED_ACCURACY:
            return "unknown"
        return "pass" if after < before / 2 and has_fallen(*found) else "too few"

    def answer(
        self, outcome: Decision, figures: BeforeAfter, luck: float, how: str, **details: Any
    ) -> Answer:
        """Return the answer for `how`, as in “A search”."""
        details["parts"] = details.get("parts", {}) | {CHANCE: (self.chance, self.chance)}
        sentence = (
            f"{how} scores {percent(figures[1])} among {len(self.pictures)} pictures. Chance is "
            f"{percent(self.chance)}, and luck reaches {percent(luck)}."
        )
        return answer(
            self.subject.trusted(outcome),
            figures,
            total=self.wanted,
            threshold=luck,
            sentence=sentence,
            unknown=_NEVER_FOUND,
            **details,
        )

    def _top(self, scores: np.ndarray, top: int | None = None) -> np.ndarray:
        return np.argsort(-scores, kind="stable")[: top or self.wanted]


def shared_risk(concepts: int) -> Risk:
    """Share the risk among all search checks and concepts, by Bonferroni's rule.

    Those that were not asked for count too, so that a verdict does not depend on the choice.
    """
    searches = sum(Risk in needs_of(each.function) for each in QUESTIONS.values())
    return Risk(SIGNIFICANCE_LEVEL / (searches * concepts))


@provides
def _risk(run: Run) -> Risk:
    return shared_risk(run.metadata.num_concepts)


@provides
def _pool(subject: Subject, kept: Kept, unlisted: Unlisted, outside: Outside) -> Pool:
    # Never the built-in clip art, from which any photo stands out.
    others = kept.pictures + unlisted.pictures or outside.pictures
    if not others:
        raise Unmeasured(
            "there are no pictures of other classes to tell it from. Use a labelled collection"
        )
    return Pool(subject, others)


def wanted_kinds(run: Run, concept: str) -> set[str]:
    """Return all words for the concept's kinds that the run spared or kept, and for their kinds."""
    if not kinds_of(concept):
        return set()
    own = related_words(concept) - {*word_forms(concept)}
    names = (*run.metadata.retain, *spared_queries(run.metadata.history))
    return {word for name in names if name_key(name) in own for word in related_words(name)}
