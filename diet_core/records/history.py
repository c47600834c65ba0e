"""An edit's history: the runs that made it, one after another.

A run can start from the model that an earlier run left (`task.after(run)`, or `--after`). Its edit
then holds the changes of both, and its history has a step for each.

Shapes: N pictures, D dimensions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from diet_core.records.edit import Edit
from diet_core.records.method_registry import METHODS
from diet_core.records.settings import Settings


@dataclass(frozen=True)
class Queries:
    """Texts that a task lists beside its concepts. The mappings are keyed by concept."""

    further_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # such as synonyms
    descriptions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # without its name
    must_work: tuple[str, ...] = ()  # queries that the edit has to leave alone

    def must_fail(self, concept: str) -> list[str]:
        """Return the queries that must no longer find the concept, apart from its own name."""
        return [*self.further_names.get(concept, ()), *self.descriptions.get(concept, ())]


@dataclass(frozen=True)
class Step:
    """One run in an edit's history."""

    method_title: str
    settings: Settings  # including the method
    concepts: tuple[str, ...]  # that this run set out to forget
    queries: Queries

    @property
    def moves_every_picture(self) -> bool:
        """Whether the method changes the embeddings of unrelated pictures too, or is unknown."""
        spec = METHODS.get(self.settings.method)
        return spec is None or spec.moves_every_picture


@dataclass(frozen=True)
class ConceptEmbeddings:
    """The unit embeddings [N, D] of a concept's pictures, by the untouched and the edited model."""

    before: np.ndarray
    after: np.ndarray

    def __len__(self) -> int:
        return len(self.before)


@dataclass(frozen=True)
class StartingPoint:
    """What a run inherits from the earlier runs whose edit it continues."""

    history: tuple[Step, ...]  # oldest first
    concepts: tuple[str, ...]  # that are already forgotten, and so get no shots in the new run
    shots: frozenset[str]  # digests of the earlier shots
    training_images: frozenset[str]  # digests of the retain images that were trained on
    model_fingerprint: str
    edit: Edit
    # By concept. Kept only if the new run has too few pictures of it to show the edit's effect.
    embeddings: Mapping[str, ConceptEmbeddings]
    is_history_complete: bool  # run folders before version 4 recorded only one earlier step
    caveats: tuple[str, ...] = ()  # warnings for a user who continues from the new run

    @property
    def forgotten_names(self) -> list[str]:
        return [*self.concepts, *further_names(self.history)]

    @property
    def trained_on(self) -> frozenset[str]:
        """The digests of the images that can never again be test images."""
        return self.shots | self.training_images


def further_names(history: Sequence[Step]) -> list[str]:
    """Return the names that any step forgot along with its concepts, as with `--also`."""
    return [
        name for step in history for name in step.settings.hyperparameters.details().further_names
    ]


def spared_queries(history: Sequence[Step]) -> list[str]:
    """Return the queries that a step spared, unless a later step then forgot that very name."""
    spared: dict[str, str] = {}
    for step in history:
        for name in (*step.concepts, *further_names([step])):
            spared.pop(name.casefold(), None)
        for query in step.settings.hyperparameters.details().spared_queries:
            spared.setdefault(query.casefold(), query)
    return list(spared.values())


def queries_to_keep(history: Sequence[Step]) -> list[str]:
    """Return all queries that have to go on working: the spared ones, and each task's own."""
    listed = (query for step in history for query in step.queries.must_work)
    concepts = (name for step in history for name in step.concepts)
    forgotten = {name.casefold() for name in (*concepts, *further_names(history))}
    kept = (query for query in listed if query.casefold() not in forgotten)
    return list(dict.fromkeys([*spared_queries(history), *kept]))
