"""How checks are registered, what they answer, and how they get their evidence.

A check is a function marked `@check` that returns an `Answer`. The classes of its parameters say
which evidence it needs. A function marked `@provides` computes the class that it returns, when a
check first asks for it. The tables, the JSON, the flags and the page all follow from the registry.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from diet_core.audit.exact_tests import Decision, interval
from diet_core.records.run import Run
from diet_core.records.verdict_limits import MIN_SAMPLE_SIZE
from diet_core.utils.phrasing import pluralize, precise_percent
from diet_core.utils.progress import Work

Status = Literal["pass", "fail", "unmeasured"]
Bound = Literal["at most", "at least"]
BeforeAfter = tuple[float, float]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
EvidenceT = TypeVar("EvidenceT")

CHANCE = "chance"  # a label among the parts of a finding
QUESTIONS: dict[str, "Question"] = {}  # by key
APPENDIX_WRITERS: list["AppendixWriter"] = []
_PROVIDERS: dict[type, Callable[..., Any]] = {}
# What a sentence ends with, where a check has figures but no verdict.
REASONS: dict[Decision, str] = {
    "borderline": "That is past the limit, but by so little that chance could explain it. More "
    "pictures would settle it.",
    "too few": f"That is too few for a verdict, which takes at least {MIN_SAMPLE_SIZE} pictures "
    "that were not trained on and that the untouched model gets right.",
    "no room": "On so small a sample no result could have failed, so this shows nothing.",
    "trained on": "All its pictures were trained on, so this says nothing about new ones. Add "
    "pictures, or take fewer shots.",
    "unknown": "The untouched model hardly knew it either, so there was little to forget.",
}


class Unmeasured(Exception):
    """Raised with the reason, where there is nothing to measure on."""


class NotApplicable(Unmeasured):
    """Raised where no pictures would help, since the model or the concept has no such thing."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One measurement with its verdict, and the data for its plot."""

    status: Status
    sentence: str
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None  # of `after`, at 95%
    threshold: float | None = None  # on `after`
    applies: bool = True
    parts: dict[str, BeforeAfter] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # the gallery's rows, best first
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


@dataclass(frozen=True, kw_only=True)
class Finding(Answer):
    """An answer, together with the question and the concept that it is about."""

    check: str
    key: str
    concept: str | None  # None for the whole edit
    question: str
    measure: str
    bound: Bound


def answer(
    decision: Decision,
    figures: BeforeAfter,
    *,
    total: int,
    threshold: float,
    sentence: str,
    reasons: Mapping[Decision, str] | None = None,
    **details: Any,
) -> Answer:
    """Return the answer for two shares of `total` items. `sentence` gives facts, not a verdict.

    If the decision is no verdict, its reason is added. `reasons` replaces the usual words for that.
    """
    reason = {**REASONS, **(reasons or {})}.get(decision)
    statuses: dict[Decision, Status] = {"pass": "pass", "fail": "fail"}
    return Answer(
        status=statuses.get(decision, "unmeasured"),
        sentence=f"{sentence} {reason}" if reason else sentence,
        before=figures[0],
        after=figures[1],
        interval=interval(figures[1], total),
        threshold=threshold,
        **details,
    )


def shares(hits: tuple[np.ndarray, np.ndarray]) -> BeforeAfter:
    """Return the means of a result for each picture, before and after the edit."""
    return float(hits[0].mean()), float(hits[1].mean())


def so_many(hits: np.ndarray, noun: str = "picture") -> str:
    """Return how many of the booleans are true, as in “3 of 16 pictures”."""
    return f"{int(hits.sum()):,} of {pluralize(len(hits), noun)}"


@dataclass(frozen=True)
class Concept:
    """The concept that a check is asked about."""

    label: int  # among the run's class names
    name: str

    def __str__(self) -> str:
        return f"“{self.name}”"


class SuppliedEvidence:
    """Evidence that the audit cannot compute, and that an application hands to it.

    A check that needs such evidence is offered only when it has been supplied.
    """

    description: ClassVar[str]  # completes "The check needs …"


def provides(function: FunctionT) -> FunctionT:
    """Register a function that computes a kind of evidence, directly or as `Work`."""
    kind = get_type_hints(function)["return"]
    _PROVIDERS[get_args(kind)[-1] if get_origin(kind) is Generator else kind] = function
    return function


@cache
def needs_of(function: Callable[..., Any]) -> tuple[type, ...]:
    """Return the classes of a function's parameters, which are the evidence that it needs."""
    return tuple(kind for name, kind in get_type_hints(function).items() if name != "return")


def is_per_concept(kinds: Iterable[type]) -> bool:
    """Return whether any of this evidence differs from one concept to the next."""
    return any(
        kind is Concept or (kind in _PROVIDERS and is_per_concept(needs_of(_PROVIDERS[kind])))
        for kind in kinds
    )


