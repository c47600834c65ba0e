"""Search an index for `diet audit --index`, and hand the results to checks.py.

Each query runs on the index as it is with the untouched model, and on the patched index with the
edited model. The index is read twice: to find each concept's rows, and then for the searches.

Shapes: N rows, L labels, D dimensions.
"""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.pictures import AuditPictures, ModelPair
from diet_core.audit.runner import Audit, audit, read_checks, read_wordings
from diet_core.data.class_names import spellings_in
from diet_core.data.files import StrPath
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.models.encoder import load_encoder
from diet_core.records.run import Run, is_muted
from diet_core.records.verdict_limits import FIRST_RESULTS
from diet_core.takedown.checkpoints import sha256_of
from diet_core.takedown.checks import (
    USUAL_CHECKS,
    ConceptSearches,
    IndexRecord,
    IndexSearches,
    Search,
)
from diet_core.takedown.index import LABEL_COLUMN, Index, as_path, blaming_file, open_index
from diet_core.takedown.policy import Takedown, implied_policy, policy_of
from diet_core.takedown.rows import (
    SteeringVectors,
    patch_rows,
    scan_index,
    steering_vectors_of,
    was_patched,
)
from diet_core.takedown.scanner import Scanner, scanner_of
from diet_core.utils.errors import DietWarning
from diet_core.utils.progress import Progress, Work
from diet_core.words.vocabulary import kinds_of

_QUERIES_AT_ONCE = 1024
_LABEL_SAMPLE_SIZE = 20_000
_cached_spellings = lru_cache(2**16)(spellings_in)


@dataclass(frozen=True)
class _ConceptRows:
    """The numbers of the rows that show a concept, by their labels and by the scan."""

    labelled: np.ndarray
    hits: np.ndarray
    disputed: np.ndarray  # the hits whose label names something else

    @property
    def rows(self) -> np.ndarray:
        return np.union1d(self.labelled, self.hits)

    @property
    def undisputed(self) -> np.ndarray:
        """The rows that the checks for harm leave out. To move a wrong hit is harm."""
        return np.setdiff1d(self.rows, self.disputed) if len(self.labelled) else self.hits


@dataclass(frozen=True)
class _ConceptQueries:
    """The queries that must not find a concept."""

    names: list[str]
    fitted: list[str]
    held_out: list[str]

    @classmethod
    def of(cls, takedown: Takedown, template: str, wordings: Sequence[str]) -> "_ConceptQueries":
        names = [takedown.name, template.replace("{}", takedown.name), *takedown.also]
        fitted = list(dict.fromkeys([*names, *takedown.fitted]))
        worded = (wording.replace("{}", takedown.name) for wording in (*AUDIT_TEMPLATES, *wordings))
        held_out = dict.fromkeys([*takedown.held_out, *worded])
        return cls(names, fitted, [query for query in held_out if query not in fitted])


class _TopResults:
    """A running top-k search: the best rows so far for each query."""

    def __init__(self, queries: Sequence[str], embeddings: np.ndarray) -> None:
        self._positions = {query: position for position, query in enumerate(queries)}
        self._embeddings = torch.tensor(embeddings)
        self._scores = torch.empty(len(queries), 0)
        self._rows = torch.empty(len(queries), 0, dtype=torch.long)

    def add(self, unit_rows: Tensor, numbers: Tensor) -> None:  # [N, D], [N]
        parts = self._embeddings.split(_QUERIES_AT_ONCE)
        tops = [(part @ unit_rows.T).topk(min(FIRST_RESULTS, len(unit_rows))) for part in parts]
        scores = torch.cat([self._scores, torch.cat([top.values for top in tops])], 1)
        rows = torch.cat([self._rows, numbers[torch.cat([top.indices for top in tops])]], 1)
        self._scores, order = scores.topk(min(FIRST_RESULTS, scores.shape[1]))
        self._rows = rows.gather(1, order)

    def rows(self, query: str) -> np.ndarray:
        return self._rows[self._positions[query]].numpy()


