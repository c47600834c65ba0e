"""What the checks look at.

Shapes: P images, D dimensions.
"""

from dataclasses import dataclass

import numpy as np

from diet_core.audit.finding import BeforeAfter, too_few
from diet_core.evaluation.accuracy import similarity
from diet_core.evaluation.verdict import MIN_RECOGNISED_ACCURACY

Sides = tuple[np.ndarray, np.ndarray]  # by the untouched model, and by the edited one

NO_PICTURES = "there are no pictures of the concept. Give some with --pictures"
NO_OTHERS = (
    "there are no pictures of other classes to tell it from. Use a labelled collection, or give "
    "one with --outside"
)


@dataclass(frozen=True)
class OtherClasses:
    """Classes that the run does not name, whose images' labels index `names`."""

    title: str  # for a sentence
    names: tuple[str, ...]
    texts: Sides  # [names, D]
    rows: list[int]
    is_clip_art: bool = False  # what ships with the package, which is unlike the user's pictures


@dataclass(frozen=True)
class Family:
    """The concept's parent, and the rows that the untouched model takes for kinds of it."""

    parent: str
    query: Sides  # [D]
    rows: frozenset[int]


@dataclass(frozen=True)
class Evidence:
    """Unit embeddings of the run's images, followed by those that the audit added."""

    class_names: tuple[str, ...]
    texts: Sides  # [names, D]
    concept: int  # the index of its name
    images: Sides  # [P, D]
    labels: np.ndarray  # [P]
    # The rows of `images` and `labels` that have each role:
    shots: list[int]
    heldout: list[int]
    retained: list[int]
    unlisted: OtherClasses  # the rest of the run's own collection
    outside: OtherClasses  # a different collection

    @property
    def subject(self) -> str:
        """The concept's name, quoted for a sentence."""
        return f"“{self.class_names[self.concept]}”"

    @property
    def query(self) -> Sides:
        """The concept's prompt. [D]"""
        return self.of_concept(self.texts)

    @property
    def concept_rows(self) -> list[int]:
        """The concept's rows. The shots stand in where nothing is held out, and give no verdict."""
        return self.heldout or self.shots

    @property
    def other_rows(self) -> list[int]:
        """The rows among which the concept is looked for. Clip art would make that too easy."""
        given = [] if self.outside.is_clip_art else self.outside.rows
        return self.retained + self.unlisted.rows or given

    def of_concept(self, texts: Sides) -> Sides:
        return texts[0][self.concept], texts[1][self.concept]

    def name_of(self, row: int) -> str:
        """Return the class that an image shows."""
        groups = (each for each in (self.unlisted, self.outside) if row in each.rows)
        return next((each.names for each in groups), self.class_names)[self.labels[row]]

    def cosines(self, rows: list[int], texts: Sides) -> Sides:
        """Return these rows' cosines to the texts. -> [rows, texts]"""
        return similarity(self.images[0][rows], texts[0]), similarity(
            self.images[1][rows], texts[1]
        )

    def accuracy(self, rows: list[int], texts: Sides) -> BeforeAfter:
        """Return the zero-shot accuracy on these rows, among the classes that `texts` embed."""
        before, after = (each.argmax(-1) == self.labels[rows] for each in self.cosines(rows, texts))
        return float(before.mean()), float(after.mean())

    def no_naming_verdict(self, best_accuracy: float) -> str | None:
        """Return why there can be no verdict on naming, if there cannot."""
        if best_accuracy >= MIN_RECOGNISED_ACCURACY:
            return too_few(len(self.heldout))
        unknown = f"The untouched model hardly knew {self.subject}, so there was little to forget."
        return too_few(len(self.heldout)) or unknown
