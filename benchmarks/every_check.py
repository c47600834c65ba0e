"""Every method against every check, on the reported pets. Run it again to resume.

python -m benchmarks.every_check --photos DIR --out DIR

A cell is the mean figure after the edit, and for how many of the five concepts the check passes.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

from benchmarks.concepts import COARSE_NAMES, REPORTED, TEMPLATES, dataset_for
from diet_core import Settings, audit_run
from diet_core.audit.catalogue import CHECKS
from diet_core.bench.identity import code_digest
from diet_core.data.task import build_task
from diet_core.methods import METHODS
from diet_core.progress import drain
from diet_core.training.pipeline import train

CHAINS = [[method] for method in METHODS] + [["guarded", "mute"]]


def checks_after(chain, task, checks=()):
    run = None
    for method in chain:
        settings = Settings(method=method, template=TEMPLATES["pets"])
        run = drain(train(task.after(run) if run else task, settings, measure_epochs=False))
    # For the checks that want accuracy to stay, the figure is the share that is left.
    return {
        each.name: (
            each.after and each.after / (each.before if each.bound == "at least" else 1),
            each.status,
        )
        for each in audit_run(run, checks=checks).checks
    }


def measure(chain, dataset, concept):
    """All other breeds are kept. For `siblings` none is, which takes a second run."""
    figures = checks_after(chain, build_task(dataset, concept))
    if not METHODS[chain[0]].needs_retain_images:
        figures |= checks_after(chain, build_task(dataset, concept, COARSE_NAMES), "siblings")
    return figures


def cell(results):
    if all(figure is None for figure, _ in results):
        return "–"
    figure = mean(figure for figure, _ in results if figure is not None)
    return f"{100 * figure:.0f} ({sum(status == 'pass' for _, status in results)})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset = dataset_for("pets", arguments.photos)
    folder = arguments.out / code_digest(METHODS["mute"])
    folder.mkdir(parents=True, exist_ok=True)
    checks = [name for name in CHECKS if name != "kinds"]  # a breed has none
    print(f"| Method | {' | '.join(checks)} |\n|{'---|' * (len(checks) + 1)}")
    for chain in CHAINS:
        runs = []
        for concept in REPORTED["pets"]:
            path = folder / f"{'+'.join(chain)} {concept}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(chain, dataset, concept)))
            runs.append(json.loads(path.read_text()))
        title = " and ".join(METHODS[method].title for method in chain)
        dagger = " †" if METHODS[chain[0]].needs_retain_images else ""
        cells = (cell([run[check] for run in runs]) for check in checks)
        print(f"| {title}{dagger} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