class _MustFail:
    """The searches for the concepts: as they are now, with edit and patch, and with patch alone."""

    def __init__(self, queries: Sequence[str], untouched: np.ndarray, edited: np.ndarray) -> None:
        self._are_muted = dict(zip(queries, map(is_muted, untouched, edited), strict=True))
        self._before = _TopResults(queries, untouched)
        self._after = _TopResults(queries, edited)
        self._unedited = _TopResults(queries, untouched)

    def add(self, old: Tensor, new: Tensor, numbers: Tensor) -> None:
        self._before.add(old, numbers)
        self._after.add(new, numbers)
        self._unedited.add(new, numbers)

    def searches(
        self, queries: _ConceptQueries, concept: _ConceptRows, is_patched: bool
    ) -> ConceptSearches:
        def search(query: str, after: _TopResults) -> Search:
            tops = (self._before.rows(query), after.rows(query))
            old, new = (int(np.isin(top, rows).sum()) for top in tops)
            labelled = int(np.isin(tops[1], concept.labelled).sum())
            return Search(query, old, new, self._are_muted[query], labelled)

        rows = concept.rows
        return ConceptSearches(
            len(rows),
            len(concept.labelled),
            fitted=[search(query, self._after) for query in queries.fitted],
            held_out=[search(query, self._after) for query in queries.held_out],
            unedited=[search(query, self._unedited) for query in queries.names if is_patched],
        )


def audit_index(
    run: Run,
    pictures: AuditPictures,
    concept: int | None,
    wordings: Sequence[str],
    checks: Sequence[str],
    *,
    path: StrPath,
) -> Work[Audit]:
    """Audit a run on a stored index."""
    read_checks(checks, IndexSearches)  # refuses a mistyped name before the slow searches
    index = open_index(as_path(path, "The index of an audit is a path"))
    searches = yield from _search_index(run, index, wordings)
    return (yield from audit(run, pictures, concept, (), checks or USUAL_CHECKS, supplied=searches))


