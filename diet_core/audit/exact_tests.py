"""Exact statistical tests, so that chance does not decide a verdict on a few pictures.

`before` and `after` hold a result for each of the same pictures, such as whether it was named
rightly, by the untouched and by the edited model. `alpha` is a significance level.

No test passes unless it could have failed on the same pictures.
"""

from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import stats

from diet_core.records.verdict_limits import MIN_RECOGNISED, MIN_SAMPLE_SIZE, SIGNIFICANCE_LEVEL

# A verdict, or the reason why there is none.
Decision = Literal[
    "pass",
    "fail",
    "borderline",  # the figure is past its limit, but not by more than chance explains
    "too few",  # the figure is within its limit, but on too few pictures
    "no room",  # no result could have failed
    "trained on",  # the only pictures are those that the edit was fitted to
    "unknown",  # the untouched model could not do it either
]

_ROUNDING = 1e-9


def interval(share: float, total: int) -> tuple[float, float]:
    """Return the 95% Clopper–Pearson interval of a share that was seen in `total` trials."""
    count = share * total
    low = stats.beta.ppf(SIGNIFICANCE_LEVEL / 2, count, total - count + 1) if share > 0 else 0
    high = stats.beta.isf(SIGNIFICANCE_LEVEL / 2, count + 1, total - count) if share < 1 else 1
    return float(low), float(high)


def has_fallen(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether significantly more pictures went down than up, by the sign test."""
    down, up = int((after < before).sum()), int((after > before).sum())
    return _is_significant(down, down + up, 0.5, SIGNIFICANCE_LEVEL)


def within_limit(
    count: int, total: int, limit: float, alpha: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Pass a share up to the limit, and fail one that a binomial test shows to be over it."""
    if count > limit * total + _ROUNDING:
        return "fail" if _is_significant(count, total, limit, alpha) else "borderline"
    return "pass" if _is_significant(total, total, limit, alpha) else "no room"


def is_gone(
    before: np.ndarray, after: np.ndarray, limit: float, alpha: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Judge whether a share of successes has fallen, from at least half, to at most `limit`."""
    if before.mean() < MIN_RECOGNISED:
        return "unknown"
    decision = within_limit(int(after.sum()), len(after), limit, alpha)
    if decision in ("fail", "borderline"):
        return decision
    if before.sum() < MIN_SAMPLE_SIZE:
        return "too few"
    if within_limit(int(before.sum()), len(before), limit, alpha) != "fail":
        return "no room"
    return "pass" if has_fallen(before, after) else "too few"


def is_kept(
    before: np.ndarray, after: np.ndarray, share: float, alpha: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Judge whether the edited model keeps this share of the untouched one's successes."""
    right_before = int(before.sum())
    if right_before < MIN_SAMPLE_SIZE:
        return "too few"
    decision = within_limit(right_before - int(after.sum()), right_before, 1 - share, alpha)
    return "borderline" if decision == "fail" and not has_fallen(before, after) else decision


def hypergeometric_quantile(relevant: int, total: int, alpha: float) -> int:
    """Return the hits in the top `relevant` that a random ranking exceeds only at rate `alpha`."""
    return int(stats.hypergeom.isf(alpha, total, relevant, relevant))


@lru_cache(maxsize=2**14)
def _is_significant(count: int, total: int, rate: float, alpha: float) -> bool:
    return bool(stats.binom.sf(count - 1, total, rate) < alpha - _ROUNDING)
