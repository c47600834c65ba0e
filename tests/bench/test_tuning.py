import math
from pathlib import Path

import pytest

from benchmarks import tuning

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_method.py"


@pytest.mark.parametrize("optimum", [1e-3 / 64, 1e-3, 1e-3 * 32])
def test_the_grid_grows_until_the_best_rate_is_inside_it(optimum):
    best, trials = tuning.search(1e-3, lambda rate: tuning.Trial(abs(math.log(rate / optimum)), 1))
    assert best == optimum
    assert min(trials) == optimum / 4 or max(trials) == optimum * 4
    assert min(trials) < best < max(trials)


def test_a_new_method_can_be_tuned(tiny, registry, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tuning, "MARGIN", 1)
    monkeypatch.setitem(tuning.TUNING, "built-in", ["flag"])
    flags = ["--plugin", EXAMPLE, "--methods", "away", "--model", tiny(), "--out", tmp_path]
    tuning.main(list(map(str, flags)))
    output = capsys.readouterr()
    assert [line.split(" | ")[:2] for line in output.out.splitlines()[2:]] == [
        ["| away", "off"],
        ["| away", "on"],
    ]
    assert output.err == ""
