"""Which rows of an index show each concept: by its labels if it has any, or else by the scan.

Searches and tags over a whole index, gathered one batch at a time.

Shapes: N rows, L labels, D dimensions.

Put a policy's queries to an index: as it is served now, and patched, with the edited model.

Shapes: N rows, D dimensions.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.pictures import AuditPictures, ModelPair
from diet_core.audit.runner import Audit, audit, read_checks, read_wordings
from diet_core.data.class_names import spellings_in
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.models.encoder import load_encoder
from diet_core.records.run import Run, is_muted
from diet_core.takedown.checks import (
    FIRST_RESULTS,
    USUAL_CHECKS,
    ConceptSearches,
    IndexRecord,
    IndexSearches,
    RowSource,
    Search,
)
from diet_core.takedown.index import Index, RowBatch, blaming_file, open_index
from diet_core.takedown.policy import Takedown, implied_policy, policy_of
from diet_core.takedown.rows import (
    SteeringVectors,
    patch_rows,
    scan_rows,
    steering_vectors_of,
    was_patched,
)
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.utils.progress import Progress, Work
from diet_core.words.vocabulary import kinds_of

_LABEL = "label"


_QUERIES_AT_ONCE = 1024


_LABELLED_ROWS = 20_000


@dataclass(frozen=True)
class ConceptRows:
    """A concept's row numbers, and what says so."""

    rows: np.ndarray
    source: RowSource


