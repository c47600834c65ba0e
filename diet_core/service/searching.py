"""Put a policy's queries to an index: as it is served now, and patched, with the edited model.

Shapes: N rows, D dimensions.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.choices import read_checks, read_wordings
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.index_searches import (
    ConceptSearches,
    IndexRecord,
    IndexSearches,
    Search,
)
from diet_core.audit.models import Models
from diet_core.audit.runner import Audit, audit
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.models.encoder import load_encoder
from diet_core.progress import Progress, Work
from diet_core.records.neighbour import is_muted
from diet_core.records.policy import Policy, Takedown
from diet_core.records.run import Run
from diet_core.records.scanner import Scanner
from diet_core.service.calibration import scanner_of
from diet_core.service.concept_rows import ConceptRows, find_concept_rows
from diet_core.service.index import Index, naming, open_index
from diet_core.service.rankings import FirstResults, Tags
from diet_core.service.rows import Pushes, patch_rows, pushes_of, scan_rows

_LABELLED_ROWS = 20_000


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
class _Rows:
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

    def add(self, rows: _Rows) -> None:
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
    path: Path,
    pictures: AuditPictures,
    concept: int | None,
    wordings: Sequence[str],
    checks: Sequence[str],
) -> Work[Audit]:
    """Audit a run on a stored index."""
    read_checks(checks, has_index=True)  # so that a mistyped one costs no time
    searches = yield from _search_index(run, open_index(path), wordings)
    return (yield from audit(run, pictures, concept, (), checks, index=searches))


def _search_index(run: Run, index: Index, wordings: Sequence[str]) -> Work[IndexSearches]:
    """Read the index twice: for the concepts' rows, and for the searches."""
    policy, pushes = run.policy or _implied_policy(run), pushes_of(run)
    own_wordings = read_wordings(wordings, most=None)
    scanner = yield from scanner_of(run)
    found = yield from find_concept_rows(scanner, pushes, policy.takedowns, index)
    any_concept = np.unique(np.concatenate([each.rows for each in found]))

    encoder = yield from load_encoder(run.settings.model, run.settings.portable_precision)
    models = Models(run, encoder)
    asked = [_Asked.of(each, models.template, own_wordings) for each in policy.takedowns]
    to_fail = list(dict.fromkeys(q for each in asked for q in (*each.fitted, *each.held_out)))
    failing = _MustFail(to_fail, *(yield from models.texts(to_fail, "{}")))
    to_work = yield from models.texts(policy.must_work, "{}")
    worked, working = (FirstResults(policy.must_work, each) for each in to_work)
    old_labels, new_labels = yield from models.texts(policy.labels)
    tags = Tags(torch.tensor(old_labels), torch.tensor(new_labels))

    usable = changed = 0
    for rows in _usable_rows(scanner, pushes, index):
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
        takedown.name: failing.searches(asked[label], found[label], label in pushes.concepts)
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


def _usable_rows(scanner: Scanner, pushes: Pushes, index: Index) -> Iterator[_Rows]:
    for first_row, shard in index.numbered_shards():
        with naming(shard.path):
            for batch in shard.batches():
                scores = scan_rows(scanner, batch.embeddings)
                if not (usable := np.flatnonzero(scores.is_usable)).size:
                    continue
                places, moved = patch_rows(scanner, pushes, batch.embeddings, scores)
                old = _units(batch.embeddings)
                new = old.index_copy(0, torch.tensor(places), _units(moved))
                numbers = torch.tensor(first_row + batch.start + usable)
                yield _Rows(numbers, old[usable], new[usable], len(places))


def _implied_policy(run: Run) -> Policy:
    """Return what a run that was not built from a policy was told."""
    takedowns = tuple(Takedown(name, (), (), ()) for name in run.metadata.concepts)
    return Policy("", takedowns, run.metadata.retain, tuple(run.metadata.remarks.spared_queries))


def _units(rows: np.ndarray) -> Tensor:
    return F.normalize(torch.from_numpy(np.array(rows, np.float32)), dim=-1)


def _sha256(index: Index) -> str:
    digests = []
    for shard in index.shards:
        with shard.path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    is_one_file = index.path.is_file()
    return digests[0] if is_one_file else hashlib.sha256("\n".join(digests).encode()).hexdigest()
