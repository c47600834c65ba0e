"""What a run leaves behind: enough to redraw every figure without a model.

Training yields a Scene, then Steps, then an Outcome. All are small and picklable.

Shapes: N shots, H held-out pictures, P pictures in all, C concepts, K kept names, D dimensions.
Wherever names are indexed, the concepts come first and the kept names follow.
"""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, TypeVar

import numpy as np

from diet_core.errors import DietError
from diet_core.runs.settings import Settings

Role = Literal["shot", "heldout", "retained"]
Ending = Literal["epochs", "rest", "stopped", "closed-form"]
ResultT = TypeVar("ResultT")
Factors = Mapping[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Progress:
    phase: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.phase}: {self.done:,} of {self.total:,}" if self.total else f"{self.phase}…"


@dataclass(frozen=True)
class PictureRecord:
    name: str
    role: Role
    label: int
    digest: str
    thumbnail: bytes = field(repr=False)


@dataclass(frozen=True)
class Accuracy:
    """Zero-shot accuracy over all names, as fractions. None where there are no such pictures."""

    forget_shots: float | None
    forget_heldout: float | None
    retain: float | None


ACCURACY_LABELS = {
    "forget_shots": "Concept, shots",
    "forget_heldout": "Concept, held out",
    "retain": "Kept classes",
}


@dataclass(frozen=True)
class Edit:
    """A change to a model, of one of three kinds. Keys are its own library's parameter names."""

    # (A [r, in], B [out, r]): the parameter gains B A.
    factors: Factors = field(default_factory=dict)
    # The parameter is replaced.
    tensors: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The fields of a Subspace, which is removed from every embedding.
    projection: Mapping[str, np.ndarray] = field(default_factory=dict)

    def plus_factors(self, more: Factors) -> "Edit":
        """Two low-rank changes of one parameter are one change, of both their ranks."""
        factors = dict(self.factors)
        for name, (down, up) in more.items():
            old_down, old_up = factors.get(name, (down[:0], up[:, :0]))
            factors[name] = np.concatenate([old_down, down]), np.concatenate([old_up, up], 1)
        return Edit(factors)


@dataclass(frozen=True)
class Start:
    """What a run that goes on from an earlier one takes over."""

    concepts: tuple[str, ...]  # already forgotten, so they get no shots
    shots: frozenset[str]  # digests, which can never count as held out
    settings: Settings
    edit: Edit


@dataclass(frozen=True)
class Scene:
    """The task as the untouched model sees it."""

    settings: Settings  # with nothing left to a default
    names: tuple[str, ...]
    concepts: int
    pictures: tuple[PictureRecord, ...]  # the shots, the held-out pictures, then the retained ones
    training_pictures: tuple[PictureRecord, ...]  # of kept classes, for a method that needs them
    name_embeddings: np.ndarray  # [C + K, D], unit length
    embeddings: np.ndarray  # [P, D], unit length
    logit_scale: float
    accuracy: Accuracy
    notices: tuple[str, ...]
    sources: tuple[str, ...]
    environment: Mapping[str, str]
    encode_seconds: float
    start: Start | None = None

    def count(self, role: Role) -> int:
        return sum(picture.role == role for picture in self.pictures)

    def rows(self, role: Role, label: int | None = None) -> list[int]:
        return [
            row
            for row, picture in enumerate(self.pictures)
            if picture.role == role and label in (None, picture.label)
        ]

    @property
    def labels(self) -> np.ndarray:
        return np.array([picture.label for picture in self.pictures], dtype=int)

    @property
    def subject(self) -> str:
        """The concepts in a sentence."""
        *others, last = (f"“{name}”" for name in self.names[: self.concepts])
        return f"{', '.join(others)} and {last}" if others else last

    def target_name(self, index: int) -> str:
        if self.settings.prototypes == "random":
            return f"random point {index - self.concepts + 1}"
        return self.names[index]


@dataclass(frozen=True)
class Step:
    """The model after `epoch` epochs."""

    epoch: int
    losses: Mapping[str, float]  # each term before weighting, and "total"
    learning_rate: float  # of the update that follows
    brakes: int  # times that the brake has divided the rate so far
    accuracy: Accuracy  # between evaluations, only the shots' is known
    shot_cosines: np.ndarray  # [N, C + K]
    heldout_cosines: np.ndarray | None = None  # [H, C + K]
    # Only for a method that sends shots to targets:
    plan: np.ndarray | None = None  # [N, K]
    targets: np.ndarray | None = None  # [N], name indices
    busemann: np.ndarray | None = None  # [N], to each shot's target


@dataclass(frozen=True)
class DamageCheck:
    """Accuracy on built-in pictures, for runs that have none of the kept classes."""

    pictures: int
    before: float
    after: float


@dataclass(frozen=True)
class Outcome:
    embeddings: np.ndarray  # [P, D], unit length
    edit: Edit
    ending: Ending
    optimiser_steps: int
    train_seconds: float
    evaluate_seconds: float
    damage_check: DamageCheck | None


Event = Progress | Scene | Step | Outcome


@dataclass(frozen=True)
class Run:
    """A run, finished or under way. `settings`, `before` and `after` are public."""

    scene: Scene = field(repr=False)
    steps: tuple[Step, ...] = field(default=(), repr=False)
    outcome: Outcome | None = field(default=None, repr=False)
    latent_map: np.ndarray | None = field(default=None, repr=False)  # [2P + C + K, 2]

    @property
    def settings(self) -> Settings:
        return self.scene.settings

    @property
    def before(self) -> Accuracy:
        return self.scene.accuracy

    @property
    def after(self) -> Accuracy:
        return self.steps[-1].accuracy if self.steps else self.before

    @property
    def result(self) -> Outcome:
        if self.outcome is None:
            raise DietError("This run has not finished yet.")
        return self.outcome


def follow(run: Run | None, event: Event) -> Run | None:
    """The run as it stands after one more event."""
    if isinstance(event, Scene):
        return Run(event)
    if run and isinstance(event, Step):
        return replace(run, steps=(*run.steps, event))
    if run and isinstance(event, Outcome):
        return replace(run, outcome=event)
    return run


def result_of(work: Generator[Progress, None, ResultT]) -> ResultT:
    """What the work returns, for a caller with nowhere to show its progress."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def run_from(events: Iterable[Event]) -> Run:
    run = reduce(follow, events, None)
    if run is None:
        raise DietError("The run ended before training began.")
    return run
