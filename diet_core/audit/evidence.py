"""The evidence that checks share: groups of pictures, the concept's parent, and a search pool.

Shapes: K classes, D dimensions, N pictures in the pool, R of them of the concept.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from diet_core.audit import exact_tests, registry
from diet_core.audit.exact_tests import Decision
from diet_core.audit.pictures import (
    ArrayPair,
    AuditPictures,
    EmbeddedPictures,
    Gallery,
    ModelPair,
    pictures_of,
)
from diet_core.audit.registry import CHANCE, Answer, BeforeAfter, Concept, Unmeasured, provides
from diet_core.data.class_names import name_key
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.task import retain_names
from diet_core.records.history import spared_queries
from diet_core.records.method_registry import METHODS
from diet_core.records.run import Run
from diet_core.records.verdict_limits import (
    ENOUGH_HELDOUT,
    MAX_STILL_FOUND,
    MIN_RECOGNISED,
    SIGNIFICANCE_LEVEL,
)
from diet_core.utils.phrasing import percent
from diet_core.utils.progress import Work
from diet_core.words.taxonomy import ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries, kinds_covered

OUTSIDE = "the outside collection"
CLIP_ART = "the built-in clip art"
_PICTURES_PER_CLASS = 8
_MAX_CONCEPT_PICTURES = 32
_DRAWS_IN_THE_TAIL = 10  # of a permutation test: how many are expected at or over its threshold
_SEARCH_REASONS: dict[Decision, str] = {
    "borderline": "Chance could explain that, but it is at least half of what was found before.",
    "no room": "Even the untouched model is within that, so this check could not have failed. It "
    "takes more pictures, of the concept and of other things.",
    "unknown": "The untouched model hardly found it either.",
}

GroupT = TypeVar("GroupT", bound="ClassGroup")


@dataclass(frozen=True)
class Subject:
    """The concept under audit, with its pictures and the embeddings of the run's class names."""

    concept: Concept
    texts: ArrayPair  # [K, D]
    shots: EmbeddedPictures  # those that were trained on
    heldout: EmbeddedPictures

    @classmethod
    def of_run(cls, run: Run, concept: Concept) -> "Subject":
        """Return the concept with the run's own pictures.

        If few are held out and the method does not look at pictures, its shots count as held out.
        """
        metadata = run.metadata
        shots, heldout = (metadata.rows(role, concept.label) for role in ("shot", "heldout"))
        spec = METHODS.get(metadata.settings.method)
        if len(heldout) < ENOUGH_HELDOUT and spec and not spec.needs.vision_tower:
            seen = metadata.start.trained_on if metadata.start else ()
            heldout = [row for row in shots if metadata.images[row].digest not in seen] + heldout
            shots = [row for row in shots if row not in heldout]
        pictures = pictures_of(run)
        texts = metadata.text_embeddings, run.texts_after
        return cls(concept, texts, pictures[shots], pictures[heldout])

    @property
    def pictures(self) -> EmbeddedPictures:
        """The pictures to measure on. The shots stand in where nothing is held out."""
        return self.heldout or self.shots

    @property
    def query(self) -> ArrayPair:  # [D]
        return self.query_in(self.texts)

    def query_in(self, texts: ArrayPair) -> ArrayPair:
        return texts[0][self.concept.label], texts[1][self.concept.label]

    def texts_with(self, query: ArrayPair) -> ArrayPair:
        """Return the classes' text embeddings, with another query [D] in the concept's row."""
        before, after = map(np.copy, self.texts)
        before[self.concept.label], after[self.concept.label] = query
        return before, after

    def trusted(self, decision: Decision) -> Decision:
        """Withhold a pass that was measured on the shots, since the edit was fitted to them."""
        return decision if self.heldout or decision in ("fail", "unknown") else "trained on"


@dataclass(frozen=True)
class ClassGroup:
    """Labelled pictures of other things than the concepts."""

    title: str  # how a sentence refers to the group
    names: tuple[str, ...]
    texts: ArrayPair  # [K, D]
    pictures: EmbeddedPictures


class Kept(ClassGroup):
    """The classes that the run keeps, among all its names."""

    @classmethod
    def of_run(cls, run: Run) -> "Kept":
        """Return the classes with the run's own pictures."""
        metadata = run.metadata
        pictures = pictures_of(run)[metadata.rows("retained")]
        texts = metadata.text_embeddings, run.texts_after
        return cls("the kept classes", metadata.class_names, texts, pictures)


class Unlisted(ClassGroup):
    """The classes of the run's own collection that it neither forgets nor keeps."""


