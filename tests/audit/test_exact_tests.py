from math import comb

import numpy as np
import pytest
from scipy.stats import binomtest

from diet_core.audit.exact_tests import (
    hypergeometric_quantile,
    interval,
    is_gone,
    is_kept,
    within_limit,
)


def first(count, total):
    return np.arange(total) < count


@pytest.mark.parametrize(
    ("total", "before", "after", "decision"),
    [
        (5, 5, 0, "pass"),
        (4, 4, 0, "too few"),
        (2, 2, 2, "fail"),
        (16, 16, 2, "borderline"),
        (16, 16, 3, "fail"),
        (40, 40, 2, "pass"),
        (16, 7, 0, "unknown"),
    ],
)
def test_forgetting_is_judged_by_what_the_sample_can_show(total, before, after, decision):
    assert is_gone(first(before, total), first(after, total), 0.05) == decision


@pytest.mark.parametrize(
    ("before", "after", "decision"),
    [(20, 19, "pass"), (20, 18, "borderline"), (20, 15, "fail"), (4, 4, "too few"), (5, 0, "fail")],
)
def test_harm_is_judged_so_too(before, after, decision):
    assert is_kept(first(before, 24), first(after, 24), 0.95) == decision


def test_pictures_that_change_both_ways_are_no_proof_of_harm():
    assert is_kept(first(20, 40), first(15, 40)[::-1], 0.95) == "borderline"


@pytest.mark.parametrize(("count", "total"), [(0, 5), (3, 16), (16, 16)])
def test_the_interval_is_clopper_and_pearsons(count, total):
    assert interval(count / total, total) == pytest.approx(binomtest(count, total).proportion_ci())


@pytest.mark.parametrize(("relevant", "total"), [(16, 500), (16, 104), (5, 93), (8, 9)])
def test_the_chance_threshold_is_the_least_count_that_is_exceeded_at_most_at_alpha(relevant, total):
    def more_than(count):
        ways = (
            comb(relevant, k) * comb(total - relevant, relevant - k)
            for k in range(count + 1, relevant + 1)
        )
        return sum(ways) / comb(total, relevant)

    most = hypergeometric_quantile(relevant, total, 0.01)
    assert more_than(most) <= 0.01 < more_than(most - 1)


def test_nothing_passes_that_could_not_have_failed():
    assert (within_limit(0, 1, 0.1), within_limit(0, 2, 0.1)) == ("no room", "pass")
    for limit, decision in ((0.25, "pass"), (0.9, "no room"), (1, "no room")):
        assert is_gone(first(12, 12), first(0, 12), limit) == decision
