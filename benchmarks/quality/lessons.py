"""Check each lesson's text against its runs, made afresh with five seeds."""

from functools import partial

from benchmarks.registry import Table, Workplace, benchmark
from diet_core import unlearn
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.course.facts import RunFacts
from diet_core.course.lessons import LESSONS
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN, SEEDS
from diet_core.data.task import breeds_task
from diet_core.utils.progress import drain


@benchmark
def lessons(place: Workplace) -> Table:
    seeds = [place.once(f"lessons, seed {seed}", partial(_figures, seed)) for seed in SEEDS]
    return [
        ["Seed", *map(str, SEEDS)],
        ["DIET: kept, %", *(kept for kept, _ in seeds)],
        ["Lessons contradicted", *(contradicted for _, contradicted in seeds)],
    ]


def _figures(seed: int) -> tuple[str, str]:
    facts = {name: _facts_of(name, seed) for name in EXPERIMENTS}
    contradicted = [
        str(number)
        for number, lesson in enumerate(LESSONS.values(), 1)
        if not lesson.holds({**lesson.recorded(), **{name: facts[name] for name in lesson.runs}})
    ]
    return f"{100 * facts[FIRST_RUN].kept:.1f}", ", ".join(contradicted) or "none"


def _facts_of(name: str, seed: int) -> RunFacts:
    task = breeds_task()
    run = unlearn(task, EXPERIMENTS[name].settings.changed(seed=seed, precision="float32"))
    if any(lesson.is_audited and name in lesson.runs for lesson in LESSONS.values()):
        return RunFacts(run, drain(audit(run, AuditPictures.of_task(task))).findings)
    return RunFacts(run)
