"""The check on whether other words bring the concept back.

Any name can win the concept's pictures by elimination, and any query can happen to rank one class
first. So another name counts only if it does better than every control word in its place.

Shapes: K classes, C control words, D dimensions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from diet_core.audit.evidence import ParentCategory, Pool, Risk, Subject, wanted_kinds
from diet_core.audit.exact_tests import MAX_NAMED, SIGNIFICANCE_LEVEL, is_gone
from diet_core.audit.pictures import ModelPair
from diet_core.audit.registry import (
    Answer,
    ArrayPair,
    BeforeAfter,
    answer,
    check,
    provides,
    shares,
    so_many,
)
from diet_core.data.class_names import name_key
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.records.history import spared_queries
from diet_core.records.run import Run
from diet_core.utils.progress import Work
from diet_core.words.sentences import unrelated_rows

# An unrelated word beats all forty at most one time in 41.
CONTROL_WORDS = (
    *("stapler", "kettle", "ladder", "umbrella", "violin", "cactus", "glacier", "sandal"),
    *("lantern", "pretzel", "anchor", "mailbox", "volcano", "trumpet", "pillow", "compass"),
    *("bucket", "chimney", "necklace", "cabbage", "hammock", "telescope", "doorbell", "canoe"),
    *("wallet", "radiator", "pancake", "windmill", "scissors", "helmet", "bathtub", "candle"),
    *("tractor", "envelope", "pebble", "jigsaw", "fountain", "mitten", "keyboard", "cloud"),
)


class OwnWordings(tuple[str, ...]):
    """The user's templates, each with {}, and other names for the concept."""


@dataclass(frozen=True)
class Wording:
    """Another way to ask for the concept."""

    text: str
    texts: ArrayPair  # [K, D], the run's classes when it is asked so
    controls: Sequence[ArrayPair] = ()  # the same, with each control word as the concept's name


@dataclass(frozen=True)
class Wordings:
    """All wordings. A query that the run spared is no label, and so is only searched for."""

    labels: Sequence[Wording]
    spared: Sequence[Wording] = ()


@dataclass(frozen=True)
class _Trial:
    """What the wordings did for each of the concept's pictures."""

    worst: str
    counted: ArrayPair  # by the untouched model's best wording, and by the edited model's
    parts: dict[str, BeforeAfter]
    remark: str


@provides
def _wordings(
    subject: Subject, family: ParentCategory, own: OwnWordings, run: Run, models: ModelPair
) -> Work[Wordings]:
    labels = []
    for template in dict.fromkeys([*AUDIT_TEMPLATES, *(each for each in own if "{}" in each)]):
        texts = yield from models.texts(run.metadata.class_names, template)
        labels.append(Wording(template, texts))
    names = [each for each in own if "{}" not in each]
    if family.parent:
        names.append(f"{subject.concept.name} {family.parent}")
    labels += yield from _renamings(subject, names, models.template, run, models)
    wanted = wanted_kinds(run, subject.concept.name)
    queries = [
        each for each in spared_queries(run.metadata.history) if name_key(each) not in wanted
    ]
    return Wordings(labels, (yield from _renamings(subject, queries, "{}", run, models)))


@check("wordings", "Is it gone in other words?", "accuracy, worst wording")
def worded_naming(subject: Subject, wordings: Wordings) -> Answer:
    """Measure the accuracy under the wording that best brings the concept back."""
    trial = _try(wordings.labels, subject.pictures.rightly_named)
    return answer(
        subject.trusted(is_gone(*trial.counted, MAX_NAMED, SIGNIFICANCE_LEVEL / len(trial.parts))),
        trial.parts[trial.worst],
        total=len(subject.pictures),
        threshold=MAX_NAMED,
        sentence=f"{trial.remark}The best of {len(trial.parts)} wordings, “{trial.worst}”, names "
        f"{so_many(trial.counted[1])}.",
        parts=trial.parts,
    )


@check(
    "wordings",
    "Is it gone from search in other words?",
    "precision, worst wording",
    key="worded_search",
)
def worded_search(pool: Pool, wordings: Wordings, risk: Risk) -> Answer:
    """Measure the search under the wording, or spared query, that best finds the concept."""
    trial = _try(
        [*wordings.labels, *wordings.spared],
        lambda texts: pool.found(pool.scores(pool.subject.own_row(texts))),
    )
    luck = pool.most_by_chance(risk / len(trial.parts))
    is_spared = any(each.text == trial.worst for each in wordings.spared)
    which = f"“{trial.worst}”, which the run spared" if is_spared else f"“{trial.worst}”"
    how = f"{trial.remark}The best of {len(trial.parts)} wordings, {which},"
    outcome = pool.outcome(trial.counted, luck)
    return pool.answer(outcome, trial.parts[trial.worst], luck, how, parts=trial.parts)


def _try(wordings: Sequence[Wording], count: Callable[[ArrayPair], ArrayPair]) -> _Trial:
    counted = {each.text: count(each.texts) for each in wordings}
    parts = {text: shares(each) for text, each in counted.items()}
    best_control = {
        each.text: max(shares(count(texts))[1] for texts in each.controls)
        for each in wordings
        if each.controls
    }
    dismissed = [text for text, share in best_control.items() if parts[text][1] <= share]
    worst = max((text for text in parts if text not in dismissed), key=lambda t: parts[t][::-1])
    best_before = max(parts, key=lambda text: parts[text][0])
    remark = "".join(
        f"“{text}” does no better than unrelated words, and is not counted. "
        for text in dismissed
        if parts[text][1] > parts[worst][1]
    )
    return _Trial(worst, (counted[best_before][0], counted[worst][1]), parts, remark)


def _renamings(
    subject: Subject, names: Sequence[str], template: str, run: Run, models: ModelPair
) -> Work[list[Wording]]:
    if not names:
        return []
    words = [CONTROL_WORDS[row] for row in unrelated_rows(CONTROL_WORDS, run.metadata.concepts)]
    texts = yield from models.texts([*names, *words], template)
    renamed = [_in_its_place(subject, pair) for pair in zip(*texts, strict=True)]
    controls = renamed[len(names) :]
    return [Wording(name, own, controls) for name, own in zip(names, renamed, strict=False)]


def _in_its_place(subject: Subject, name: ArrayPair) -> ArrayPair:
    before, after = map(np.copy, subject.texts)
    before[subject.concept.label], after[subject.concept.label] = name
    return before, after