class Outside(ClassGroup):
    """An unrelated collection that the user gave. It is empty if none was."""


class ClipArt(ClassGroup):
    """The clip art that ships with the package. It is empty if the user gave a collection."""


@dataclass(frozen=True)
class ParentCategory:
    """The concept's parent, such as “dog” for “pug”, as the untouched model sees its pictures."""

    name: str | None
    texts: ArrayPair  # [1, D], the parent's prompt; [0, D] if there is none
    contains: Callable[[EmbeddedPictures], np.ndarray]  # which pictures show a kind of it


class SignificanceLevel(float):
    """The probability with which chance alone may fail one search check on one concept."""


@dataclass(frozen=True)
class Pool:
    """The concept's R pictures among others, to search in. A search is scored by R-precision."""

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
    def num_relevant(self) -> int:  # R
        return len(self.subject.pictures)

    def scores(self, query: ArrayPair) -> ArrayPair:
        """Return the cosines to a query [D]. -> [N]"""
        before, after = map(np.matmul, self.pictures.embeddings, query)
        return before, after

    def retrieved(self, scores: ArrayPair, top: int | None = None) -> ArrayPair:
        """Return which of the concept's pictures are in the first `top`, by default R. -> [R]"""
        relevant = np.flatnonzero(self.is_concept)
        before, after = (np.isin(relevant, self._top(side, top)) for side in scores)
        return before, after

    def rankings(self, scores: ArrayPair) -> tuple[list[int], list[int]]:
        """Return the gallery's rows of the top R, best first."""
        before, after = (self.pictures.rows[self._top(side)].tolist() for side in scores)
        return before, after

    def hypergeometric_threshold(self, alpha: float) -> float:
        """Return the precision that a random ranking exceeds with probability `alpha` at most."""
        hits = exact_tests.hypergeometric_quantile(self.num_relevant, len(self.pictures), alpha)
        return hits / self.num_relevant

    def permutation_threshold(self, precisions: Callable[..., np.ndarray], alpha: float) -> float:
        """Return the mean of `precisions(rows)` that R random rows exceed only at rate `alpha`."""
        random = np.random.default_rng(0)
        draws = range(int(_DRAWS_IN_THE_TAIL / alpha))
        samples = (random.choice(len(self.pictures), self.num_relevant, False) for _ in draws)
        return sorted(float(precisions(rows).mean()) for rows in samples)[-_DRAWS_IN_THE_TAIL]

    def decide(self, hits: ArrayPair, chance_threshold: float) -> Decision:
        """Judge a search by its result for each of the concept's pictures [R].

        It fails above the chance threshold. In a small pool that threshold is high, so a pass also
        needs the untouched model to be above it, and the loss of over half of what that one found.
        """
        before, after = registry.shares(hits)
        if after > chance_threshold:
            return "fail"
        if before < MIN_RECOGNISED:
            return "unknown"
        if before <= chance_threshold:
            return "no room"
        if after >= MAX_STILL_FOUND * before:
            return "borderline"
        return "pass" if exact_tests.has_fallen(*hits) else "too few"

    def answer(
        self,
        decision: Decision,
        rates: BeforeAfter,
        threshold: float,
        sentence: str,
        reasons: Mapping[Decision, str] | None = None,
        **details: Any,
    ) -> Answer:
        """Return a search check's answer. `sentence` gives the result, and chance is added."""
        chance = self.num_relevant / len(self.pictures)
        details["parts"] = details.get("parts", {}) | {CHANCE: (chance, chance)}
        return registry.answer(
            self.subject.trusted(decision),
            rates,
            total=self.num_relevant,
            threshold=threshold,
            sentence=f"{sentence} If these {len(self.pictures)} pictures were put in a random "
            f"order, that would be about {percent(chance)}, and rarely over {percent(threshold)}.",
            reasons={**_SEARCH_REASONS, **(reasons or {})},
            **details,
        )

    def describe(self, precision: float, end: str = "first") -> str:
        """Return the end of a sentence on a search, as in “19% of the first 16 results show it”."""
        return f"{percent(precision)} of the {end} {self.num_relevant} results show it"

    def _top(self, scores: np.ndarray, top: int | None = None) -> np.ndarray:
        return np.argsort(-scores, kind="stable")[: top or self.num_relevant]


def bonferroni_level(num_concepts: int) -> SignificanceLevel:
    """Divide the audit's significance level among all search checks and concepts.

    Checks that were not asked for count too, so that a verdict does not depend on the choice.
    """
    needs = (registry.needs_of(question.function) for question in registry.QUESTIONS.values())
    searches = sum(SignificanceLevel in kinds for kinds in needs)
    return SignificanceLevel(SIGNIFICANCE_LEVEL / (searches * num_concepts))


