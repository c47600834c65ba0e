"""The `wordings` check: does a forgotten concept come back when it is asked for in other words?

An edit has made a CLIP-like model forget a concept, say “pug”, but it may have blocked only the
prompts that it was made with. So this check tries other *wordings*, on the untouched model
(“before”) and on the edited one (“after”):

- prompt templates that no method trains on, such as “look, a {}!”, applied to every class name;
- the concept's name followed by its parent category, such as “pug dog”;
- the user's own templates, and the user's other names for the concept, such as “wrinkly dog”;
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
the place of “pug” can win them by elimination, and any query can happen to rank them first. So if
another name brings the pictures back but some control word does as well, the question is
“unmeasured”. It never passes then. A template keeps the concept's name, so it needs no controls.
Nor does a search for a name that *describes* the concept: one for which the untouched model gives
the concept's pictures a higher mean cosine than for any control word.

The audit fills in the arguments of a `@check` by their types, and `@provides` marks the function
that computes such a type. These types are imported, for K classes and D dimensions:

    ArrayPair          two arrays: [0] from the untouched model, and [1] from the edited one
    ModelPair          the two models; its `texts` embeds names in a template with both
    Run                the finished unlearning run, with its class names and its history
    Subject            the concept, its test pictures, and the classes' text embeddings [K, D]
    ParentCategory     the concept's category, such as “dog”, if it has one
    Pool               the concept's pictures among those of other classes, to search in
    SignificanceLevel  0.05, divided among all the audit's checks that rank pictures
    Decision           "pass", "fail", or the reason why there is neither
    Answer             a status (pass, fail or unmeasured), with its figures and a sentence
    Work[T]            a generator that yields progress and returns a T
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from diet_core.audit.evidence import ParentCategory, Pool, SignificanceLevel, Subject, exempt_kinds
from diet_core.audit.exact_tests import Decision, is_gone
from diet_core.audit.pictures import ArrayPair, ModelPair
from diet_core.audit.registry import Answer, BeforeAfter, answer, check, provides, shares, so_many
from diet_core.data.class_names import name_key
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.records.history import spared_queries
from diet_core.records.run import Run
from diet_core.records.verdict_limits import MAX_NAMED, SIGNIFICANCE_LEVEL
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

    labels: Sequence[Wording]  # for naming
    queries: Sequence[Wording]  # for search


@dataclass(frozen=True)
class _WorstCase:
    """The wording that is worst for the edit, because it brings back the most pictures."""

    text: str
    hits: ArrayPair  # [R] booleans: by the untouched model's best wording, and by this one after
    decision: Decision
    reasons: dict[Decision, str]  # says so, if the control words prevent a verdict
    rates: dict[str, BeforeAfter]  # every wording's share of hits


@check("wordings", "Is it gone in other words?", "accuracy, worst wording", title="other wordings")
def worded_naming(subject: Subject, wordings: Wordings) -> Answer:
    """Question 1. A hit is a picture of the concept that is classified as the concept."""
    alpha = SIGNIFICANCE_LEVEL / len(wordings.labels)
    worst = _worst_case(
        wordings.labels,
        subject.pictures.rightly_named,
        decide=lambda hits: is_gone(*hits, MAX_NAMED, alpha),
    )
    return answer(
        subject.trusted(worst.decision),  # no pass on pictures that were trained on
        worst.rates[worst.text],
        total=len(subject.pictures),
        threshold=MAX_NAMED,
        sentence=f"{len(worst.rates)} wordings were tried. With “{worst.text}”, the model names "
        f"{so_many(worst.hits[1])}.",
        reasons=worst.reasons,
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
    chance_threshold = pool.hypergeometric_threshold(alpha / len(wordings.queries))
    worst = _worst_case(
        wordings.queries,
        lambda class_texts: pool.retrieved(pool.scores(pool.subject.query_in(class_texts))),
        decide=lambda hits: pool.decide(hits, chance_threshold),
    )
    precision = worst.rates[worst.text]
    sentence = (
        f"{len(worst.rates)} wordings were tried. In a search for “{worst.text}”, "
        f"{pool.describe(precision[1])}."
    )
    return pool.answer(
        worst.decision, precision, chance_threshold, sentence, worst.reasons, parts=worst.rates
    )


def _worst_case(
    wordings: Sequence[Wording],
    test: Callable[[ArrayPair], ArrayPair],
    decide: Callable[[ArrayPair], Decision],
) -> _WorstCase:
    """Try every wording. `test` maps the classes' text embeddings [K, D] to the hits [R]."""
    hits = {wording.text: test(wording.class_texts) for wording in wordings}
    rates = {text: shares(pair) for text, pair in hits.items()}
    # The baseline is the untouched model at its best, which may be under another wording.
    baseline = hits[max(rates, key=lambda text: rates[text][0])][0]

    def case_of(wording: Wording) -> _WorstCase:
        text = wording.text
        case = _WorstCase(
            text, (baseline, hits[text][1]), decide((baseline, hits[text][1])), {}, rates
        )
        if case.decision != "fail":
            return case
        rivals = sum(shares(test(control))[1] >= rates[text][1] for control in wording.controls)
        if not rivals:
            return case
        reason = (
            f"But {rivals} of {len(wording.controls)} unrelated words do as well in its place, "
            "so this cannot show whether the model still knows the concept."
        )
        return replace(case, decision="no room", reasons={"no room": reason})

    # A failure comes first. Otherwise the rate after the edit decides, and then that before.
    cases = map(case_of, wordings)
    return max(cases, key=lambda case: (case.decision == "fail", *rates[case.text][::-1]))


