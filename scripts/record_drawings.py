"""Rebuild assets/recordings/drawings, with the default seed and steps. Run record_runs first."""

import sys

from diet_core.course.lessons import LESSONS
from diet_core.course.recordings import (
    DRAWING_EXAMPLES,
    DRAWN_RUNS,
    EXAMPLE_MODEL,
    recorded_run,
    write_sheet,
)
from diet_core.drawing.experiments import Removal, draw_forgetting, draw_removals
from diet_core.drawing.sheet import DrawingSettings
from diet_core.utils.progress import drain


def main() -> None:
    for name, run_name in DRAWN_RUNS.items():
        run = recorded_run(run_name)
        settings = DrawingSettings(model=run.settings.model)
        write_sheet(drain(draw_forgetting(run, 0, settings)), name)
    for name, example in DRAWING_EXAMPLES.items():
        removals = list(map(Removal.read, example.removals))
        work = draw_removals(example.prompt, removals, DrawingSettings(model=EXAMPLE_MODEL))
        write_sheet(drain(work), name)
    if wrong := [
        lesson.title for lesson in LESSONS.values() if not lesson.holds(lesson.recorded())
    ]:
        sys.exit(f"The new recordings contradict these lessons: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