def _search_index(run: Run, index: Index, wordings: Sequence[str]) -> Work[IndexSearches]:
    policy, steering = policy_of(run) or implied_policy(run), steering_vectors_of(run)
    wordings = read_wordings(wordings, most=None)
    scanner = yield from scanner_of(run)
    concept_rows = yield from _find_concept_rows(scanner, steering, policy.takedowns, index)
    rows_of_any_concept = np.unique(np.concatenate([each.undisputed for each in concept_rows]))

    encoder = yield from load_encoder(run.settings.model, "float32")  # as a service embeds queries
    models = ModelPair(run, encoder)
    queries = [
        _ConceptQueries.of(concept, models.template, wordings) for concept in policy.takedowns
    ]
    all_queries = (query for group in queries for query in (*group.fitted, *group.held_out))
    to_fail = list(dict.fromkeys(all_queries))
    must_fail = _MustFail(to_fail, *(yield from models.texts(to_fail, "{}")))
    to_work = yield from models.texts(policy.must_work, "{}")
    work_before, work_after = (_TopResults(policy.must_work, texts) for texts in to_work)
    old_labels, new_labels = map(torch.tensor, (yield from models.texts(policy.labels)))

    usable = changed = sampled = same_labels = 0
    for start, embeddings, scores in scan_index(scanner, index):
        yield Progress("Searching", start, index.rows)
        if not (rows := np.flatnonzero(scores.is_usable)).size:
            continue
        positions, moved = patch_rows(scanner, steering, embeddings, scores)
        old = _unit_tensor(embeddings)
        new = old.index_copy(0, torch.tensor(positions), _unit_tensor(moved))
        old, new, numbers = old[rows], new[rows], torch.tensor(start + rows)
        usable += len(rows)
        changed += len(positions)
        must_fail.add(old, new, numbers)
        is_other = torch.tensor(~np.isin(numbers, rows_of_any_concept))
        work_before.add(old[is_other], numbers[is_other])
        work_after.add(new[is_other], numbers[is_other])
        if policy.labels:
            sample = is_other & (numbers % (index.rows // _LABEL_SAMPLE_SIZE + 1) == 0)
            before, after = old[sample] @ old_labels.T, new[sample] @ new_labels.T
            sampled += len(before)
            same_labels += int((before.argmax(-1) == after.argmax(-1)).sum())

    concepts = {
        concept.name: must_fail.searches(
            queries[label], concept_rows[label], label in steering.concepts
        )
        for label, concept in enumerate(policy.takedowns)
    }
    sources = {name: searches.source for name, searches in concepts.items()}
    unusable = index.rows - usable
    record = IndexRecord(str(index.path), _sha256(index), index.rows, unusable, changed, sources)
    kept = {
        query: float(np.isin(work_before.rows(query), work_after.rows(query)).mean())
        for query in policy.must_work
        if len(work_before.rows(query))
    }
    return IndexSearches(record, concepts, kept, sampled, same_labels)


def _find_concept_rows(
    scanner: Scanner, steering: SteeringVectors, takedowns: Sequence[Takedown], index: Index
) -> Work[list[_ConceptRows]]:
    """Return each concept's rows. Labels may cover only a sample, so the scan counts as well."""
    hits: list[list[int]] = [[] for _ in takedowns]
    unusable = []
    for start, embeddings, scores in scan_index(scanner, index):
        yield Progress("Finding the concepts' rows", start, index.rows)
        unusable.append(start + np.flatnonzero(~scores.is_usable))
        is_hit = scores.values >= 0
        is_hit[:, steering.concepts] |= was_patched(steering, embeddings)
        for row, concept in zip(*is_hit.nonzero(), strict=True):
            hits[concept].append(start + row)
    named, has_label = _read_labels(takedowns, index)
    unusable_rows, found = np.concatenate(unusable), []
    for its_named, its_hits in zip(named, (np.array(rows, int) for rows in hits), strict=True):
        labelled = np.setdiff1d(np.array(its_named, int), unusable_rows)
        disputed = np.setdiff1d(its_hits[has_label[its_hits]], labelled)
        found.append(_ConceptRows(labelled, its_hits, disputed))
    return found


def _read_labels(takedowns: Sequence[Takedown], index: Index) -> tuple[list[list[int]], np.ndarray]:
    """Return the rows whose label names each concept, and for every row whether it has a label."""
    concepts_by_spelling: dict[str, set[int]] = {}
    for concept, takedown in enumerate(takedowns):
        for name in (takedown.name, *takedown.also, *kinds_of(takedown.name)):
            for spelling in spellings_in(name):
                concepts_by_spelling.setdefault(spelling, set()).add(concept)
    named: list[list[int]] = [[] for _ in takedowns]
    has_label, has_words = np.zeros(index.rows, bool), False
    for shard in index.shards:
        with blaming_file(shard.path):
            for row, labels in enumerate(shard.labels(), shard.first_row):
                for label in labels:
                    has_label[row] = True
                    has_words = has_words or any(map(str.isalpha, label))
                    for spelling in _cached_spellings(label):
                        for concept in concepts_by_spelling.get(spelling, ()):
                            named[concept].append(row)
    if has_label.any() and not has_words:
        warnings.warn(
            f"The index's column {LABEL_COLUMN} holds numbers and no names for them, so only the "
            "scan says which rows show a concept. Put the names into that column.",
            DietWarning,
            stacklevel=2,
        )
    return named, has_label


def _unit_tensor(rows: np.ndarray) -> Tensor:
    return F.normalize(torch.from_numpy(np.array(rows, np.float32)), dim=-1)


def _sha256(index: Index) -> str:
    digests = [sha256_of(shard.path) for shard in index.shards]
    is_one_file = index.path.is_file()
    return digests[0] if is_one_file else hashlib.sha256("\n".join(digests).encode()).hexdigest()
