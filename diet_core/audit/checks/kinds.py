"""Whether a forgotten category took its kinds with it, as “dog” has to take “beagle”.

At most 10% of the queries for its kinds may still work, and at most 10% of its pictures may be
named as a kind.
"""

import numpy as np

from diet_core.audit.evidence import Subject, exempt_kinds
from diet_core.audit.exact_tests import is_gone, within_limit
from diet_core.audit.pictures import ModelPair
from diet_core.audit.registry import (
    Answer,
    Concept,
    NotApplicable,
    Unmeasured,
    answer,
    check,
    provides,
    shares,
    so_many,
)
from diet_core.records.run import Run, is_muted
from diet_core.records.verdict_limits import MAX_KINDS_LEFT
from diet_core.utils.phrasing import short_list
from diet_core.utils.progress import Work
from diet_core.words.senses import read_kinds
from diet_core.words.taxonomy import Taxonomy
from diet_core.words.vocabulary import entries, kind_rows, kinds_of, rows_named

_MAX_QUERIES = 48


class Kinds(list[str]):
    """A category's kinds, the best known first, without those that the run spared or kept."""


@provides
def _kinds(concept: Concept, run: Run) -> Kinds:
    if not (names := kinds_of(concept.name)):
        raise NotApplicable(f"the vocabulary has no kinds of {concept}")
    exempt = exempt_kinds(run, concept.name)
    if not (names := [name for name in names if name not in exempt]):
        raise NotApplicable(f"the run spared or kept every kind of {concept}")
    return Kinds(names)


@check(
    "kinds",
    "Are its kinds gone from search?",
    "share of the kinds' queries that work",
    title="the names of its kinds",
    key="kind_queries",
    shows_forgetting=False,
    is_optional=True,
)
def kind_queries(concept: Concept, kinds: Kinds, models: ModelPair) -> Work[Answer]:
    """Count the best-known kinds whose query the edit leaves working. It takes no pictures."""
    if not models.edit.changes_texts:
        raise Unmeasured("the edit changes no text, so only pictures can show this")
    read = yield from read_kinds(models.encoder, concept.name, kinds[:_MAX_QUERIES])
    names = [kind.query for kind in read]
    texts = yield from models.texts(names, "{}")
    works = ~np.array(list(map(is_muted, *texts)))
    left = [name for name, is_working in zip(names, works, strict=True) if is_working]
    listed = f": {short_list(left)}" if left else ""
    return answer(
        within_limit(len(left), len(names), MAX_KINDS_LEFT),
        (1, float(works.mean())),
        total=len(names),
        threshold=MAX_KINDS_LEFT,
        sentence=f"The query still works for {so_many(works, 'kind')}{listed}.",
    )


@check(
    "kinds",
    "Are its kinds gone from tags?",
    "share named as a kind",
    key="kind_tags",
    is_optional=True,
)
def kind_tags(
    concept: Concept, kinds: Kinds, subject: Subject, taxonomy: Taxonomy, models: ModelPair
) -> Answer:
    """Count the concept's pictures whose best name, in the whole vocabulary, is a kind of it."""
    named = {row for name in kinds for row in rows_named(name)}
    rows = [row for row in kind_rows(concept.name) if row in named]
    texts = models.embed_text_features(taxonomy.features[: len(entries())])
    best = [cosines.argmax(-1) for cosines in subject.pictures.cosines(texts)]
    before, after = (np.isin(side, rows) for side in best)
    names = list(dict.fromkeys(entries()[row].name for row in best[1][after]))
    listed = f": {short_list(names)}" if names else ""
    return answer(
        subject.trusted(is_gone(before, after, MAX_KINDS_LEFT)),
        shares((before, after)),
        total=len(after),
        threshold=MAX_KINDS_LEFT,
        sentence=f"The name of a kind is the best for {so_many(after)}{listed}.",
        reasons={"unknown": "The untouched model hardly gave such names either."},
    )
