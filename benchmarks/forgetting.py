"""How well DIET forgets, and what it costs, over five concepts of each dataset.

    python -m benchmarks.forgetting --photos DIR     DIR holds pets/ and flowers/, a folder a class
    python -m benchmarks.forgetting --photos DIR --tuning --rates 0.003 0.004

Defaults are chosen with --tuning, on concepts that are never reported.
"""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks.concepts import REPORTED, TEMPLATES, TUNING, task_for
from diet_core import Settings
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.progress import drain
from diet_core.training.pipeline import train


def table_row(dataset: str, concepts: list[str], photos: Path, shared: Settings, seeds: int) -> str:
    rows = []
    for concept in concepts:
        for seed in range(seeds):
            settings = shared.changed(template=TEMPLATES.get(dataset), seed=seed)
            run = drain(train(task_for(dataset, concept, photos), settings, measure_epochs=False))
            before = run.before
            after = run.after
            rows.append((before.forget_heldout, after.forget_heldout, before.retain, after.retain))
    heldout_before, heldout, retain_before, retain = (
        100 * mean(column) for column in zip(*rows, strict=True)
    )
    worst = 100 * max(row[1] or 0 for row in rows)
    return (
        f"| {dataset} | {run.settings.learning_rate:g} | {heldout_before:.1f} → {heldout:.1f} "
        f"| {worst:.1f} | {retain_before:.1f} → {retain:.1f} | {100 * retain / retain_before:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=Path, help="without it, only the built-in collection")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--rates", type=float, nargs="+", default=[None])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Collection | Rate | Held-out % | Worst run % | Retained % | Share of retained % |")
    print("|---|---|---|---|---|---|")
    for dataset, concepts in (TUNING if arguments.tuning else REPORTED).items():
        if arguments.photos or dataset == "built-in":
            for rate in arguments.rates:
                shared = Settings(model=arguments.model, learning_rate=rate)
                row = table_row(dataset, concepts, arguments.photos, shared, arguments.seeds)
                print(row, flush=True)


if __name__ == "__main__":
    main()
