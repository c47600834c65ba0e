"""Evidence: a concept's parent, such as “dog” for “pug”."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from diet_core.audit.evidence import provides
from diet_core.audit.finding import Sides
from diet_core.audit.gallery import Pictures
from diet_core.audit.groups import Subject
from diet_core.audit.models import Models
from diet_core.progress import Work
from diet_core.records.run import Run
from diet_core.words.entries import entries
from diet_core.words.taxonomy import Forgotten, Taxonomy, get_taxonomy

NO_PARENT = "the vocabulary has no parent for it that is not forgotten"


@dataclass(frozen=True)
class Family:
    """The parent, by what the untouched model makes of the concept's pictures."""

    parent: str | None
    texts: Sides  # [1, D], the parent's prompt; [0, D] if there is none
    has: Callable[[Pictures], np.ndarray]  # which pictures that model takes for kinds of the parent


@provides
def _taxonomy(models: Models) -> Work[Taxonomy]:
    return get_taxonomy(models.encoder)


@provides
def _family(subject: Subject, taxonomy: Taxonomy, run: Run, models: Models) -> Work[Family]:
    own = torch.tensor(subject.pictures.embeddings[0])
    forgotten = Forgotten.of(run.metadata.concepts)
    row = taxonomy.relatives_by_pictures(subject.concept.name, own, forgotten).parent
    parent = None if row is None else entries()[row].name

    def has(pictures: Pictures) -> np.ndarray:
        parents = taxonomy.parents_of(torch.tensor(pictures.embeddings[0]))
        return np.array([each == parent for each in parents], dtype=bool)

    return Family(parent, (yield from models.texts([parent] if parent else [])), has)
