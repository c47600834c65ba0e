"""Rebuild the recordings in assets/recordings, by running them, and check the lessons on them.

    python -m scripts.record_runs               all of them
    python -m scripts.record_runs mute guarded  only these

All recordings have one seed, so that they share their shots. It is the typical one: of five, that
whose default DIET run has the median retained accuracy. It is chosen whenever the first run is
recorded, and if it has changed, all are recorded again.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Sequence

from diet_core import Run, unlearn
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.course import plane, recordings
from diet_core.course.lessons import LESSONS
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN, SEEDS
from diet_core.data.task import breeds_task
from diet_core.figures.latent_map import with_latent_map
from diet_core.io.run_folder import write_run
from diet_core.utils.atomic_files import atomic_folder, write_files
from diet_core.utils.progress import drain

_AUDITED = {name for lesson in LESSONS.values() if lesson.is_audited for name in lesson.runs}


def run_experiment(name: str, seed: int) -> Run:
    settings = EXPERIMENTS[name].settings.changed(seed=seed, precision="float32")
    return unlearn(breeds_task(), settings)


def typical_run(runs: Sequence[Run]) -> Run:
    """Return the run with the median retained accuracy. Of several, the first is taken."""
    median = sorted(run.after.retain or 0 for run in runs)[len(runs) // 2]
    return next(run for run in runs if (run.after.retain or 0) == median)


def record(name: str, run: Run) -> None:
    # The slow parts come first, so that an interruption leaves the earlier recording.
    if name == FIRST_RUN:
        run = with_latent_map(run)
    pictures = AuditPictures.of_task(breeds_task())
    findings = drain(audit(run, pictures)).findings if name in _AUDITED else ()
    shutil.rmtree(recordings.FOLDER / name, ignore_errors=True)
    with atomic_folder(recordings.FOLDER / name) as draft:
        write_run(run, draft)
        if findings:
            recordings.write_findings(findings, draft)
    print(f"{name}, seed {run.settings.seed}: {run.after}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}")
    names = parser.parse_args(argv).names or list(EXPERIMENTS)
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        parser.error(f"there is no recording called {unknown[0]}")

    if FIRST_RUN in names:
        first = typical_run([run_experiment(FIRST_RUN, seed) for seed in SEEDS])
        seed = first.settings.seed
        if set(names) != set(EXPERIMENTS) and seed != recordings.recorded_seed():
            print(f"The typical seed is now {seed}, so every run is recorded again.")
            names = list(EXPERIMENTS)
        record(FIRST_RUN, first)
        write_files({recordings.PLANE_FILE: json.dumps(plane.descend()) + "\n"}, force=True)
    else:
        seed = recordings.recorded_seed()
    for name in names:
        if name != FIRST_RUN:
            record(name, run_experiment(name, seed))

    recordings.recorded_run.cache_clear()
    if wrong := [
        lesson.title for lesson in LESSONS.values() if not lesson.holds(lesson.recorded())
    ]:
        sys.exit(f"The new recordings contradict these lessons: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
