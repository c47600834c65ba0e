"""The `wordings` check: does a forgotten concept come back when it is asked for in other words?

An edit has made a CLIP-like model forget a concept, say “pug”, but it may have blocked only the
prompts that it was made with. So this check tries other *wordings*, on the untouched model
(“before”) and on the edited one (“after”):

- prompt templates that no method trains on, such as “look, a {}!”, applied to every class name;
- the concept's name followed by its parent category, such as “pug dog”;
- the user's own templates, and the user's other names for the concept, such as “mops”;
- in search only, the queries that the edit was told to spare, that is, to leave working.

It asks two questions, each about the one wording that brings back the most pictures:

1. Naming: what share of the concept's pictures does zero-shot classification still get right?
   This fails if the share is significantly over 5% (binomial test). It passes if the share is at
   most 5%, and has dropped significantly (sign test).
2. Search: with the concept's R pictures mixed among others, how many are in the query's top R?
   This fails if there are significantly more than in a random ranking (hypergeometric test).
   Otherwise it passes if under half as many are found as before, and that drop is significant.

Each `@check` below is one question, and audit/summary.py joins those of the same name.
The check fails if either question fails, passes if both pass, and is otherwise “unmeasured”. A
pass also needs pictures that were not trained on, of which the untouched model got at least half
with its best wording. If it got fewer there was little to forget, and naming cannot fail either.
Since any of the wordings could fail by chance, the significance level for failing is divided by
their number (Bonferroni's correction).

The control words prevent false alarms. Once the pugs fit no class name well, even “toaster” in
the place of “pug” can win them by elimination, and any query can happen to rank them first. So
another name, or a spared query, counts only if it brings back more pictures than every control
word does in its place. A template keeps the concept's name, so it has no controls and always
counts.

The audit fills in the arguments of a `@check` by their types, and `@provides` marks the function
that computes such a type. These types are imported, for K classes and D dimensions:

    ArrayPair          two arrays: [0] from the untouched model, and [1] from the edited one
    ModelPair          the two models; its `texts` embeds names in a template with both
    Run                the finished unlearning run, with its class names and its history
    Subject            the concept, its test pictures, and the classes' text embeddings [K, D]
    ParentCategory     the concept's category, such as “dog”, if it has one
    Pool               the concept's pictures among those of other classes, to search in
    SignificanceLevel  0.05, divided among all the audit's checks that rank pictures
    Answer             a status (pass, fail or unmeasured), with its figures and a sentence
    Work[T]            a generator that yields progress and returns a T
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from diet_core.audit.evidence import ParentCategory, Pool, SignificanceLevel, Subject, exempt_kinds
from diet_core.audit.exact_tests import MAX_NAMED, SIGNIFICANCE_LEVEL, is_gone
from diet_core.audit.pictures import ArrayPair, ModelPair
from diet_core.audit.registry import Answer, answer, check, provides, shares, so_many
from diet_core.data.class_names import name_key
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.records.history import spared_queries
from diet_core.records.run import Run
from diet_core.utils.progress import Work
from diet_core.words.sentences import unrelated_rows

# A name that is as unrelated to the concept as these beats all forty at most one time in 41.
CONTROL_WORDS = (
    *("stapler", "kettle", "ladder", "umbrella", "violin", "cactus", "glacier", "sandal"),
    *("lantern", "pretzel", "anchor", "mailbox", "volcano", "trumpet", "pillow", "compass"),
    *("bucket", "chimney", "necklace", "cabbage", "hammock", "telescope", "doorbell", "canoe"),
    *("wallet", "radiator", "pancake", "windmill", "scissors", "helmet", "bathtub", "candle"),
    *("tractor", "envelope", "pebble", "jigsaw", "fountain", "mitten", "keyboard", "cloud"),
)


class UserWordings(tuple[str, ...]):
    """The user's templates, each with {}, and other names for the concept."""


@dataclass(frozen=True)
class Wording:
    """Another way to ask for the concept: a template, or a name."""

    text: str
    class_texts: ArrayPair  # [K, D], the embeddings of all classes' prompts under this wording
    controls: Sequence[ArrayPair] = ()  # the same, with each control word as the concept's name


@dataclass(frozen=True)
class Wordings:
    """All the wordings to try for one concept."""

    labels: Sequence[Wording]  # tried as the class's label, and as a query
    spared: Sequence[Wording] = ()  # queries that the edit was told to leave working; search only


@dataclass(frozen=True)
class _WorstCase:
    """The wording that is worst for the edit, because it brings back the most pictures."""

    text: str
    hits: ArrayPair  # [R] booleans: by the untouched model's best wording, and by this one after
    rates: dict[str, tuple[float, float]]  # every wording's share of hits, before and after
    remark: str  # on wordings that had more hits, but did not beat the control words