class Evidence:
    """The evidence of one audit. Each kind is computed on first use, and then cached."""

    def __init__(self, *inputs: object) -> None:
        self._inputs = {type(value): value for value in inputs}
        self._cache: dict[tuple[type, Concept | None], Any] = {}

    def call(self, function: Callable[..., Any], concept: Concept | None) -> Work[Any]:
        """Call a function with the evidence that it declares, which is gathered in that order."""
        arguments = []
        for kind in needs_of(function):
            arguments.append((yield from self._get(kind, concept)))
        result = function(*arguments)
        return (yield from result) if isinstance(result, Generator) else result

    def supplied(self, kind: type[EvidenceT]) -> EvidenceT | None:
        """Return the evidence of this kind that the audit was started with, if there is any."""
        return cast(EvidenceT | None, self._inputs.get(kind))

    def gathered(self, kind: type[EvidenceT]) -> list[EvidenceT]:
        """Return the evidence of this kind that some check has asked for."""
        return [value for (cached_kind, _), value in self._cache.items() if cached_kind is kind]

    def _get(self, kind: type, concept: Concept | None) -> Work[Any]:
        if kind is Concept:
            return concept
        if kind in self._inputs:
            return self._inputs[kind]
        key = kind, concept if is_per_concept([kind]) else None
        if key not in self._cache:
            self._cache[key] = yield from self.call(_PROVIDERS[kind], concept)
        return self._cache[key]


@dataclass
class Question:
    """The decorator `@check`, which registers a function from evidence to an Answer.

    Most checks are one question. A few ask theirs in several ways, with a function and a `key` for
    each, and the worst of their answers decides.
    """

    check: str  # the name that a user selects the check by
    text: str  # worded so that a pass means yes
    measure: str  # the name of the figure
    _: KW_ONLY
    title: str = ""  # what a sentence calls the check; by default, its name
    key: str = ""  # by default, the check's name
    bound: Bound = "at most"  # on which side of the threshold the figure passes
    shows_forgetting: bool = True  # its verdict counts as a measurement of forgetting on pictures
    is_optional: bool = False  # it can fail the check, but the check can pass without it
    is_about_harm: bool = False  # it asks whether the rest is unharmed, not if the concept is gone
    is_on_request: bool = False  # it is slow, so an audit runs it only if it is named
    function: Callable[..., Any] = field(init=False)

    def __post_init__(self) -> None:
        self.title = self.title or self.check.replace("_", " ")
        self.key = self.key or self.check
        self.shows_forgetting = self.shows_forgetting and not self.is_about_harm

    def __call__(self, function: FunctionT) -> FunctionT:
        self.function = function
        QUESTIONS[self.key] = self
        return function

    @property
    def is_per_concept(self) -> bool:
        return is_per_concept(needs_of(self.function))

    def ask(self, evidence: Evidence, concept: Concept | None) -> Work[Finding]:
        """Return the finding on a concept, or on the whole edit."""
        try:
            result = yield from evidence.call(self.function, concept)
        except Unmeasured as reason:
            applies = not isinstance(reason, NotApplicable)
            sentence = f"{'Not measured' if applies else 'Does not apply'}: {reason}."
            result = Answer(status="unmeasured", sentence=sentence, applies=applies)
        if result.status == "pass":
            result = replace(result, sentence=result.sentence + self._limit_of_a_pass(result))
        return Finding(
            check=self.check,
            key=self.key,
            concept=concept.name if concept else None,
            question=self.text,
            measure=self.measure,
            bound=self.bound,
            **vars(result),
        )

    def _limit_of_a_pass(self, result: Answer) -> str:
        """Return a sentence on what the sample cannot rule out, from its confidence interval."""
        if result.interval is None or result.interval[0] == result.interval[1]:
            return ""
        low, high = map(precise_percent, result.interval)
        if self.bound == "at least":
            return f" On a larger sample, that share could be as low as {low}."
        if self.shows_forgetting:
            return f" With a sample of this size, up to {high} could still be left."
        return f" On a larger sample, that share could be as high as {high}."


check = Question


def deciding_finding(findings: Iterable[Finding]) -> Finding:
    """Return the finding that gives a check its status, among those of the check's questions.

    That is the worst failure, or else what has no verdict, or else the narrowest pass. An optional
    question decides only by failing, unless the check has no other questions.
    """

    def worst_first(finding: Finding) -> tuple[bool, bool, int, float]:
        is_aside = QUESTIONS[finding.key].is_optional and finding.status != "fail"
        rank = ("fail", "unmeasured", "pass").index(finding.status)
        margin = (finding.threshold or 0) - (finding.after or 0)
        is_empty = is_aside and finding.after is None
        return is_aside, is_empty, rank, margin if finding.bound == "at most" else -margin

    return min(findings, key=worst_first)


@dataclass(frozen=True)
class Appendix:
    """What an application adds to the outputs of an audit."""

    record: Mapping[str, Any]  # further keys of the JSON
    lines: Mapping[str, str]  # further lines under "What was audited", by their label
    cards: Sequence[dict[str, Any]] = ()  # further tables of the HTML report
    advice: str = ""  # replaces the usual last sentence of the conclusion


AppendixWriter = Callable[[Run, Evidence, Sequence[str]], Appendix]


def appendix(function: AppendixWriter) -> AppendixWriter:
    """Register a function that is given each audit's run, evidence and audited concepts."""
    APPENDIX_WRITERS.append(function)
    return function
