"""What a run was told to leave working."""

from diet_core.data.class_names import distinct_class_names, name_key
from diet_core.records.run import Run
from diet_core.words.kinds import kinds_of, related_words, word_forms


def spared_queries(run: Run) -> list[str]:
    """Return the queries that the run spared, or the one that it went on from."""
    runs = (run.metadata, run.metadata.start)
    remarks = (each.settings.hyperparameters.remarks() for each in runs if each)
    return distinct_class_names(query for each in remarks for query in each.spared_queries)


def wanted_kinds(run: Run, concept: str) -> set[str]:
    """Return all words for the concept's kinds that the run spared or kept, and for their kinds."""
    if not kinds_of(concept):
        return set()
    own = related_words(concept) - {*word_forms(concept)}
    names = (*run.metadata.retain, *spared_queries(run))
    return {word for name in names if name_key(name) in own for word in related_words(name)}