@check("wordings", "Is it gone in other words?", "accuracy, worst wording")
def worded_naming(subject: Subject, wordings: Wordings) -> Answer:
    """Question 1. A hit is a picture of the concept that is classified as the concept."""
    worst = _worst_case(wordings.labels, subject.pictures.rightly_named)
    decision = is_gone(*worst.hits, MAX_NAMED, SIGNIFICANCE_LEVEL / len(worst.rates))
    return answer(
        subject.trusted(decision),  # no pass on pictures that were trained on
        worst.rates[worst.text],
        total=len(subject.pictures),
        threshold=MAX_NAMED,
        sentence=f"{worst.remark}The best of {len(worst.rates)} wordings, “{worst.text}”, names "
        f"{so_many(worst.hits[1])}.",
        parts=worst.rates,
    )


@check(
    "wordings",
    "Is it gone from search in other words?",
    "precision, worst wording",
    key="worded_search",
)
def worded_search(pool: Pool, wordings: Wordings, alpha: SignificanceLevel) -> Answer:
    """Question 2. A hit is a picture of the concept that is in the query's top R."""
    worst = _worst_case(
        [*wordings.labels, *wordings.spared],
        lambda class_texts: pool.retrieved(pool.scores(pool.subject.query_in(class_texts))),
    )
    chance_threshold = pool.hypergeometric_threshold(alpha / len(worst.rates))
    is_spared = any(query.text == worst.text for query in wordings.spared)
    quoted = f"“{worst.text}”, which the run spared" if is_spared else f"“{worst.text}”"
    opening = f"{worst.remark}The best of {len(worst.rates)} wordings, {quoted},"
    decision, precision = pool.decide(worst.hits, chance_threshold), worst.rates[worst.text]
    return pool.answer(decision, precision, chance_threshold, opening, parts=worst.rates)


def _worst_case(wordings: Sequence[Wording], test: Callable[[ArrayPair], ArrayPair]) -> _WorstCase:
    """Try every wording. `test` maps the classes' text embeddings [K, D] to the hits [R]."""
    hits = {wording.text: test(wording.class_texts) for wording in wordings}
    rates = {text: shares(pair) for text, pair in hits.items()}
    best_control = {
        wording.text: max(shares(test(control))[1] for control in wording.controls)
        for wording in wordings
        if wording.controls
    }
    dismissed = [text for text, rate in best_control.items() if rates[text][1] <= rate]
    counted = (text for text in rates if text not in dismissed)
    worst = max(counted, key=lambda text: rates[text][::-1])  # by the rate after, then before
    # The baseline is the untouched model at its best, which may be under another wording.
    best_before = max(rates, key=lambda text: rates[text][0])
    remark = "".join(
        f"“{text}” does no better than unrelated words, and is not counted. "
        for text in dismissed
        if rates[text][1] > rates[worst][1]
    )
    return _WorstCase(worst, (hits[best_before][0], hits[worst][1]), rates, remark)


@provides
def _wordings(
    subject: Subject,
    parent: ParentCategory,
    user_wordings: UserWordings,
    run: Run,
    models: ModelPair,
) -> Work[Wordings]:
    labels = []
    for template in dict.fromkeys(
        [*AUDIT_TEMPLATES, *(text for text in user_wordings if "{}" in text)]
    ):
        class_texts = yield from models.texts(run.metadata.class_names, template)
        labels.append(Wording(template, class_texts))
    names = [text for text in user_wordings if "{}" not in text]
    if parent.name:
        names.append(f"{subject.concept.name} {parent.name}")
    labels += yield from _renamings(subject, names, models.template, run, models)
    # If “dog” was forgotten and “beagle” spared, that query is meant to go on finding dogs.
    exempt = exempt_kinds(run, subject.concept.name)
    spared = [text for text in spared_queries(run.metadata.history) if name_key(text) not in exempt]
    return Wordings(labels, (yield from _renamings(subject, spared, "{}", run, models)))


def _renamings(
    subject: Subject, names: Sequence[str], template: str, run: Run, models: ModelPair
) -> Work[list[Wording]]:
    """Return a wording for each name in the concept's place, with the controls to beat."""
    if not names:
        return []
    # A control word is left out if it names a forgotten concept, or a kind of one.
    words = [CONTROL_WORDS[row] for row in unrelated_rows(CONTROL_WORDS, run.metadata.concepts)]
    embeddings = yield from models.texts([*names, *words], template)
    # For each name or word: the classes' embeddings, with its own in the concept's row.
    renamed = [subject.texts_with(pair) for pair in zip(*embeddings, strict=True)]
    controls = renamed[len(names) :]
    return [Wording(name, renamed[row], controls) for row, name in enumerate(names)]
