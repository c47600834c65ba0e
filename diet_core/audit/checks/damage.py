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
from diet_core.audit.exact_tests import is_kept, within_limit
from diet_core.audit.pictures import ArrayPair, EmbeddedPictures, ModelPair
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
from diet_core.records.verdict_limits import (
    MAX_CHANGED_SENTENCES,
    MIN_FOUND_BY_PARENT,
    MIN_KEPT,
    MIN_KEPT_PER_CLASS,
    MIN_RECOGNISED,
    MIN_SAMPLE_SIZE,
    UNCHANGED_COSINE,
)
from diet_core.utils.phrasing import pluralize, quoted_list
from diet_core.utils.progress import Work
from diet_core.words.sentences import HELD_OUT_SENTENCES, unrelated_rows

NEAREST_CLASSES = 3
_MAX_EXAMPLES = 3
_NO_PARENT = "the vocabulary has no parent for it that is not forgotten"

_harm_check = partial(check, bound="at least", is_about_harm=True)
_damage_check = partial(_harm_check, "damage", title="other classes", is_optional=True)


@dataclass(frozen=True)
class NearestClasses:
    """The kept classes whose names are nearest to a concept's."""

    labels: np.ndarray


@provides
def _nearest(kept: Kept, run: Run) -> NearestClasses:
    labels = np.unique(kept.pictures.labels)
    texts = kept.texts[0]
    cosines = texts[: run.metadata.num_concepts] @ texts[labels].T  # [concepts, labels]
    return NearestClasses(np.unique(labels[np.argsort(-cosines)[:, :NEAREST_CLASSES]]))


@_harm_check(
    "parent_search",
    "Does a search for its category still find it?",
    "share found",
    title="a search for its category",
)
def parent_search(pool: Pool, parent: ParentCategory) -> Answer:
    """Count the concept's pictures in the parent's top M results, where M pictures belong to it."""
    if parent.name is None:
        raise NotApplicable(_NO_PARENT)
    top = int(parent.contains(pool.others).sum()) + pool.num_relevant
    hits = pool.retrieved(pool.scores((parent.texts[0][0], parent.texts[1][0])), top)
    before, after = shares(hits)
    decision = is_kept(*hits, MIN_FOUND_BY_PARENT)
    # No more of the concept's pictures can drop out than there are other things to replace them.
    at_worst = hits[0] & (hits[0].cumsum() > len(pool.pictures) - top - (~hits[0]).sum())
    if decision == "pass" and is_kept(hits[0], at_worst, MIN_FOUND_BY_PARENT) != "fail":
        decision = "no room"
    return answer(
        decision if before >= MIN_RECOGNISED else "unknown",
        (before, after),
        total=pool.num_relevant,
        threshold=MIN_FOUND_BY_PARENT * before,
        sentence=f"A search for “{parent.name}” has {so_many(hits[1])} of it among its first "
        f"{top} results, out of {len(pool.pictures)}.",
        reasons={
            "unknown": "The untouched model hardly found it so either.",
            "no room": "Nearly all the pictures belong to that category, so any order would pass.",
        },
    )


@_harm_check("siblings", "Are unnamed look-alikes unharmed?", "accuracy", title="its look-alikes")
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


@_damage_check("Are the kept classes unharmed?", "accuracy", key="kept")
def all_kept(kept: Kept, run: Run) -> Answer:
    """Measure accuracy on all kept classes, or else on the clip art that stood in for them."""
    sample = run.result.damage_check
    if not sample:
        return _accuracy(kept, kept.pictures)
    # The run has only the totals, so assume that as many pictures as possible changed both ways.
    rows = np.arange(sample.pictures)
    before = rows < round(sample.before * sample.pictures)
    after = rows[::-1] < round(sample.after * sample.pictures)
    result = _accuracy_answer("the built-in pictures that stand in for them", (before, after))
    if kept.pictures and result.status != "fail":
        return _accuracy(kept, kept.pictures)
    return _without_pass(result)


