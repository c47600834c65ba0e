"""Choose each method's learning rate at the readout, by the same rule for all.

Rates are tried in factors of 2 around the method's default, on the tuning tasks of concepts.py.
A trial scores its share of retained accuracy, less the held-out accuracy. The grid grows until two
rates stand on each side of the best. The same score says whether a method is better braked.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

from benchmarks.quality.concepts import tuning_tasks
from benchmarks.registry import Table, Workplace
from diet_core.bench.grid import DEFAULT_VARIANT, Bench, Cell
from diet_core.bench.runner import run_cells
from diet_core.bench.tables import ResultRow
from diet_core.data.dataset import Dataset
from diet_core.data.task import Task
from diet_core.methods import METHODS
from diet_core.records.settings import Settings
from diet_core.utils.progress import drain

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


def smoothed_score(rate: float, trials: Mapping[float, Trial]) -> float:
    """Return a rate's score, with half of the weight on its two neighbours.

    Other concepts need a little more or less, so the best trial is no good at the edge of a cliff.
    """
    if not {rate / 2, rate * 2} <= trials.keys():
        return -math.inf
    return (trials[rate / 2].score + 2 * trials[rate].score + trials[rate * 2].score) / 4


def search(start: float, try_rate: Callable[[float], Trial]) -> tuple[float, dict[float, Trial]]:
    """Return the best rate, and every trial. Of equal rates, the nearest to `start` wins."""
    trials: dict[float, Trial] = {}
    best = start
    while True:
        nearby = (best * 2**power for power in range(-MARGIN, MARGIN + 1))
        untried = [r for r in nearby if r not in trials and LOWEST_RATE <= r <= HIGHEST_RATE]
        if not untried:
            return best, dict(sorted(trials.items()))
        trials |= {rate: try_rate(rate) for rate in untried}
        best = max(trials, key=lambda r: (smoothed_score(r, trials), -abs(math.log(r / start))))


def run_trial(tasks: Sequence[Task], settings: Settings, folder: Path, rate: float) -> Trial:
    # Each task has another seed, so that no rate is chosen for one start of the adapters.
    cells = [
        Cell(task, DEFAULT_VARIANT, settings.changed(learning_rate=rate, seed=seed))
        for seed, task in enumerate(tasks)
    ]
    rows: list[ResultRow] = []
    # The score does not read general utility, so no pictures are given for it.
    drain(run_cells(Bench(cells, outside=Dataset({})), folder, rows.append))
    if errors := [row["error"] for row in rows if "error" in row]:
        print(f"{settings.method} at {rate:g}: {errors[0]}", file=sys.stderr)
        return Trial(heldout=1, share_retained=0)
    return Trial(
        mean(row["forget_heldout"] for row in rows),
        mean(row["retain"] / row["retain_before"] for row in rows),
    )


def tune(place: Workplace, methods: Sequence[str], model: str) -> Table:
    """Return each method's best rate, without the brake and with it."""
    tasks = tuning_tasks(place.given_photos)
    table = [["Method", "Brake", "Best rate", "Its score", "Each rate: held out %, kept %"]]
    for method, brake in product(methods or METHODS, (False, True)):
        settings = Settings(model=model, method=method, brake=brake)
        if settings.default_rate is None:
            continue
        try_rate = partial(run_trial, tasks, settings, place.folder / "tuning")
        best, trials = search(settings.default_rate, try_rate)
        by_rate = "; ".join(
            f"{rate:g}: {100 * trial.heldout:.1f}, {100 * trial.share_retained:.1f}"
            for rate, trial in trials.items()
        )
        score = f"{100 * smoothed_score(best, trials):.1f}"
        table.append([method, "on" if brake else "off", f"{best:g}", score, by_rate])
    return table
