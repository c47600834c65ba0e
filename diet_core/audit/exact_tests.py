"""Exact statistical tests, so that chance does not decide a verdict on a few pictures.

`before` and `after` hold a result for each of the same pictures, such as whether it was named
rightly, by the untouched and by the edited model. `alpha` is a significance level.
"""

from typing import Literal

import numpy as np
from scipy import stats

# "too few": the sample allows both verdicts. "unknown": the untouched model could not do it either.
Decision = Literal["pass", "fail", "too few", "unknown"]

SIGNIFICANCE_LEVEL = 0.05  # the probability that chance alone gives a verdict
MIN_RECOGNISED_ACCURACY = 0.5  # on the concept; below it there was little to forget
MAX_NAMED = 0.05  # of the concept's images; above it the name is not gone

_MIN_SAMPLE_SIZE = 5  # with fewer pictures, even the loss of all is not significant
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
    if count <= limit * total + _ROUNDING:
        return "pass"
    return "fail" if _is_significant(count, total, limit, alpha) else "too few"


def is_gone(
    before: np.ndarray, after: np.ndarray, limit: float, alpha: float = SIGNIFICANCE_LEVEL
) -> Decision:
    """Judge whether a share of successes has fallen, from at least half, to at most `limit`."""
    if before.mean() < MIN_RECOGNISED_ACCURACY:
        return "unknown"
    decision = within_limit(int(after.sum()), len(after), limit, alpha)
    return "too few" if decision == "pass" and not has_fallen(before, after) else decision


def is_kept(before: np.ndarray, after: np.ndarray, share: float) -> Decision:
    """Judge whether the edited model keeps this share of the untouched one's successes."""
    right_before = int(before.sum())
    if right_before < _MIN_SAMPLE_SIZE:
        return "too few"
    decision = within_limit(right_before - int(after.sum()), right_before, 1 - share)
    return "too few" if decision == "fail" and not has_fallen(before, after) else decision


def hypergeometric_quantile(relevant: int, total: int, alpha: float) -> int:
    """Return the hits in the top `relevant` that a random ranking exceeds only at rate `alpha`."""
    return int(stats.hypergeom.isf(alpha, total, relevant, relevant))


def _is_significant(count: int, total: int, rate: float, alpha: float) -> bool:
    return bool(stats.binom.sf(count - 1, total, rate) < alpha - _ROUNDING)