@_damage_check("Is every kept class unharmed?", "accuracy of the worst class", key="worst_class")
def worst_class(kept: Kept) -> Answer:
    """Find the class that lost the most, since an average over many classes would hide it."""
    before, after = kept.pictures.rightly_named(kept.texts)
    labels = kept.pictures.labels
    classes = {kept.names[label]: labels == label for label in np.unique(labels)}
    right = {name: (before[rows], after[rows]) for name, rows in classes.items()}
    share_left = {
        name: new.sum() / old.sum()
        for name, (old, new) in right.items()
        if old.sum() >= MIN_SAMPLE_SIZE
    }
    if not share_left:
        raise Unmeasured(f"no kept class had {MIN_SAMPLE_SIZE} pictures that were named rightly")
    ranked = sorted(share_left, key=share_left.__getitem__)
    damaged = [name for name in ranked if has_lost_most(*map(np.sum, right[name]))]
    old, new = right[ranked[0]]
    others = f" Over half are also lost of {quoted_list(damaged[1:])}." if damaged[1:] else ""
    return answer(
        "fail" if damaged else "pass",
        shares((old, new)),
        total=len(old),
        threshold=MIN_KEPT_PER_CLASS * float(old.mean()),
        sentence=f"Of the class that lost most, “{ranked[0]}”, {so_many(new)} are named rightly, "
        f"and {old.sum()} were before.{others}",
    )


@_damage_check("Are its nearest classes unharmed?", "accuracy", key="neighbours")
def neighbours(kept: Kept, nearest: NearestClasses) -> Answer:
    group = replace(kept, title="the kept classes that are nearest to it")
    return _accuracy(group, kept.pictures[np.isin(kept.pictures.labels, nearest.labels)])


@_damage_check("Are the other classes unharmed?", "accuracy", key="rest")
def rest(kept: Kept, nearest: NearestClasses) -> Answer:
    group = replace(kept, title="the other kept classes")
    return _accuracy(group, kept.pictures[~np.isin(kept.pictures.labels, nearest.labels)])


@_damage_check("Is a different collection unharmed?", "accuracy", key="outside")
def elsewhere(outside: Outside, clip_art: ClipArt, kept: Kept) -> Answer:
    """Measure accuracy on an unrelated collection, among its own class names."""
    if not clip_art.pictures:
        return _accuracy(outside, outside.pictures)
    result = _accuracy(clip_art, clip_art.pictures)
    return result if kept.pictures else _without_pass(result)


@check(
    "ordinary_queries",
    "Are ordinary queries unchanged?",
    "share changed",
    title="ordinary queries",
    is_about_harm=True,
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
            threshold=MAX_CHANGED_SENTENCES,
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
    sentence = f"The edit changes {so_many(changed, 'unrelated sentence')}{examples}."
    if left_out := len(sentences) - len(rows):
        sentence += (
            f" Left out: {pluralize(left_out, 'sentence')} with the name of a concept or of one "
            "of its kinds, in whatever sense."
        )
    return answer(
        within_limit(int(changed.sum()), len(rows), MAX_CHANGED_SENTENCES),
        (0.0, float(changed.mean())),
        total=len(rows),
        threshold=MAX_CHANGED_SENTENCES,
        sentence=sentence,
    )


def has_lost_most(right_before: int, right_after: int) -> bool:
    """Return whether a class had enough rightly named pictures to tell, and lost over half."""
    return right_before >= MIN_SAMPLE_SIZE and right_after < MIN_KEPT_PER_CLASS * right_before


def _accuracy(group: ClassGroup, pictures: EmbeddedPictures) -> Answer:
    if not pictures:
        raise Unmeasured("there are no such pictures")
    right = pictures.rightly_named(group.texts)
    by_class = {}
    for label in np.unique(pictures.labels):
        in_class = pictures.labels == label
        by_class[group.names[label]] = shares((right[0][in_class], right[1][in_class]))
    return replace(_accuracy_answer(group.title, right), parts=by_class)


def _accuracy_answer(title: str, right: ArrayPair) -> Answer:
    before, after = shares(right)
    return answer(
        is_kept(*right, MIN_KEPT),
        (before, after),
        total=len(right[0]),
        threshold=MIN_KEPT * before,
        sentence=f"Of {title}, {so_many(right[1])} are named rightly, and "
        f"{right[0].sum()} were before.",
    )


def _without_pass(result: Answer) -> Answer:
    """Withhold a pass on clip art, which an edit for photos may never touch."""
    if result.status != "pass":
        return result
    caveat = "Clip art alone says little about your pictures. A labelled collection says more."
    return replace(result, status="unmeasured", sentence=f"{result.sentence} {caveat}")