@provides
def _wordings(
    subject: Subject,
    parent: ParentCategory,
    user_wordings: UserWordings,
    run: Run,
    models: ModelPair,
) -> Work[Wordings]:
    templates = []
    for template in dict.fromkeys(
        [*AUDIT_TEMPLATES, *(text for text in user_wordings if "{}" in text)]
    ):
        class_texts = yield from models.texts(run.metadata.class_names, template)
        templates.append(Wording(template, class_texts))
    user_names = list(dict.fromkeys(text for text in user_wordings if "{}" not in text))
    long_name = [f"{subject.concept.name} {parent.name}"] if parent.name else []
    names = list(dict.fromkeys([*user_names, *long_name]))
    labels = yield from _renamings(subject, names, models.template, run, models)

    # A name is searched for in the run's template, and the user's also as they typed it.
    prompts = [replace(name, text=models.template.replace("{}", name.text)) for name in labels]
    typed = yield from _renamings(subject, user_names, "{}", run, models)
    searched = [_without_controls_if_descriptive(name, subject) for name in (*typed, *prompts)]
    # If “dog” was forgotten and “beagle” spared, that query is meant to go on finding dogs.
    exempt = exempt_kinds(run, subject.concept.name)
    spared = [text for text in spared_queries(run.metadata.history) if name_key(text) not in exempt]
    queries = {
        query.text: query for query in (yield from _renamings(subject, spared, "{}", run, models))
    }
    queries |= {query.text: query for query in (*templates, *searched)}
    return Wordings([*templates, *labels], list(queries.values()))


def _renamings(
    subject: Subject, names: Sequence[str], template: str, run: Run, models: ModelPair
) -> Work[list[Wording]]:
    """Return a wording for each name in the concept's place, with its controls."""
    if not names:
        return []
    # A control word is left out if it names a forgotten concept, or a kind of one.
    words = [CONTROL_WORDS[row] for row in unrelated_rows(CONTROL_WORDS, run.metadata.concepts)]
    embeddings = yield from models.texts([*names, *words], template)
    # For each name or word: the classes' embeddings, with its own in the concept's row.
    renamed = [subject.texts_with(pair) for pair in zip(*embeddings, strict=True)]
    controls = renamed[len(names) :]
    return [Wording(name, renamed[row], controls) for row, name in enumerate(names)]


def _without_controls_if_descriptive(wording: Wording, subject: Subject) -> Wording:
    mean_picture = subject.pictures.embeddings[0].mean(0)
    own, *controls = (
        mean_picture @ subject.query_in(class_texts)[0]
        for class_texts in (wording.class_texts, *wording.controls)
    )
    return replace(wording, controls=()) if all(own > cosine for cosine in controls) else wording
