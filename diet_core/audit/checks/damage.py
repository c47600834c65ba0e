"""What the edit did to everything but the concept.

`parent_search` measures whether “dog” still finds the forgotten pugs. `siblings` and `damage`
measure zero-shot accuracy on other classes, and `ordinary_queries` counts the everyday sentences
whose embedding changed.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from diet_core.audit.evidence import (
    ClassGroup,
    ClipArt,
    Kept,
    Outside,
    ParentCategory,
    Pool,
    Subject,
    Unlisted,
)
from diet_core.audit.exact_tests import MIN_RECOGNISED_ACCURACY, is_kept, within_limit
from diet_core.audit.pictures import EmbeddedPictures, ModelPair
from diet_core.audit.registry import (
    Answer,
    NotApplicable,
    Unmeasured,
    answer,
    check,
    provides,
    shares,
    so_many,
)
from diet_core.records.run import Run
from diet_core.utils.phrasing import quoted_list
from diet_core.utils.progress import Work
from diet_core.words.sentences import (
    HELD_OUT_SENTENCES,
    MAX_CHANGED_SHARE,
    UNCHANGED_COSINE,
    unrelated_rows,
)

MIN_KEPT_SHARE = 0.95  # of the accuracy before
MIN_PARENT_SHARE = 0.9  # of the concept's pictures that the parent found before
_NEAREST_CLASSES = 3
_MIN_IRRELEVANT_PICTURES = 8  # with fewer pictures of other things, any ranking finds the concept
_MAX_EXAMPLES = 3
_NO_PARENT = "the vocabulary has no parent for it that is not forgotten"

_harm_check = partial(check, bound="at least", shows_forgetting=False)


@dataclass(frozen=True)
class NearestClasses:
    """The kept classes whose names are nearest to a concept's."""

    labels: np.ndarray


@provides
def _nearest(kept: Kept, run: Run) -> NearestClasses:
    labels = np.unique(kept.pictures.labels)
    texts = kept.texts[0]
    cosines = texts[: run.metadata.num_concepts] @ texts[labels].T  # [concepts, labels]
    return NearestClasses(np.unique(labels[np.argsort(-cosines)[:, :_NEAREST_CLASSES]]))


@_harm_check("parent_search", "Does its parent still find it?", "share found")
def parent_search(pool: Pool, parent: ParentCategory) -> Answer:
    """Count the concept's pictures in the parent's top M results, where M pictures belong to it."""
    if parent.name is None:
        raise NotApplicable(_NO_PARENT)
    top = int(parent.contains(pool.others).sum()) + pool.num_relevant
    hits = pool.retrieved(pool.scores((parent.texts[0][0], parent.texts[1][0])), top)
    before, after = shares(hits)
    decision = is_kept(*hits, MIN_PARENT_SHARE)
    if len(pool.pictures) - top < _MIN_IRRELEVANT_PICTURES:
        decision = "too few"
    return answer(
        decision if before >= MIN_RECOGNISED_ACCURACY else "unknown",
        (before, after),
        total=pool.num_relevant,
        threshold=MIN_PARENT_SHARE * before,
        sentence=f"A search for “{parent.name}” has {so_many(hits[1])} of it in the top {top} "
        f"of {len(pool.pictures)}.",
        unknown="The untouched model hardly found it so either.",
    )


@_harm_check("siblings", "Are unnamed look-alikes unharmed?", "accuracy")
def siblings(
    subject: Subject, parent: ParentCategory, unlisted: Unlisted, outside: Outside
) -> Answer:
    """Measure accuracy on the classes that share the concept's parent and are not in the run."""
    if parent.name is None:
        raise NotApplicable(_NO_PARENT)
    for group in (unlisted, outside):
        labels, is_member = group.pictures.labels, parent.contains(group.pictures)
        alike = [label for label in np.unique(labels) if is_member[labels == label].mean() > 0.5]
        if alike:
            # The concept's name stays among the choices, as it would in real use.
            before, after = map(np.vstack, zip(group.texts, subject.query, strict=True))
            rivals = replace(group, texts=(before, after))
            return _accuracy(rivals, group.pictures[np.isin(labels, alike)])
    raise Unmeasured(
        "there are no pictures of look-alikes beyond the kept classes. Add a collection with some"
    )


