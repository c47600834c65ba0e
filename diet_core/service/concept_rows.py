"""Which rows of an index show each concept: by its labels if it has any, or else by the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from diet_core.audit.index_searches import RowSource
from diet_core.data.class_names import spellings_in
from diet_core.progress import Progress, Work
from diet_core.records.policy import Takedown
from diet_core.records.scanner import Scanner
from diet_core.service.index import Batch, Index, naming
from diet_core.service.rows import Pushes, scan_rows, was_patched
from diet_core.words.kinds import kinds_of

_LABEL = "label"


@dataclass(frozen=True)
class ConceptRows:
    """A concept's row numbers, and what says so."""

    rows: np.ndarray
    source: RowSource


def find_concept_rows(
    scanner: Scanner, pushes: Pushes, takedowns: Sequence[Takedown], index: Index
) -> Work[list[ConceptRows]]:
    """Return each concept's rows. Labels that never name a concept say nothing of it."""
    scanned: list[list[int]] = [[] for _ in takedowns]
    labelled: list[list[int]] = [[] for _ in takedowns]
    concepts_by_spelling: dict[str, set[int]] = {}
    for concept, each in enumerate(takedowns):
        for name in (each.name, *each.also, *kinds_of(each.name)):
            for spelling in spellings_in(name):
                concepts_by_spelling.setdefault(spelling, set()).add(concept)
    for first_row, shard in index.numbered_shards():
        with naming(shard.path):
            for batch in shard.batches():
                start = first_row + batch.start
                yield Progress("Finding the concepts' rows", start, index.rows)
                is_hit = scan_rows(scanner, batch.embeddings).values >= 0
                is_hit[:, pushes.concepts] |= was_patched(pushes, batch.embeddings)
                for row, concept in zip(*is_hit.nonzero(), strict=True):
                    scanned[concept].append(start + row)
                for row, concept in _labelled(batch, concepts_by_spelling):
                    labelled[concept].append(start + row)
    return [
        ConceptRows(
            np.array(by_label or by_scan, int), "the label column" if by_label else "the scan"
        )
        for by_label, by_scan in zip(labelled, scanned, strict=True)
    ]


def _labelled(batch: Batch, concepts_by_spelling: Mapping[str, set[int]]) -> set[tuple[int, int]]:
    """Return each row with each concept that its label, or its list of labels, names."""
    if batch.columns is None or _LABEL not in batch.columns.column_names:
        return set()
    column: pa.Array = batch.columns[_LABEL]
    return {
        (row, concept)
        for row, given in enumerate(column.to_pylist())
        for label in (given if isinstance(given, list) else [given])
        if isinstance(label, str)
        for spelling in _spellings(label)
        for concept in concepts_by_spelling.get(spelling, ())
    }


_spellings = lru_cache(2**16)(spellings_in)
