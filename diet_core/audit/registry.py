"""What a check asks, and what it answers.

Evidence, which is computed when it is first asked for.

Each kind of evidence is a class. A function declares what it needs by the classes of its
parameters, and one marked `@provides` makes the class that it returns.

The questions that an audit can ask. Tables, JSON, flags and the page follow from them.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from diet_core.audit.exact_tests import Decision, interval
from diet_core.records.run import Run
from diet_core.utils.phrasing import pluralize
from diet_core.utils.progress import Work

Status = Literal["pass", "fail", "unmeasured"]
Bound = Literal["at most", "at least"]
BeforeAfter = tuple[float, float]
ArrayPair = tuple[np.ndarray, np.ndarray]  # by the untouched model, and by the edited one

CHANCE = "chance"  # a label among the parts of a finding

_UNKNOWN = "The untouched model hardly knew it either, so there was little to forget."


FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
EvidenceT = TypeVar("EvidenceT")

_PROVIDERS: dict[type, Callable[..., Any]] = {}


class Unmeasured(Exception):
    """Raised with the reason, where there is nothing to measure on."""


class NotApplicable(Unmeasured):
    """Raised where no pictures would help, since the model or the concept has no such thing."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One measurement, with its verdict and what its figure needs."""

    status: Status
    sentence: str
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None  # of `after`, at 95%
    threshold: float | None = None  # on `after`
    applies: bool = True
    parts: dict[str, BeforeAfter] = field(default_factory=dict)  # finer figures, by label
    rankings: tuple[list[int], list[int]] | None = None  # rows, best first, before and after
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step


@dataclass(frozen=True, kw_only=True)
class Finding(Answer):
    """An answer with its question."""

    check: str
    key: str
    concept: str | None  # None for the whole edit
    question: str  # to which a pass says yes
    measure: str
    bound: Bound


def answer(
    outcome: Decision,
    figures: BeforeAfter,
    *,
    total: int,
    threshold: float,
    sentence: str,
    unknown: str = _UNKNOWN,
    **details: Any,
) -> Answer:
    """Return the answer for shares of `total`. `sentence` states what was seen, and no verdict."""
    endings = {"too few": " That is too few to tell from luck.", "unknown": f" {unknown}"}
    statuses: dict[Decision, Status] = {"pass": "pass", "fail": "fail"}
    return Answer(
        status=statuses.get(outcome, "unmeasured"),
        sentence=sentence + endings.get(outcome, ""),
        before=figures[0],
        after=figures[1],
        interval=interval(figures[1], total),
        threshold=threshold,
        **details,
    )


def shares(counted: ArrayPair) -> BeforeAfter:
    """Return the share of the pictures that count, on each side."""
    return float(counted[0].mean()), float(counted[1].mean())


def so_many(counted: np.ndarray, noun: str = "picture") -> str:
    """Return “3 of 16 pictures”."""
    return f"{int(counted.sum()):,} of {pluralize(len(counted), noun)}"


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
    """Register a function that returns a kind of evidence, or Work that does."""
    kind = get_type_hints(function)["return"]
    _PROVIDERS[get_args(kind)[-1] if get_origin(kind) is Generator else kind] = function
    return function


@cache
def needs_of(function: Callable[..., Any]) -> tuple[type, ...]:
    """Return the evidence that a function declares."""
    return tuple(kind for name, kind in get_type_hints(function).items() if name != "return")


def is_per_concept(kinds: Iterable[type]) -> bool:
    """Return whether any of this evidence differs from one concept to the next."""
    return any(
        kind is Concept or (kind in _PROVIDERS and is_per_concept(needs_of(_PROVIDERS[kind])))
        for kind in kinds
    )


class Evidence:
    """All that one audit has found out so far."""

    def __init__(self, *given: object) -> None:
        self._given = {type(each): each for each in given}
        self._made: dict[tuple[type, Concept | None], Any] = {}

    def call(self, function: Callable[..., Any], concept: Concept | None) -> Work[Any]:
        """Call a function with the evidence that it declares, which is gathered in that order."""
        arguments = []
        for kind in needs_of(function):
            arguments.append((yield from self._get(kind, concept)))
        result = function(*arguments)
        return (yield from result) if isinstance(result, Generator) else result

    def given(self, kind: type[EvidenceT]) -> EvidenceT | None:
        """Return the evidence of this kind that the audit was started with, if there is any."""
        return cast(EvidenceT | None, self._given.get(kind))

    def gathered(self, kind: type[EvidenceT]) -> list[EvidenceT]:
        """Return the evidence of this kind that some check has asked for."""
        return [each for (own, _), each in self._made.items() if own is kind]

    def _get(self, kind: type, concept: Concept | None) -> Work[Any]:
        if kind is Concept:
            return concept
        if kind in self._given:
            return self._given[kind]
        key = kind, concept if is_per_concept([kind]) else None
        if key not in self._made:
            self._made[key] = yield from self.call(_PROVIDERS[kind], concept)
        return self._made[key]


@dataclass(frozen=True)
class Question:
    """A registered function. Most checks are one question, and a few ask theirs in several ways."""

    check: str
    key: str
    text: str
    measure: str
    bound: Bound
    shows_forgetting: bool
    is_optional: bool  # its check can have a verdict where this has nothing to measure on
    function: Callable[..., Any]

    @property
    def is_per_concept(self) -> bool:
        return is_per_concept(needs_of(self.function))

    def ask(self, evidence: Evidence, concept: Concept | None) -> Work[Finding]:
        """Return the finding on a concept, or on the whole edit."""
        try:
            found = yield from evidence.call(self.function, concept)
        except Unmeasured as reason:
            applies = not isinstance(reason, NotApplicable)
            sentence = f"{'Not measured' if applies else 'Does not apply'}: {reason}."
            found = Answer(status="unmeasured", sentence=sentence, applies=applies)
        return Finding(
            check=self.check,
            key=self.key,
            concept=concept.name if concept else None,
            question=self.text,
            measure=self.measure,
            bound=self.bound,
            **vars(found),
        )


QUESTIONS: dict[str, Question] = {}  # by key


def check(
    name: str,
    question: str,
    measure: str,
    *,
    key: str | None = None,
    bound: Bound = "at most",
    shows_forgetting: bool = True,
    is_optional: bool = False,
) -> Callable[[FunctionT], FunctionT]:
    """Register a function from evidence to an Answer. `key` parts the questions of one check."""

    def register(function: FunctionT) -> FunctionT:
        QUESTIONS[key or name] = Question(
            name, key or name, question, measure, bound, shows_forgetting, is_optional, function
        )
        return function

    return register


@dataclass(frozen=True)
class Appendix:
    """What an application adds to the outputs of an audit."""

    record: Mapping[str, Any]  # further keys of the JSON
    lines: Mapping[str, str]  # further lines under "What was audited", by their label
    cards: Sequence[dict[str, Any]] = ()  # further tables of the HTML report
    advice: str = ""  # replaces the usual last sentence of the conclusion


AppendixWriter = Callable[[Run, Evidence, Sequence[str]], Appendix]

APPENDIX_WRITERS: list[AppendixWriter] = []


def appendix(function: AppendixWriter) -> AppendixWriter:
    """Register a function that is given each audit's run, evidence and audited concepts."""
    APPENDIX_WRITERS.append(function)
    return function
