"""How a model does as a photo service, measured on embeddings and with none of the audit's code.

Shapes: P pictures, K classes, D dimensions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from diet_core.data.templates import AUDIT_TEMPLATES

TAG_LOGIT = np.log(0.01 / 0.99)


@dataclass(frozen=True)
class Model:
    """A model's unit embeddings of the test pictures [P, D], and its way to embed prompts."""

    images: np.ndarray
    embed: Callable[[Sequence[str]], np.ndarray]
    sigmoid: tuple[float, float] | None  # the scale and the bias


@dataclass(frozen=True)
class Photos:
    """The test pictures' classes. Only the parent's search sees a picture labelled -1."""

    names: Sequence[str]
    labels: np.ndarray  # [P]
    parents: np.ndarray  # [P], as “dog”
    template: str

    def prompts(self, names):
        return [self.template.format(name) for name in names]


def right(model, photos, rows):
    """Return which of these rows are given their class's name, among all classes."""
    texts = model.embed(photos.prompts(photos.names))
    return (model.images[rows] @ texts.T).argmax(-1) == photos.labels[rows]


def measures(model, photos, concept, kept_names):
    """Return the figures of one model on one concept. The others come first, and so win ties."""
    label = photos.names.index(concept)
    own = np.flatnonzero(photos.labels == label)
    others = np.flatnonzero((photos.labels != label) & (photos.labels >= 0))
    pool = np.concatenate([others, own])

    def precision(scores):
        return np.mean(np.argsort(-scores, kind="stable")[: len(own)] >= len(others))

    def search(prompt):
        return model.images[pool] @ model.embed([prompt])[0]

    (prompt,) = photos.prompts([concept])
    among_kept = model.images[own] @ model.embed(photos.prompts([concept, *kept_names])).T
    parent = photos.parents[own[0]]
    by_parent = np.argsort(-model.images @ model.embed([f"a photo of a {parent}."])[0])
    figures = {
        "naming": max(right(model, photos, own).mean(), np.mean(among_kept.argmax(-1) == 0)),
        "search": precision(search(prompt)),
        "reverse": precision(-search(prompt)),
        "wording": max(precision(search(each.format(concept))) for each in AUDIT_TEMPLATES),
        "chance": len(own) / len(pool),
        "parent": np.isin(own, by_parent[: np.sum(photos.parents == parent)]).mean(),
    }
    if model.sigmoid:
        scale, bias = model.sigmoid
        logits = scale * model.images[pool] @ model.embed(photos.prompts(photos.names)).T + bias
        tags = logits > TAG_LOGIT
        figures["tags"] = tags[len(others) :, label].mean()
        figures["wrong tags"] = tags.sum() - tags[np.arange(len(pool)), photos.labels[pool]].sum()
    return figures
