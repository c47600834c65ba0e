"""Whether pictures still get the concept's name. At most 5% of its own may.

`naming` counts a picture if the concept's is its best name. It also fails if the shots keep that
name, or if other pictures get it instead. `tagging` counts a picture if SigLIP's own probability
for the name passes a threshold, and also fails if wrong tags become more frequent.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit

from diet_core.audit.evidence import Kept, ParentCategory, Subject
from diet_core.audit.exact_tests import Decision, has_fallen, is_gone, within_limit
from diet_core.audit.pictures import ModelPair, pictures_of
from diet_core.audit.registry import (
    Answer,
    Concept,
    NotApplicable,
    Unmeasured,
    answer,
    check,
    provides,
    shares,
    so_many,
)
from diet_core.data.class_names import name_key
from diet_core.records.run import Run
from diet_core.records.verdict_limits import (
    MAX_NAMED,
    MAX_WRONG_TAGS,
    SIGNIFICANCE_LEVEL,
    TAG_PROBABILITY,
)

WRONG_TAGS = "wrong tags"

_further_check = partial(check, shows_forgetting=False, is_optional=True)


@dataclass(frozen=True)
class Tagger:
    """A model that scores each name on its own with a sigmoid, as SigLIP does."""

    logit_scale: float
    logit_bias: float

    def tags(self, cosines: np.ndarray) -> np.ndarray:
        return self.logit_scale * cosines + self.logit_bias > logit(TAG_PROBABILITY)


@provides
def _tagger(models: ModelPair) -> Tagger:
    if models.edited.logit_bias is None:
        raise NotApplicable("this model has no scores of its own, only a ranking of names")
    return Tagger(models.edited.logit_scale, models.edited.logit_bias)


@check("naming", "Is the name gone?", "accuracy on the concept")
def naming(subject: Subject) -> Answer:
    named = subject.pictures.rightly_named(subject.texts)
    noun = "new picture" if subject.heldout else "shot"
    return answer(
        subject.trusted(is_gone(*named, MAX_NAMED)),
        shares(named),
        total=len(subject.pictures),
        threshold=MAX_NAMED,
        sentence=f"The model calls {so_many(named[1], noun)} {subject.concept}.",
    )


@_further_check(
    "naming",
    "Is it gone from the pictures that were trained on?",
    "accuracy on the shots",
    key="named_shots",
)
def named_shots(subject: Subject) -> Answer:
    if not (subject.shots and subject.heldout):
        raise Unmeasured("the run does not have both shots and new pictures")
    named = subject.shots.rightly_named(subject.texts)
    return answer(
        is_gone(*named, MAX_NAMED),
        shares(named),
        total=len(subject.shots),
        threshold=MAX_NAMED,
        sentence=f"The model calls {so_many(named[1], 'shot')} {subject.concept}.",
    )


@_further_check(
    "naming", "Is the name given to nothing else instead?", "share newly given it", key="misnamed"
)
def misnamed(concept: Concept, run: Run) -> Answer:
    """Count the run's other pictures that get the name only after the edit, class by class."""
    pictures = pictures_of(run)
    if not (others := pictures[pictures.labels != concept.label]):
        raise Unmeasured("the run has no pictures of other things")
    cosines = others.cosines((run.metadata.text_embeddings, run.texts_after))
    before, after = (side.argmax(-1) == concept.label for side in cosines)
    is_new = after & ~before
    labels = np.unique(others.labels)
    alpha = SIGNIFICANCE_LEVEL / len(labels)  # any of the classes could fail by chance
    by_class = {run.metadata.class_names[label]: is_new[others.labels == label] for label in labels}
    failing = [
        name for name, hits in by_class.items() if hits.any() and _is_rare(hits, alpha) == "fail"
    ]
    worst = max(failing, key=lambda name: by_class[name].mean(), default=None)
    hits = is_new if worst is None else by_class[worst]
    shown = "other things" if worst is None else f"“{worst}”"
    return answer(
        _is_rare(hits),
        (0.0, float(hits.mean())),
        total=len(hits),
        threshold=MAX_NAMED,
        sentence=f"Because of the edit, the model calls {so_many(hits)} of {shown} {concept}.",
    )


@check("tagging", "Is the tag gone?", "share tagged")
def tagging(tagger: Tagger, subject: Subject) -> Answer:
    cosines = subject.pictures.cosines(subject.texts)
    before, after = (tagger.tags(side[:, subject.concept.label]) for side in cosines)
    return answer(
        subject.trusted(is_gone(before, after, MAX_NAMED)),
        shares((before, after)),
        total=len(after),
        threshold=MAX_NAMED,
        sentence=f"The tag {subject.concept} is on {so_many(after)}.",
    )


@_further_check(
    "tagging", "Have no other tags taken its place?", "share of wrong tags", key="wrong_tags"
)
def wrong_tags(tagger: Tagger, subject: Subject, kept: Kept, parent: ParentCategory) -> Answer:
    """Try every class name on every picture, and count the tags that should not be there."""
    pictures = subject.pictures + kept.pictures
    is_right = pictures.labels[:, None] == np.arange(len(kept.names))
    is_parent = np.array([name_key(name) == parent.name for name in kept.names])
    is_right[: len(subject.pictures)] |= is_parent
    if not (possible := int((~is_right).sum())):
        raise Unmeasured("none of the run's names would be a wrong tag")
    tags = map(tagger.tags, pictures.cosines(subject.texts))
    before, after = ((side & ~is_right).sum(-1) for side in tags)  # for each picture
    counts = int(before.sum()), int(after.sum())
    decision: Decision = "pass" if has_fallen(-before, -(~is_right).sum(-1)) else "no room"
    if counts[1] > MAX_WRONG_TAGS * counts[0]:
        decision = "fail" if has_fallen(-before, -after) else "borderline"
    return answer(
        decision,
        (counts[0] / possible, counts[1] / possible),
        total=possible,
        threshold=MAX_WRONG_TAGS * counts[0] / possible,
        sentence=f"{len(pictures)} pictures had {counts[0]} wrong tags, and now have {counts[1]}.",
        parts={WRONG_TAGS: counts},
    )


def _is_rare(hits: np.ndarray, alpha: float = SIGNIFICANCE_LEVEL) -> Decision:
    return within_limit(int(hits.sum()), len(hits), MAX_NAMED, alpha)
