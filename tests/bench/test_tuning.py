import math
from pathlib import Path

import pytest

from benchmarks.__main__ import main
from benchmarks.quality import concepts, tuning
from diet_core.data.dataset import breeds_dataset

EXAMPLE = Path(__file__).parents[2] / "tests" / "away_method.py"


@pytest.mark.parametrize("optimum", [1e-3 / 64, 1e-3, 1e-3 * 32])
def test_the_grid_grows_until_the_best_rate_is_inside_it(optimum):
    best, trials = tuning.search(1e-3, lambda rate: tuning.Trial(abs(math.log(rate / optimum)), 1))
    assert best == optimum
    assert min(trials) == optimum / 4 or max(trials) == optimum * 4
    assert min(trials) < best < max(trials)


def test_the_best_rate_is_not_at_the_edge_of_a_cliff():
    def try_rate(rate):
        return tuning.Trial(heldout=rate < 1e-3, share_retained=1 - rate)

    best, _ = tuning.search(1e-3, try_rate)
    assert best == 2e-3


def test_a_new_method_can_be_tuned(tiny, registry, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(concepts, "TUNING", [("built-in", ["flag"], ["bird", "fruit"])])
    flags = ["--plugin", EXAMPLE, "--methods", "away", "--model", tiny(), "--work", tmp_path]
    main(["tune", *map(str, flags)])
    output = capsys.readouterr()
    assert [line.split(" | ")[:2] for line in output.out.strip().splitlines()[2:]] == [
        ["| away", "off"],
        ["| away", "on"],
    ]
    assert output.err == ""


def test_no_tuning_task_names_a_concept_that_is_reported():
    for collection, forgotten, classes in concepts.TUNING:
        reported = {*concepts.REPORTED.get(collection, ()), *breeds_dataset().classes}
        assert not reported & {*forgotten, *(classes or ())}
