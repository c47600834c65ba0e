"""What is known of a run before training begins.

Shapes: P images, C concepts, K retain classes, D dimensions. Wherever classes are indexed, the
concepts come first and the retain classes follow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from diet_core.records.epoch_log import Accuracy
from diet_core.records.history import Queries, StartingPoint, Step, further_names
from diet_core.records.method_registry import MethodDetails
from diet_core.records.settings import Settings
from diet_core.utils.phrasing import quoted_list

# A shot is a picture of a concept that is trained on, and a held-out one is only tested on.
# A retained picture is a test image of a retain class.
Role = Literal["shot", "heldout", "retained"]


@dataclass(frozen=True)
class ImageRecord:
    """One image of a run. `digest` is the SHA-256 of its file."""

    name: str
    role: Role
    label: int
    digest: str
    thumbnail: bytes = field(repr=False)


@dataclass(frozen=True)
class RunMetadata:
    """A run's settings, classes and images, and how the untouched model sees them."""

    settings: Settings  # with the defaults filled in
    method_title: str  # so that the run can be shown without its method's code
    class_names: tuple[str, ...]
    num_concepts: int
    images: tuple[ImageRecord, ...]  # the shots, the held-out images, then the retained ones
    training_images: tuple[ImageRecord, ...]  # of retain classes, for a method that needs them
    text_embeddings: np.ndarray  # [C + K, D], unit length
    image_embeddings: np.ndarray  # [P, D], unit length
    logit_scale: float
    accuracy: Accuracy
    notices: tuple[str, ...]
    sources: tuple[str, ...]
    environment: Mapping[str, str]
    encode_seconds: float
    start: StartingPoint | None = None
    queries: Queries = field(default_factory=Queries)
    # How many test images of each role are yet to be encoded. Until then, `images` has only shots.
    pending: Mapping[Role, int] = field(default_factory=dict)
    # The damage check: built-in drawings, named among names of their own. See data/split.py.
    check_names: tuple[str, ...] = ()
    check_labels: tuple[int, ...] = ()  # each drawing's index in `check_names`
    check_accuracy: float | None = None  # the untouched model's, once they are encoded

    def count(self, role: Role) -> int:
        return sum(image.role == role for image in self.images)

    def rows(self, role: Role, label: int | None = None) -> list[int]:
        """Return the indices of the images with this role, and with this label if one is given."""
        return [
            row
            for row, image in enumerate(self.images)
            if image.role == role and label in (None, image.label)
        ]

    def retained_sample(self, most: int) -> list[int]:
        """Return the rows of at most `most` retained images, spread over the classes."""
        rows = self.rows("retained")
        count = min(len(rows), most)
        return [rows[index * len(rows) // count] for index in range(count)]

    @property
    def labels(self) -> np.ndarray:
        return np.array([image.label for image in self.images], dtype=int)

    @property
    def concepts(self) -> tuple[str, ...]:
        return self.class_names[: self.num_concepts]

    @property
    def retain(self) -> tuple[str, ...]:
        return self.class_names[self.num_concepts :]

    @property
    def model_fingerprint(self) -> str:
        return self.environment["model_fingerprint"]

    @property
    def trained_on(self) -> frozenset[str]:
        """The digests of all images that this run, or one before it, trained on."""
        shots = (image for image in self.images if image.role == "shot")
        digests = frozenset(image.digest for image in (*shots, *self.training_images))
        return digests | self.start.trained_on if self.start else digests

    @property
    def subject(self) -> str:
        """The concepts, quoted and joined for a sentence."""
        return quoted_list(self.concepts)

    @property
    def details(self) -> MethodDetails:
        return self.settings.hyperparameters.details()

    @property
    def history(self) -> tuple[Step, ...]:
        """The steps that made the run's edit, oldest first. The last is this run."""
        earlier = self.start.concepts if self.start else ()
        concepts = tuple(name for name in self.concepts if name not in earlier)
        step = Step(self.method_title, self.settings, concepts, self.queries)
        return (*self.start.history, step) if self.start else (step,)

    @property
    def is_history_complete(self) -> bool:
        return self.start is None or self.start.is_history_complete

    @property
    def forgotten_names(self) -> list[str]:
        """The concepts, and the further names that any step forgot along with them."""
        return [*self.concepts, *further_names(self.history)]

    def target_name(self, index: int) -> str:
        """Return the name of the class, or the random point, that a shot is sent to."""
        if not self.details.targets_are_names:
            return f"random point {index - self.num_concepts + 1}"
        return self.class_names[index]