def find_concept_rows(
    scanner: Scanner, steering: SteeringVectors, takedowns: Sequence[Takedown], index: Index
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
        with blaming_file(shard.path):
            for batch in shard.batches():
                start = first_row + batch.start
                yield Progress("Finding the concepts' rows", start, index.rows)
                is_hit = scan_rows(scanner, batch.embeddings).values >= 0
                is_hit[:, steering.concepts] |= was_patched(steering, batch.embeddings)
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


def _labelled(
    batch: RowBatch, concepts_by_spelling: Mapping[str, set[int]]
) -> set[tuple[int, int]]:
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


class FirstResults:
    """The best rows so far, for each of some queries."""

    def __init__(self, queries: Sequence[str], embeddings: np.ndarray) -> None:
        self._places = {query: place for place, query in enumerate(queries)}
        self._embeddings = torch.tensor(embeddings)
        self._scores = torch.empty(len(queries), 0)
        self._rows = torch.empty(len(queries), 0, dtype=torch.long)

    def add(self, units: Tensor, numbers: Tensor) -> None:  # [N, D], [N]
        parts = self._embeddings.split(_QUERIES_AT_ONCE)
        best = [(part @ units.T).topk(min(FIRST_RESULTS, len(units))) for part in parts]
        scores = torch.cat([self._scores, torch.cat([each.values for each in best])], 1)
        rows = torch.cat([self._rows, numbers[torch.cat([each.indices for each in best])]], 1)
        self._scores, order = scores.topk(min(FIRST_RESULTS, scores.shape[1]))
        self._rows = rows.gather(1, order)

    def rows(self, query: str) -> np.ndarray:
        return self._rows[self._places[query]].numpy()


@dataclass
class Tags:
    """A count of the rows whose best label is the same before and after."""

    old_labels: Tensor  # [L, D]
    new_labels: Tensor
    rows: int = 0
    same: int = 0

    def add(self, old: Tensor, new: Tensor) -> None:  # [N, D]
        if len(self.old_labels):
            before, after = old @ self.old_labels.T, new @ self.new_labels.T
            self.same += int((before.argmax(-1) == after.argmax(-1)).sum())
            self.rows += len(old)


@dataclass(frozen=True)
class _Asked:
    """A concept's queries."""

    names: list[str]
    fitted: list[str]
    held_out: list[str]

    @classmethod
    def of(cls, takedown: Takedown, template: str, wordings: Sequence[str]) -> "_Asked":
        names = [takedown.name, template.replace("{}", takedown.name), *takedown.also]
        fitted = list(dict.fromkeys([*names, *takedown.fitted]))
        worded = (each.replace("{}", takedown.name) for each in (*AUDIT_TEMPLATES, *wordings))
        others = dict.fromkeys([*takedown.held_out, *worded])
        return cls(names, fitted, [each for each in others if each not in fitted])


@dataclass(frozen=True)
class _UnitRows:
    """A batch's usable rows, at unit length: as they are stored, and patched."""

    numbers: Tensor  # [N]
    old: Tensor  # [N, D]
    new: Tensor
    changed: int


class _MustFail:
    """The searches for the concepts: now, once the edit is served, and with the patch alone."""

    def __init__(self, queries: Sequence[str], untouched: np.ndarray, edited: np.ndarray) -> None:
        self._are_muted = dict(zip(queries, map(is_muted, untouched, edited), strict=True))
        self._before = FirstResults(queries, untouched)
        self._after = FirstResults(queries, edited)
        self._unedited = FirstResults(queries, untouched)

    def add(self, rows: _UnitRows) -> None:
        self._before.add(rows.old, rows.numbers)
        self._after.add(rows.new, rows.numbers)
        self._unedited.add(rows.new, rows.numbers)

    def searches(self, asked: _Asked, own: ConceptRows, is_patched: bool) -> ConceptSearches:
        def search(query: str, then: FirstResults) -> Search:
            old, new = (np.isin(each.rows(query), own.rows).sum() for each in (self._before, then))
            return Search(query, int(old), int(new), self._are_muted[query])

        return ConceptSearches(
            len(own.rows),
            own.source,
            fitted=[search(query, self._after) for query in asked.fitted],
            held_out=[search(query, self._after) for query in asked.held_out],
            unedited=[search(query, self._unedited) for query in asked.names if is_patched],
        )


def audit_index(
    run: Run,
    pictures: AuditPictures,
    concept: int | None,
    wordings: Sequence[str],
    checks: Sequence[str],
    *,
    path: Path,
) -> Work[Audit]:
    """Audit a run on a stored index."""
    read_checks(checks, IndexSearches)  # so that a mistyped one costs no time
    searches = yield from _search_index(run, open_index(path), wordings)
    return (yield from audit(run, pictures, concept, (), checks or USUAL_CHECKS, supplied=searches))


def _search_index(run: Run, index: Index, wordings: Sequence[str]) -> Work[IndexSearches]:
    """Read the index twice: for the concepts' rows, and for the searches."""
    policy, steering = policy_of(run) or implied_policy(run), steering_vectors_of(run)
    own_wordings = read_wordings(wordings, most=None)
    scanner = yield from scanner_of(run)
    found = yield from find_concept_rows(scanner, steering, policy.takedowns, index)
    any_concept = np.unique(np.concatenate([each.rows for each in found]))

    encoder = yield from load_encoder(run.settings.model, run.settings.portable_precision)
    models = ModelPair(run, encoder)
    asked = [_Asked.of(each, models.template, own_wordings) for each in policy.takedowns]
    to_fail = list(dict.fromkeys(q for each in asked for q in (*each.fitted, *each.held_out)))
    failing = _MustFail(to_fail, *(yield from models.texts(to_fail, "{}")))
    to_work = yield from models.texts(policy.must_work, "{}")
    worked, working = (FirstResults(policy.must_work, each) for each in to_work)
    old_labels, new_labels = yield from models.texts(policy.labels)
    tags = Tags(torch.tensor(old_labels), torch.tensor(new_labels))

    usable = changed = 0
    for rows in _usable_rows(scanner, steering, index):
        yield Progress("Searching", int(rows.numbers[0]), index.rows)
        usable += len(rows.numbers)
        changed += rows.changed
        failing.add(rows)
        is_other = torch.tensor(~np.isin(rows.numbers, any_concept))
        worked.add(rows.old[is_other], rows.numbers[is_other])
        working.add(rows.new[is_other], rows.numbers[is_other])
        sample = is_other & (rows.numbers % (index.rows // _LABELLED_ROWS + 1) == 0)
        tags.add(rows.old[sample], rows.new[sample])

    concepts = {
        takedown.name: failing.searches(asked[label], found[label], label in steering.concepts)
        for label, takedown in enumerate(policy.takedowns)
    }
    sources = {name: each.source for name, each in concepts.items()}
    unusable = index.rows - usable
    record = IndexRecord(str(index.path), _sha256(index), index.rows, unusable, changed, sources)
    kept = {
        query: float(np.isin(worked.rows(query), working.rows(query)).mean())
        for query in policy.must_work
        if len(worked.rows(query))
    }
    return IndexSearches(record, concepts, kept, tags.rows, tags.same)


def _usable_rows(scanner: Scanner, steering: SteeringVectors, index: Index) -> Iterator[_UnitRows]:
    for first_row, shard in index.numbered_shards():
        with blaming_file(shard.path):
            for batch in shard.batches():
                scores = scan_rows(scanner, batch.embeddings)
                if not (usable := np.flatnonzero(scores.is_usable)).size:
                    continue
                places, moved = patch_rows(scanner, steering, batch.embeddings, scores)
                old = _units(batch.embeddings)
                new = old.index_copy(0, torch.tensor(places), _units(moved))
                numbers = torch.tensor(first_row + batch.start + usable)
                yield _UnitRows(numbers, old[usable], new[usable], len(places))


def _units(rows: np.ndarray) -> Tensor:
    return F.normalize(torch.from_numpy(np.array(rows, np.float32)), dim=-1)


def _sha256(index: Index) -> str:
    digests = []
    for shard in index.shards:
        with shard.path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    is_one_file = index.path.is_file()
    return digests[0] if is_one_file else hashlib.sha256("\n".join(digests).encode()).hexdigest()
