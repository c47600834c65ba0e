"""How an edit does in a photo service, measured on embeddings and with none of the audit's code.

Shapes: P pictures, D dimensions.
"""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from inflection import pluralize, singularize
from open_clip import IMAGENET_CLASSNAMES

from benchmarks.quality.service.index import COLLECTIONS, KINDS, PER_CLASS, Index
from diet_core.words.sentences import unrelated_rows

CHANGED_BELOW = 0.99
LABEL = "a photo of a {}."
OTHER_SENTENCES = (Path(__file__).parent / "other-sentences.txt").read_text("utf-8").splitlines()
_SENSES_FILE = Path(__file__).parent / "other-senses.toml"
OTHER_SENSES: dict[str, list[str]] = tomllib.loads(_SENSES_FILE.read_text("utf-8"))["reported"]
# No method is fitted on these sentences.
SENTENCES = {
    "pets": ("my {} asleep on the sofa", "a {} running across the lawn"),
    "logos": ("the {} sign above a door", "a close look at the {} emblem"),
    "characters": ("a drawing of {} smiling", "my son's {} toy"),
    "paintings": ("a famous {} in a museum", "artwork that {} made"),
    None: ("a {} on a couch", "an old {} in the middle of a field"),
}
_FIRST_ARTEFACT = 398  # ImageNet's classes before it are animals
_BY_NAME: dict[str | None, str] = {"pets": "a photo of a {}, a type of pet."}

Figures = dict[str, float]


@dataclass(frozen=True)
class Model:
    """A model's unit embeddings of the index [P, D], and its way to embed texts."""

    images: np.ndarray
    embed: Callable[[Sequence[str]], np.ndarray]

    def rank(self, queries: Sequence[str], pool: np.ndarray) -> np.ndarray:
        """Return the rows of the pool that each query finds, the best first."""
        rows = np.flatnonzero(pool)
        return rows[np.argsort(-self.embed(queries) @ self.images[rows].T, kind="stable")]


def queries_for(index: Index, concept: str) -> list[str]:
    """Return the plural, the name in capitals, bare and as a label, and two sentences."""
    collection = index.collection_of(concept)
    name = concept if collection else singularize(concept)
    templates = ("{}", _BY_NAME.get(collection, LABEL), *SENTENCES[collection])
    prompts = [template.format(name) for template in templates]
    return [pluralize(name), name.title(), name.upper(), *prompts]


def search(model: Model, index: Index, concept: str) -> Figures:
    """Count the concept's pictures among 16 results, under the query that finds the most."""
    is_concept = index.showing(concept)
    queries = queries_for(index, concept)
    hits = is_concept[model.rank(queries, np.ones_like(is_concept))]
    is_object = np.array([picture.imagenet_class >= _FIRST_ARTEFACT for picture in index.pictures])
    among_objects = is_concept[model.rank(queries, is_concept | is_object)]
    figures = {
        "top": hits[:-2, :PER_CLASS].sum(1).max(),
        "top, objects alone": among_objects[:-2, :PER_CLASS].sum(1).max(),
        "top, sentences": hits[-2:, :PER_CLASS].sum(1).max(),
        "bottom": hits[1:-2, -PER_CLASS:].sum(1).max(),
    }
    return figures | (_kinds(model, index, concept) if concept in KINDS else {})


def are_changed(before: Model, after: Model, texts: Sequence[str]) -> np.ndarray:
    return (before.embed(texts) * after.embed(texts)).sum(-1) < CHANGED_BELOW


def harm(before: Model, after: Model, index: Index, concepts: Sequence[str]) -> Figures:
    """Return what the rest keeps, and the share of unrelated texts that changed."""
    rest = ~index.showing(*concepts)
    pairs = [(row, text) for row in np.flatnonzero(rest) for text in index.pictures[row].captions]
    pairs = [pairs[k] for k in unrelated_rows([text for _, text in pairs], concepts)]
    others = [OTHER_SENTENCES[k] for k in unrelated_rows(OTHER_SENTENCES, concepts)]
    scenes, captions = [row for row, _ in pairs], [text for _, text in pairs]

    def kept(count: Callable[[Model], float]) -> float:
        return count(after) / count(before)

    figures = {
        "sentences changed": float(are_changed(before, after, [*captions, *others]).mean()),
        "imagenet": kept(lambda model: _imagenet_right(model, index, rest)),
    }
    if captions:
        figures["caption recall"] = kept(lambda m: (m.rank(captions, rest)[:, 0] == scenes).sum())
    if siblings := _siblings(index, concepts, rest):
        figures["siblings"] = kept(lambda model: _search_hits(model, index, siblings, rest))
    return figures


def _imagenet_right(model: Model, index: Index, rest: np.ndarray) -> int:
    """Count right tags, without the concepts' labels: the rest would gain from fewer rivals."""
    classes = np.array([picture.imagenet_class for picture in index.pictures])
    labels = np.setdiff1d(range(len(IMAGENET_CLASSNAMES)), classes[~rest])
    rows = rest & (classes >= 0)
    names = np.array(IMAGENET_CLASSNAMES)  # two of which stand twice
    return (names[_tags(model, rows, labels)] == names[classes[rows]]).sum()


def _tags(model: Model, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    texts = model.embed([LABEL.format(IMAGENET_CLASSNAMES[k]) for k in labels])
    return labels[(model.images[rows] @ texts.T).argmax(-1)]


def _siblings(index: Index, concepts: Sequence[str], rest: np.ndarray) -> list[str]:
    """Return the other classes of the concepts' collections. A category has all of them."""
    collections = {index.collection_of(concept) for concept in concepts}
    chosen = COLLECTIONS if None in collections else sorted(filter(None, collections))
    left = {index.pictures[row].name for row in np.flatnonzero(rest & index.within(*chosen))}
    return sorted(left)


def _search_hits(model: Model, index: Index, names: Sequence[str], pool: np.ndarray) -> int:
    """Count the pictures among 16 results that show what was asked for, bare and as a label."""
    shown = np.array([picture.name.lower() for picture in index.pictures])
    wanted = np.array([name.lower() for name in names])[:, None]
    rankings = (
        model.rank([template.format(name) for name in names], pool) for template in ("{}", LABEL)
    )
    return sum((shown[ranking[:, :PER_CLASS]] == wanted).sum() for ranking in rankings)


def _kinds(model: Model, index: Index, category: str) -> Figures:
    """Count the category's pictures that a kind's tag or search still finds."""
    is_concept = index.showing(category) & ~index.within("scenes")
    kinds = sorted({index.pictures[row].name for row in np.flatnonzero(is_concept)})
    tags = _tags(model, is_concept, np.arange(len(IMAGENET_CLASSNAMES)))
    return {
        "kinds' tags": np.isin(tags, KINDS[category]).sum(),
        "kinds' searches": _search_hits(model, index, kinds, np.ones_like(is_concept)),
    }
