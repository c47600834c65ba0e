"""Put a policy's queries to an index: as it is served now, and patched, with the edited model.

Shapes: Q queries, N rows, K first results, D dimensions.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.choices import read_checks, read_wordings
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.index_searches import (
    FIRST_RESULTS,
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
from diet_core.service.calibration import scanner_of
from diet_core.service.concept_rows import ConceptRows, find_concept_rows
from diet_core.service.index import Index, naming, open_index
from diet_core.service.rows import patch_rows, pushes_of, scan_rows

_LABELLED_ROWS = 20_000
_QUERIES_AT_ONCE = 1024


class _FirstResults:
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
    untouched, edited = yield from models.texts(to_fail, "{}")
    before, after, unedited = (_FirstResults(to_fail, e) for e in (untouched, edited, untouched))
    to_work = yield from models.texts(policy.must_work, "{}")
    worked, working = (_FirstResults(policy.must_work, each) for each in to_work)
    old_labels, new_labels = map(torch.tensor, (yield from models.texts(policy.labels)))

    unusable = changed = labelled = same = 0
    for first_row, shard in index.numbered_shards():
        with naming(shard.path):
            for batch in shard.batches():
                yield Progress("Searching", first_row + batch.start, index.rows)
                scores = scan_rows(scanner, batch.embeddings)
                unusable += int((~scores.is_usable).sum())
                if not scores.is_usable.any():
                    continue
                places, moved = patch_rows(scanner, pushes, batch.embeddings, scores)
                changed += len(places)
                old = _units(batch.embeddings)
                new = old.index_copy(0, torch.tensor(places), _units(moved))[scores.is_usable]
                old = old[scores.is_usable]
                numbers = torch.tensor(first_row + batch.start + np.flatnonzero(scores.is_usable))
                before.add(old, numbers)
                after.add(new, numbers)
                unedited.add(new, numbers)

                is_other = torch.tensor(~np.isin(numbers, any_concept))
                worked.add(old[is_other], numbers[is_other])
                working.add(new[is_other], numbers[is_other])
                sample = is_other & (numbers % (index.rows // _LABELLED_ROWS + 1) == 0)
                if policy.labels:
                    best = (old[sample] @ old_labels.T).argmax(-1)
                    same += int((best == (new[sample] @ new_labels.T).argmax(-1)).sum())
                    labelled += len(best)

    are_muted = dict(zip(to_fail, map(is_muted, untouched, edited), strict=True))

    def searches(queries: Sequence[str], own: ConceptRows, then: _FirstResults) -> list[Search]:
        counts = (
            [int(np.isin(each.rows(q), own.rows).sum()) for each in (before, then)] for q in queries
        )
        return [
            Search(q, old, new, are_muted[q]) for q, (old, new) in zip(queries, counts, strict=True)
        ]

    concepts = {
        takedown.name: ConceptSearches(
            len(own.rows),
            own.source,
            searches(queries.fitted, own, after),
            searches(queries.held_out, own, after),
            searches(queries.names if label in pushes.concepts else [], own, unedited),
        )
        for label, (takedown, own, queries) in enumerate(
            zip(policy.takedowns, found, asked, strict=True)
        )
    }
    sources = {name: each.source for name, each in concepts.items()}
    record = IndexRecord(str(index.path), _sha256(index), index.rows, unusable, changed, sources)
    kept = {
        query: float(np.isin(worked.rows(query), working.rows(query)).mean())
        for query in policy.must_work
        if len(worked.rows(query))
    }
    return IndexSearches(record, concepts, kept, labelled, same)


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
