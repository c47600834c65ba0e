"""A bench's means, with 95% confidence intervals.

The seeds of one concept share its pictures and its difficulty, so they are not independent
samples of how a method does on concepts. They are averaged first.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any, Literal

from scipy.special import stdtrit

Unit = Literal["concept", "seed"]

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean share, and its interval if more than one value went into it."""

    mean: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.interval is None:
            return f"{100 * self.mean:.1f}"
        low, high = self.interval
        return f"{100 * self.mean:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def sampling_unit(rows: Sequence[Mapping[str, Any]]) -> Unit:
    """Return what the intervals of these rows are over: concepts, or the seeds of the only one."""
    return "concept" if len({row["concept"] for row in rows}) > 1 else "seed"


def estimate(rows: Sequence[Mapping[str, Any]], key: str, unit: Unit) -> Estimate | None:
    """Return a figure's mean over the units, with Student's t interval, cut off at 0 and 1."""
    by_unit: dict[object, list[float]] = {}
    for row in rows:
        if row.get(key) is not None:
            by_unit.setdefault(row[unit], []).append(row[key])
    values = [mean(own) for own in by_unit.values()]
    if len(values) < 2:
        return Estimate(values[0]) if values else None
    centre = mean(values)
    margin = margin_of_error(values)
    return Estimate(centre, (max(centre - margin, 0), min(centre + margin, 1)))


def margin_of_error(values: Sequence[float]) -> float:
    """Return half the width of Student's t interval for the mean of independent values."""
    quantile = float(stdtrit(len(values) - 1, (1 + _CONFIDENCE) / 2))
    return quantile * stdev(values) / math.sqrt(len(values))


def describe_intervals(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return a sentence that says what these rows' means and intervals are over."""
    unit = sampling_unit(rows)
    count = len({row[unit] for row in rows})
    if count == 1:
        return "One concept and one seed, so there is no confidence interval."
    sentence = f"Means with 95% confidence intervals over {count} {unit}s"
    if unit == "seed":
        return f"{sentence} of one concept."
    has_seeds = len({row["seed"] for row in rows}) > 1
    return f"{sentence}, with each one's seeds averaged first." if has_seeds else f"{sentence}."
