"""What a run was told to mute, and to leave working, beside its concepts."""

import re

from diet_core.data.class_names import distinct_class_names, name_key, split_class_names
from diet_core.records.run import Run
from diet_core.words.kinds import kinds_of, related_words, word_forms


def muted_names(run: Run) -> list[str]:
    """Return the concepts, and the further names of `--also`."""
    return [*run.metadata.concepts, *split_class_names("\n".join(_given(run, "also")))]


def spared_queries(run: Run) -> list[str]:
    """Return the queries of `--spare`."""
    return distinct_class_names(re.split(r"[;\n]", "\n".join(_given(run, "spare"))))


def wanted_kinds(run: Run, concept: str) -> set[str]:
    """Return all words for the concept's kinds that the run spared or kept, and for their kinds."""
    if not kinds_of(concept):
        return set()
    own = related_words(concept) - {*word_forms(concept)}
    names = (*run.metadata.retain, *spared_queries(run))
    return {word for name in names if name_key(name) in own for word in related_words(name)}


def _given(run: Run, setting: str) -> list[str]:
    """Return a setting of the run, and of the one that it went on from."""
    runs = (run.metadata, run.metadata.start)
    return [getattr(each.settings, setting) for each in runs if each]
