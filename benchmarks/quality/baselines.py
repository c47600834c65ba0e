"""Whether each baseline's defaults forget further breeds, in small groups of look-alikes."""

from functools import partial
from statistics import mean

from benchmarks.quality.concepts import dataset_for
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Settings, Task
from diet_core.data.task import build_task
from diet_core.methods import METHODS
from diet_core.training.pipeline import train
from diet_core.utils.progress import drain

# Each is forgotten in turn, among the others of its group.
GROUPS = [
    ["newfoundland", "leonberger", "saint bernard", "great pyrenees", "keeshond", "samoyed", "pug"],
    ["ragdoll", "birman", "persian", "siamese", "shiba inu", "pomeranian", "chihuahua"],
]


def named_and_kept(task: Task, settings: Settings) -> tuple[float, float]:
    run = drain(train(task, settings, measure_epochs=False))
    return run.after.forget_heldout or 0, (run.after.retain or 0) / (run.before.retain or 1)


def tasks_of(place: Workplace, groups: list[list[str]]) -> list[Task]:
    pets = dataset_for("pets", place.photos)
    return [build_task(pets, concept, group) for group in groups for concept in group]


@benchmark
def baselines(place: Workplace) -> Table:
    table = [["Method", "Named", "Named, worst breed", "Kept"]]
    for name, spec in METHODS.items():
        if spec.trains and not spec.needs.gated:
            settings = Settings(method=name, precision="float32")
            results = [
                place.once(f"{name} on {task.class_names}", partial(named_and_kept, task, settings))
                for task in tasks_of(place, GROUPS)
            ]
            named, kept = zip(*results, strict=True)
            figures = (mean(named), max(named), mean(kept))
            table.append([spec.title, *(f"{100 * figure:.1f}" for figure in figures)])
    return table
