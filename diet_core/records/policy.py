"""A takedown policy, as the run that was built from it keeps it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Takedown:
    """One concept of a policy."""

    name: str
    also: tuple[str, ...]  # further names
    fitted: tuple[str, ...]  # the queries that must fail, and that the edit is fitted on
    held_out: tuple[str, ...]  # the others, which have one of its names in them


@dataclass(frozen=True)
class Policy:
    """A policy's file, with what the lists that it points to held."""

    text: str
    takedowns: tuple[Takedown, ...]
    labels: tuple[str, ...]  # without those that are taken down
    must_work: tuple[str, ...]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@dataclass(frozen=True)
class Queries:
    """What a method is told of a service's queries. The mappings are keyed by concept."""

    further_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    descriptions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    must_work: Sequence[str] = ()

    def to_fail(self, concept: str) -> list[str]:
        return [*self.further_names.get(concept, ()), *self.descriptions.get(concept, ())]
