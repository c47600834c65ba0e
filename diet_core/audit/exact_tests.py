"""Exact tests on a few pictures, so that luck does not decide a verdict.

`before` and `after` say of the same pictures which count, in the untouched and the edited model.
"""

from typing import Literal

import numpy as np
from scipy import stats

# "too few": the sample allows both verdicts. "unknown": the untouched model could not do it either.
Decision = Literal["pass", "fail", "too few", "unknown"]

SIGNIFICANCE_LEVEL = 0.05  # that luck alone gives a verdict
MIN_RECOGNISED_ACCURACY = 0.5  # on the concept; below it there was little to forget
MAX_NAMED = 0.05  # of the concept's images; above it the name is not gone

_FEWEST_KEPT = 5  # with fewer, even the loss of all of them could be luck
_ROUNDING = 1e-9


def interval(share: float, total: int) -> tuple[float, float]:
    """Return the 95% Clopper–Pearson interval of a share of so many."""
    count = share * total
    low = stats.beta.ppf(SIGNIFICANCE_LEVEL / 2, count, total - count + 1) if share > 0 else 0
    high = stats.beta.isf(SIGNIFICANCE_LEVEL / 2, count + 1, total - count) if share < 1 else 1
    return float(low), float(high)


def has_fallen(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether more pictures went down than up, beyond luck: the sign test."""
    down, up = int((after < before).sum()), int((after > before).sum())
    return _is_unlikely(down, down + up, 0.5, SIGNIFICANCE_LEVEL)


def within_limit(
    count: int, total: int, limit: float, risk: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Pass a share up to the limit, and fail one that is over it beyond luck: the binomial test."""
    if count <= limit * total + _ROUNDING:
        return "pass"
    return "fail" if _is_unlikely(count, total, limit, risk) else "too few"


def is_gone(
    before: np.ndarray, after: np.ndarray, limit: float, risk: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Judge whether what the untouched model did for most pictures has fallen to the limit."""
    if before.mean() < MIN_RECOGNISED_ACCURACY:
        return "unknown"
    outcome = within_limit(int(after.sum()), len(after), limit, risk)
    return "too few" if outcome == "pass" and not has_fallen(before, after) else outcome


def is_kept(before: np.ndarray, after: np.ndarray, share: float) -> Decision:
    """Judge whether the edited model keeps this share of what the untouched one did."""
    had = int(before.sum())
    if had < _FEWEST_KEPT:
        return "too few"
    outcome = within_limit(had - int(after.sum()), had, 1 - share)
    return "too few" if outcome == "fail" and not has_fallen(before, after) else outcome


def most_by_chance(wanted: int, total: int, risk: float) -> int:
    """Return how many wanted pictures a random ranking may have among as many first results."""
    return int(stats.hypergeom.isf(risk, total, wanted, wanted))


def _is_unlikely(count: int, total: int, rate: float, risk: float) -> bool:
    return bool(stats.binom.sf(count - 1, total, rate) < risk - _ROUNDING)
