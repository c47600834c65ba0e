"""From the flags of `diet unlearn` to a task."""

from argparse import Namespace
from dataclasses import replace

from diet_core.cli.console import warn
from diet_core.cli.dataset_flags import chosen_dataset, retain_flag
from diet_core.config.registry import MethodSpec
from diet_core.data.class_names import name_key
from diet_core.data.dataset import BUILT_IN_CONCEPT
from diet_core.data.relocate import find_collection, rebuild_task
from diet_core.data.task import Task, build_task, retain_names
from diet_core.errors import DietError
from diet_core.records.run import Run


def chosen_task(arguments: Namespace, spec: MethodSpec, earlier: Run | None) -> Task:
    """Return the task for a method, which goes on from `earlier` if there is one."""
    if earlier is None:
        return _task(arguments, spec)
    names_pictures = arguments.forget or arguments.images or arguments.collection
    if not (spec.needs.shots or names_pictures):
        return _task_joining(earlier, arguments).after(earlier)
    return _task(arguments, spec).after(earlier)


def _task(arguments: Namespace, spec: MethodSpec) -> Task:
    retain = retain_flag(arguments)
    concepts = arguments.concept
    if concepts is None and (arguments.forget or arguments.images or arguments.collection):
        raise DietError("Name what to forget with --concept NAME.")
    if arguments.forget:
        if retain is None and spec.needs.names_to_keep:
            raise DietError("--forget needs --retain FILE, a file with the names to keep.")
        return Task.from_pictures(arguments.forget, concepts, retain)
    dataset = chosen_dataset(arguments)
    concepts = concepts or [BUILT_IN_CONCEPT]
    unknown = [name for name in concepts if not dataset.has_class(name)]
    if arguments.images is not None or arguments.collection is not None or not unknown:
        return build_task(dataset, concepts, retain)
    if spec.needs.shots:
        raise DietError(
            f"{spec.title} needs pictures of “{unknown[0]}”: give them with --forget or --images, "
            "or use --method mute, which needs only the name. Among the built-in classes, the "
            f"closest names are: {', '.join(dataset.closest_names(unknown[0]))}."
        )
    if retain is None and spec.needs.names_to_keep:
        raise DietError(
            f"There are no pictures of “{unknown[0]}”, so {spec.title} needs --retain FILE."
        )
    return build_task((), concepts, retain)


def _task_joining(earlier: Run, arguments: Namespace) -> Task:
    """Return a task on the earlier run's names, and its pictures if they are there."""
    metadata = earlier.metadata
    concepts = arguments.concept or metadata.concepts
    retain = retain_flag(arguments)
    try:
        measured = rebuild_task(metadata)
    except DietError:
        warn("The earlier run's pictures have moved, so this run is not measured on them.")
        measured = Task({}, metadata.retain)
    task = build_task((), concepts, retain or retain_names(concepts, metadata.retain)[0] or None)
    classes = {**find_collection(metadata, 0), **measured.retained_images}
    files = {name_key(name): own for name, own in classes.items()}
    return replace(
        task,
        concepts={name: files.get(name_key(name), ()) for name in task.concepts},
        retained_images=measured.retained_images,
        training_images={},  # or some of the test images would be set aside
        template=earlier.settings.template or task.template,
        chosen_shots=measured.chosen_shots,
        sources=measured.sources,
    )
