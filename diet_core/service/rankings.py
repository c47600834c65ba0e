"""Searches and tags over a whole index, gathered one batch at a time.

Shapes: N rows, L labels, D dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.index_searches import FIRST_RESULTS

_QUERIES_AT_ONCE = 1024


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