@_harm_check(
    "damage", "Are its nearest classes unharmed?", "accuracy", key="neighbours", is_optional=True
)
def neighbours(kept: Kept, nearest: NearestClasses) -> Answer:
    return _accuracy(kept, kept.pictures[np.isin(kept.pictures.labels, nearest.labels)])


@_harm_check("damage", "Are the other classes unharmed?", "accuracy", key="rest", is_optional=True)
def rest(kept: Kept, nearest: NearestClasses) -> Answer:
    return _accuracy(kept, kept.pictures[~np.isin(kept.pictures.labels, nearest.labels)])


@_harm_check(
    "damage", "Is a different collection unharmed?", "accuracy", key="outside", is_optional=True
)
def elsewhere(outside: Outside, clip_art: ClipArt, kept: Kept) -> Answer:
    """Measure accuracy on an unrelated collection, among its own class names."""
    if not clip_art.pictures:
        return _accuracy(outside, outside.pictures)
    result = _accuracy(clip_art, clip_art.pictures)
    if result.status != "pass" or kept.pictures:
        return result
    caveat = "Clip art alone says little about your pictures. A labelled collection says more."
    return replace(result, status="unmeasured", sentence=f"{result.sentence} {caveat}")


@check(
    "ordinary_queries", "Are ordinary queries unchanged?", "share changed", shows_forgetting=False
)
def ordinary_queries(run: Run, models: ModelPair) -> Work[Answer]:
    """Count the changed held-out sentences, among those that name no concept and no kind of one."""
    if not models.edit.changes_texts:
        # No sample is involved, so no test is needed.
        return Answer(
            status="pass",
            sentence="The edit leaves the text tower as it is, so no query changes.",
            before=0.0,
            after=0.0,
            interval=(0.0, 0.0),
            threshold=MAX_CHANGED_SHARE,
        )
    sentences = HELD_OUT_SENTENCES.prompts()
    rows = unrelated_rows(sentences, run.metadata.forgotten_names)
    if not len(rows):
        raise Unmeasured("every held-out sentence names one of the concepts")
    features = yield from HELD_OUT_SENTENCES.features(models.encoder)
    cosines = np.multiply(*models.embed_text_features(features[rows])).sum(-1)
    changed = cosines < UNCHANGED_COSINE
    worst = [sentences[rows[i]] for i in cosines.argsort()[:_MAX_EXAMPLES] if changed[i]]
    examples = f", such as {quoted_list(text.rstrip('.') for text in worst)}" if worst else ""
    return answer(
        within_limit(int(changed.sum()), len(rows), MAX_CHANGED_SHARE),
        (0.0, float(changed.mean())),
        total=len(rows),
        threshold=MAX_CHANGED_SHARE,
        sentence=f"The edit changes {so_many(changed, 'unrelated sentence')}{examples}.",
    )


def _accuracy(group: ClassGroup, pictures: EmbeddedPictures) -> Answer:
    if not pictures:
        raise Unmeasured("there are no such pictures")
    right = pictures.rightly_named(group.texts)
    by_class = {}
    for label in np.unique(pictures.labels):
        in_class = pictures.labels == label
        by_class[group.names[label]] = shares((right[0][in_class], right[1][in_class]))
    return answer(
        is_kept(*right, MIN_KEPT_SHARE),
        shares(right),
        total=len(pictures),
        threshold=MIN_KEPT_SHARE * shares(right)[0],
        sentence=f"Of {group.title}, {so_many(right[1])} are named rightly, and "
        f"{int(right[0].sum())} were before.",
        parts=by_class,
    )
