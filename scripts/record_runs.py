"""Rebuild the recordings in assets/recordings, by running them, and check the lessons on them."""

import json
import shutil
import sys

from diet_core import unlearn
from diet_core.atomic_files import atomic_folder, write_atomically
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import audit
from diet_core.data.task import breeds_task
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.io.write_run import write_run
from diet_core.lessons import plane, recordings
from diet_core.lessons.catalogue import LESSONS
from diet_core.progress import drain


def main() -> None:
    task = breeds_task()
    audited = {name for lesson in LESSONS if lesson.is_audited for name in lesson.runs}
    for name, experiment in recordings.EXPERIMENTS.items():
        run = unlearn(task, experiment.settings.changed(precision="float32"))
        shutil.rmtree(recordings.FOLDER / name, ignore_errors=True)
        with atomic_folder(recordings.FOLDER / name) as draft:
            write_run(with_latent_map(run) if name == recordings.FIRST_RUN else run, draft)
            if name in audited:
                findings = drain(audit(run, AuditPictures.of_task(task))).findings
                recordings.write_findings(findings, draft)
        print(name, run.after)
    write_atomically(recordings.PLANE_FILE, json.dumps(plane.descend()) + "\n")
    if wrong := [lesson.title for lesson in LESSONS if not lesson.holds(lesson.recorded())]:
        sys.exit(f"The new recordings contradict these lessons: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
