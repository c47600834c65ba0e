"""Evidence, which is computed when it is first asked for.

Each kind of evidence is a class. A function declares what it needs by the classes of its
parameters, and one marked `@provides` makes the class that it returns.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from diet_core.progress import Work

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
EvidenceT = TypeVar("EvidenceT")

_PROVIDERS: dict[type, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Concept:
    """The concept that a check is asked about."""

    label: int  # among the run's class names
    name: str

    def __str__(self) -> str:
        return f"“{self.name}”"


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
