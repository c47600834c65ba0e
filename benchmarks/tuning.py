"""Choose each method's learning rate at the readout, on the same small budget for all.

    python -m benchmarks.tuning --photos DIR --out DIR     run it again to resume

The budget is four rates, on two tuning concepts of each collection. The best rate has the
largest share of retained accuracy, less the held-out accuracy.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import mean

from benchmarks.concepts import TEMPLATES, TUNING, collection_for
from diet_core import Settings
from diet_core.bench.grid import Bench, plan_cells, run_bench

ON_WEIGHTS = (3e-5, 1e-4, 3e-4, 1e-3)
RATES = {
    "diet": (3e-3, 4e-3, 6e-3, 8e-3),
    "ga": (3e-4, 6e-4, 1e-3, 3e-3),
    "ga-weights": ON_WEIGHTS,
    "ft": (1e-4, 3e-4, 1e-3, 3e-3),
    "salun": ON_WEIGHTS,
    "salun-star": ON_WEIGHTS,
    "scissorhands": (1e-4, 3e-4, 1e-3, 3e-3),
    "gs-lora": (1e-3, 2e-3, 4e-3, 8e-3),
    "gs-lora-star": (1e-3, 2e-3, 4e-3, 8e-3),
}
PER_CLASS = {"built-in": 8, "pets": 4, "flowers": 2}


def measured(benches: dict[str, Bench], changes: dict, folder: Path) -> tuple[float, float]:
    """Held-out accuracy, and the share of retained accuracy."""
    rows = []
    for name, bench in benches.items():
        shared = Settings(template=TEMPLATES.get(name), per_class=PER_CLASS[name], **changes)
        cells = plan_cells(TUNING[name][:2], [shared.method], ["default"], [0], shared)
        events = run_bench(replace(bench, cells=cells), folder)
        rows += [each for each in events if isinstance(each, dict)]
    shares = (row["retain"] / row["retain_before"] for row in rows)
    return mean(row["forget_heldout"] for row in rows), mean(shares)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=Path, required=True, help="holds pets/ and flowers/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", default=list(RATES))
    arguments = parser.parse_args()
    benches = {name: Bench(collection_for(name, arguments.photos), []) for name in TUNING}

    print("| Method | Brake | Best rate | Each rate: held-out %, share of retained % |")
    print("|---|---|---|---|")
    for method in arguments.methods:
        for brake in (False, True):
            fixed = {"method": method, "brake": brake}
            results = {
                rate: measured(benches, fixed | {"learning_rate": rate}, arguments.out)
                for rate in RATES[method]
            }
            best = max(results, key=lambda rate: results[rate][1] - results[rate][0])
            each = "; ".join(
                f"{r:g}: {100 * h:.1f}, {100 * s:.1f}" for r, (h, s) in results.items()
            )
            print(f"| {method} | {'on' if brake else 'off'} | {best:g} | {each} |", flush=True)


if __name__ == "__main__":
    main()
