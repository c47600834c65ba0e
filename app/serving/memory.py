"""The memory that visitors' runs, audits and drawings hold, and how much of it each may have."""

from collections.abc import Hashable, Mapping
from dataclasses import is_dataclass

import numpy as np

from diet_core.data.limits import MEGABYTE
from diet_core.utils.errors import DietError

BUDGET_BYTES = 600 * MEGABYTE  # for all visitors together

# Bytes by piece of work. A run from the cache has the same key for all who share it.
Holdings = dict[Hashable, int]


def bytes_in(value: object) -> int:
    """Return roughly how much memory a value holds: that of its arrays, files and texts."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, list | tuple):
        return sum(map(bytes_in, value))
    if isinstance(value, Mapping):
        return sum(map(bytes_in, value.values()))
    return bytes_in(vars(value)) if is_dataclass(value) else 0


def bytes_besides(own: Holdings, others: Holdings) -> int:
    return sum(size for key, size in own.items() if key not in others)


def allowance(own: Holdings, others: Holdings, is_public: bool) -> int:
    """Return the most that a visitor may hold, which is never less than they have.

    On a public server that is half of what the others leave, so that the next visitor has room.
    """
    free = BUDGET_BYTES - sum(others.values())
    return max(bytes_besides(own, others), free // 2 if is_public else free)


def require_fit(needed: int, allowed: int) -> None:
    if needed > allowed:
        raise DietError(
            f"This needs more than the {allowed / MEGABYTE:.1f} MB of memory that the server has "
            "for your work now. Nothing was deleted. Use fewer names, shots or epochs, or try "
            "again when it has fewer visitors."
        )
