"""Choose each method's learning rate at the readout, by the same rule for all.

    python -m benchmarks.tuning --photos DIR --out DIR       run it again to resume
    python -m benchmarks.tuning --out DIR --plugin FILE --methods NAME

Rates are tried in factors of 2 around the method's default, on two tuning concepts of each
dataset. The grid grows until two worse rates stand on each side of the best, which is the one
with the largest share of retained accuracy, less the held-out accuracy.
"""

import argparse
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

from benchmarks.concepts import TEMPLATES, TUNING, dataset_for
from diet_core import Settings
from diet_core.bench.grid import Bench, plan_cells
from diet_core.bench.runner import run_cells
from diet_core.cli.plugin_files import load_plugin
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.dataset import Dataset
from diet_core.methods import METHODS
from diet_core.progress import drain
from diet_core.reporting.bench_tables import Row

PER_CLASS = {"built-in": 8, "pets": 4, "flowers": 2}
MARGIN = 2  # grid points on each side of the best
LOWEST_RATE = 1e-8
HIGHEST_RATE = 1


@dataclass(frozen=True)
class Trial:
    """The mean result of one rate."""

    heldout: float
    share_retained: float

    @property
    def score(self) -> float:
        return self.share_retained - self.heldout


def search(start: float, try_rate: Callable[[float], Trial]) -> tuple[float, dict[float, Trial]]:
    """Return the best rate, and every trial. Of equal rates, the nearest to `start` wins."""
    trials: dict[float, Trial] = {}
    best = start
    while True:
        around = (best * 2**power for power in range(-MARGIN, MARGIN + 1))
        untried = [r for r in around if r not in trials and LOWEST_RATE <= r <= HIGHEST_RATE]
        if not untried:
            return best, dict(sorted(trials.items()))
        trials |= {rate: try_rate(rate) for rate in untried}
        best = max(trials, key=lambda rate: (trials[rate].score, -abs(math.log(rate / start))))


def run_trial(
    datasets: Mapping[str, Dataset], settings: Settings, folder: Path, rate: float
) -> Trial:
    rows: list[Row] = []
    for name, dataset in datasets.items():
        own = {"template": TEMPLATES.get(name), "per_class": PER_CLASS[name], "learning_rate": rate}
        cells = plan_cells(dataset, settings.given() | own, concepts=TUNING[name][:2])
        drain(run_cells(Bench(cells), folder, rows.append))
    if errors := [row["error"] for row in rows if "error" in row]:
        print(f"{settings.method} at {rate:g}: {errors[0]}", file=sys.stderr)
        return Trial(heldout=1, share_retained=0)
    return Trial(
        mean(row["forget_heldout"] for row in rows),
        mean(row["retain"] / row["retain_before"] for row in rows),
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=Path, help="holds pets/ and flowers/; else clip art alone")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--plugin", type=Path, action="append", default=[])
    parser.add_argument("--methods", nargs="+", help="default: all that train")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args(argv)
    for path in arguments.plugin:
        load_plugin(path)
    names = TUNING if arguments.photos else ["built-in"]
    datasets = {name: dataset_for(name, arguments.photos) for name in names}

    print("| Method | Brake | Best rate | Each rate: held-out %, share of retained % |")
    print("|---|---|---|---|")
    for method, brake in product(arguments.methods or METHODS, (False, True)):
        settings = Settings(model=arguments.model, method=method, brake=brake)
        if settings.default_rate is None:
            continue
        try_rate = partial(run_trial, datasets, settings, arguments.out)
        best, trials = search(settings.default_rate, try_rate)
        each = "; ".join(
            f"{rate:g}: {100 * trial.heldout:.1f}, {100 * trial.share_retained:.1f}"
            for rate, trial in trials.items()
        )
        print(f"| {method} | {'on' if brake else 'off'} | {best:g} | {each} |", flush=True)


if __name__ == "__main__":
    main()
