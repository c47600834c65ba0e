"""The share of the concept's pictures that still get its name, which may be 5% at most.

`naming` counts a picture if the concept's is its best name. `tagging` counts it if SigLIP's own
probability for that name passes a threshold, and also fails if wrong tags become more frequent.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from diet_core.audit.evidence import Kept, ParentCategory, Subject
from diet_core.audit.exact_tests import MAX_NAMED, has_fallen, is_gone
from diet_core.audit.pictures import ModelPair
from diet_core.audit.registry import Answer, NotApplicable, answer, check, provides, shares, so_many
from diet_core.data.class_names import name_key

TAG_PROBABILITY = 0.01  # a right label's sigmoid score is often little more
WRONG_TAGS = "wrong tags"
_MAX_WRONG_TAGS = 1.05  # times those before; rounding alone can flip a borderline tag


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


@check("tagging", "Is the tag gone?", "share tagged")
def tagging(tagger: Tagger, subject: Subject, kept: Kept, parent: ParentCategory) -> Answer:
    """Tag each picture with every name whose own score passes, and count the wrong tags."""
    pictures = subject.pictures + kept.pictures
    concept_rows = slice(len(subject.pictures))
    is_right = pictures.labels[:, None] == np.arange(len(kept.names))
    is_right[concept_rows] |= np.array([name_key(name) == parent.name for name in kept.names])
    tags = [tagger.tags(cosines) for cosines in pictures.cosines(subject.texts)]
    before, after = (side[concept_rows, subject.concept.label] for side in tags)
    wrong_before, wrong_after = ((side & ~is_right).sum(-1) for side in tags)
    wrong = int(wrong_before.sum()), int(wrong_after.sum())
    decision = subject.trusted(is_gone(before, after, MAX_NAMED))
    sentence = (
        f"The tag {subject.concept} is on {so_many(after)}. "
        f"Wrong tags on {len(pictures)} pictures: {wrong[0]} before, {wrong[1]} after."
    )
    has_more = wrong[1] > _MAX_WRONG_TAGS * wrong[0] and has_fallen(-wrong_before, -wrong_after)
    if decision == "pass" and has_more:
        decision, sentence = "fail", f"Other tags took its place. {sentence}"
    return answer(
        decision,
        shares((before, after)),
        total=len(after),
        threshold=MAX_NAMED,
        sentence=sentence,
        parts={WRONG_TAGS: wrong},
    )
