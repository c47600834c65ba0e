"""Rebuild the site's recordings in assets/recordings/explorer, by running them.

    python -m scripts.record_explorer

A breed's runs share one seed, the typical one by the rule of record_runs.py.
"""

from diet_core import Settings, unlearn
from diet_core.course import site
from diet_core.course.recordings import SEEDS
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import build_task
from scripts.record_runs import typical_run


def main() -> None:
    for breed in site.EXPLORER_BREEDS:
        task = build_task(breeds_dataset(), breed)
        tried = [unlearn(task, Settings(seed=seed, precision="float32")) for seed in SEEDS]
        seed = typical_run(tried).settings.seed
        runs = {
            choice: unlearn(task, settings.changed(seed=seed, precision="float32"))
            for choice, settings in site.choices(breed)
        }
        site.write_recording(breed, runs)
        print(f"{breed}: {len(runs)} runs with seed {seed}", flush=True)


if __name__ == "__main__":
    main()
