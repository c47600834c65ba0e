"""A bench's intervals are over concepts or over seeds, and never over a mixture."""

import numpy as np
import pytest
from scipy import stats

from diet_core.bench.charts import means_figure
from diet_core.bench.tables import (
    MeanEstimate,
    concept_tables,
    describe_intervals,
    estimate,
    summary_table,
)


def rows_of(by_concept):
    shared = {"method": "ga", "variant": "default"}
    return [
        shared | {"concept": concept, "seed": seed, "retain": value}
        for concept, values in by_concept.items()
        for seed, value in enumerate(values)
    ]


def test_seeds_are_averaged_before_the_interval_over_concepts():
    rows = rows_of({"a": [0.3, 0.5], "b": [0.5], "c": [0.2, 0.7, 0.9]})
    found = estimate(rows, "retain", "concept")
    expected = stats.ttest_1samp([0.4, 0.5, 0.6], 0).confidence_interval(0.95)
    assert (found.mean, *found.interval) == pytest.approx((0.5, *expected))


def test_more_seeds_of_the_same_result_do_not_narrow_it():
    once = {"a": [0.4], "b": [0.5], "c": [0.6]}
    often = {concept: values * 20 for concept, values in once.items()}
    assert "50.0 (25.2 to 74.8)" in summary_table(rows_of(once)).markdown()
    assert "50.0 (25.2 to 74.8)" in summary_table(rows_of(often)).markdown()


def test_it_covers_the_true_mean_19_times_in_20():
    noise = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        concepts = {name: noise.normal(noise.normal(0.5, 0.1), 0.03, 3) for name in "abcde"}
        low, high = estimate(rows_of(concepts), "retain", "concept").interval
        covered.append(low <= 0.5 <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_a_concepts_own_table_is_over_its_seeds():
    rows = rows_of({"a": [0.4, 0.5, 0.6], "b": [0.0, 0.0, 0.3]})
    first, second = concept_tables(rows).split("## ")[1:]
    assert "50.0 (25.2 to 74.8)" in first
    assert "10.0 (0.0 to 53.0)" in second
    assert "over 3 seeds of one concept" in first
    assert "over 2 concepts, with each one's seeds averaged first" in describe_intervals(rows)


def test_a_method_that_finished_one_concept_has_no_interval_over_concepts():
    rows = rows_of({"a": [0.4, 0.6], "b": [None, None]})
    assert estimate(rows, "retain", "concept") == MeanEstimate(0.5)


def test_the_chart_draws_the_intervals():
    (trace,) = means_figure({"GA": (MeanEstimate(0.1, (0, 0.4)), MeanEstimate(0.9))}, [])["data"]
    bar = trace["error_x"]
    assert (*bar["arrayminus"], *bar["array"]) == pytest.approx((0.1, 0.3))
    assert "error_y" not in trace