def exempt_kinds(run: Run, concept: str) -> set[str]:
    """Return all words for the concept's kinds that the run spared or kept, and for their kinds."""
    return kinds_covered(concept, (*run.metadata.retain, *spared_queries(run.metadata.history)))


@provides
def _subject(concept: Concept, run: Run, files: AuditPictures, gallery: Gallery) -> Work[Subject]:
    subject = Subject.of_run(run, concept)
    if len(subject.heldout) < ENOUGH_HELDOUT:
        by_label = _files_by_label(run, files, [concept.label])
        added = yield from gallery.add(by_label, run.metadata.class_names, _MAX_CONCEPT_PICTURES)
        subject = replace(subject, heldout=subject.heldout + added)
    if not subject.pictures:
        raise Unmeasured(
            f"there are no pictures of {concept}. Upload some in the Unlearn tab, or give them "
            "with --pictures, and audit again"
        )
    return subject


@provides
def _kept(run: Run, files: AuditPictures, gallery: Gallery) -> Work[Kept]:
    metadata, kept = run.metadata, Kept.of_run(run)
    labels = range(metadata.num_concepts, len(metadata.class_names))
    by_label = _files_by_label(run, files, sorted(set(labels) - set(metadata.labels.tolist())))
    added = yield from gallery.add(by_label, metadata.class_names, _PICTURES_PER_CLASS)
    return replace(kept, pictures=kept.pictures + added)


@provides
def _unlisted(run: Run, files: AuditPictures, gallery: Gallery) -> Work[Unlisted]:
    dataset = Dataset(files.classes or {}, gallery.models.template)
    return sample_unnamed(Unlisted, "the run's collection", dataset, run, gallery)


@provides
def _outside(run: Run, files: AuditPictures, gallery: Gallery) -> Work[Outside]:
    return sample_unnamed(Outside, OUTSIDE, files.outside or Dataset({}), run, gallery)


@provides
def _clip_art(run: Run, files: AuditPictures, gallery: Gallery) -> Work[ClipArt]:
    dataset = Dataset({}) if files.outside else outside_dataset()
    return sample_unnamed(ClipArt, CLIP_ART, dataset, run, gallery)


@provides
def _taxonomy(models: ModelPair) -> Work[Taxonomy]:
    return get_taxonomy(models.encoder)


@provides
def _parent(
    subject: Subject, taxonomy: Taxonomy, run: Run, models: ModelPair
) -> Work[ParentCategory]:
    embeddings = torch.tensor(subject.pictures.embeddings[0])
    forgotten = ForgottenNames.of(run.metadata.concepts)
    row = taxonomy.relatives_by_pictures(subject.concept.name, embeddings, forgotten).parent
    name = None if row is None else entries()[row].name

    def contains(pictures: EmbeddedPictures) -> np.ndarray:
        parents = taxonomy.parents_of(torch.tensor(pictures.embeddings[0]))
        return np.array([parent == name for parent in parents], dtype=bool)

    return ParentCategory(name, (yield from models.texts([name] if name else [])), contains)


@provides
def _significance_level(run: Run) -> SignificanceLevel:
    return bonferroni_level(run.metadata.num_concepts)


@provides
def _pool(subject: Subject, kept: Kept, unlisted: Unlisted, outside: Outside) -> Pool:
    # Never the built-in clip art, from which any photo stands out.
    others = kept.pictures + unlisted.pictures or outside.pictures
    if not others:
        raise Unmeasured(
            "there are no pictures of other classes to tell it from. Use a labelled collection"
        )
    return Pool(subject, others)


def sample_unnamed(
    kind: type[GroupT], title: str, dataset: Dataset, run: Run, gallery: Gallery
) -> Work[GroupT]:
    """Return a sample of the dataset's classes that the run does not name."""
    names, _ = retain_names(run.metadata.class_names, dataset.classes)
    files = {label: dataset.classes[name] for label, name in enumerate(names)}
    may_repeat = kind is not Unlisted
    pictures = yield from gallery.add(files, names, _PICTURES_PER_CLASS, may_repeat)
    texts = yield from gallery.models.texts(names, dataset.template)
    return kind(title, tuple(names), texts, pictures)


def _files_by_label(
    run: Run, files: AuditPictures, labels: Iterable[int]
) -> dict[int, Sequence[ImageFile]]:
    by_key = {name_key(name): images for name, images in (files.classes or {}).items()}
    return {label: by_key.get(name_key(run.metadata.class_names[label]), ()) for label in labels}
