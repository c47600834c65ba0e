"""Turn command-line flags into settings, datasets and tasks, and load plug-ins."""

import argparse
import hashlib
import sys
import traceback
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic.fields import FieldInfo

from diet_core.cli.console import say, warn, with_progress
from diet_core.data import hub
from diet_core.data.class_names import name_key
from diet_core.data.class_names_file import read_class_names
from diet_core.data.dataset import BUILT_IN_CONCEPT, Dataset, built_in_dataset
from diet_core.data.labelling import load_dataset
from diet_core.data.relocate import find_collection, rebuild_task
from diet_core.data.task import Task, build_task, retain_names
from diet_core.methods import METHODS
from diet_core.records import method_registry
from diet_core.records.method_registry import TRAINING_SETTINGS, MethodSpec
from diet_core.records.run import Run
from diet_core.records.settings import CommonSettings, Settings
from diet_core.utils.errors import DietError, first_line

# Marks the settings among the parsed arguments, so that none can collide with another flag.
_PREFIX = "setting "


def load_plugin(path: Path) -> None:
    """Import the file as a module of its own, and refuse it if it registers no method."""
    if not path.is_file():
        raise DietError(f"The plug-in {path} does not exist. Give a Python file.")
    path = path.resolve()
    name = f"diet_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # As under `python FILE`, it may import the modules beside it.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    before = dict(METHODS)
    try:
        # Compiled anew, as cached bytecode misses an edit of the same length in the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:  # the author's code may raise anything
        raise DietError(_plugin_failure(error, path)) from error
    if all(before.get(method) is registered for method, registered in METHODS.items()):
        raise DietError(
            f'The plug-in {path.name} registers no method. Put @register_method("name") on a class.'
        )


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each setting and hyperparameter. Settings converts and checks the values."""
    common = parser.add_argument_group("settings")
    defaults = Settings()
    for name, field in CommonSettings.model_fields.items():
        description = f"One of {', '.join(METHODS)}." if name == "method" else field.description
        scope = f" for {defaults.method}" if name in TRAINING_SETTINGS else ""
        _add_flag(common, name, field, description, getattr(defaults, name), scope)

    specific = parser.add_argument_group("settings that only the methods in brackets read")
    for name, field in method_registry.hyperparameter_fields().items():
        methods = method_registry.methods_reading(name)
        description = f"[{', '.join(methods)}] {field.description or ''}"
        scope = f" for {methods[0]}" if len(methods) > 1 else ""
        _add_flag(specific, name, field, description, field.default, scope)


def given_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings that the flags gave."""
    return {
        key.removeprefix(_PREFIX): value
        for key, value in vars(arguments).items()
        if key.startswith(_PREFIX)
    }


def chosen_dataset(arguments: Namespace) -> Dataset:
    """Return the dataset of --images or --collection, or else the built-in one."""
    if arguments.images is not None:
        dataset = load_dataset(arguments.images, arguments.class_names)
        say(dataset.describe())
        return dataset
    if arguments.collection is not None:
        return fetch_collection(arguments.collection)
    return built_in_dataset()


def outside_flag(arguments: Namespace) -> Dataset | None:
    return load_dataset(arguments.outside) if arguments.outside else None


def retain_flag(arguments: Namespace) -> list[str] | None:
    return read_class_names(arguments.retain) if arguments.retain else None


def fetch_collection(name: str) -> Dataset:
    """Show a collection's terms of use, and download it unless it is already on disk."""
    terms, work = hub.collection(name)
    say(terms)
    return with_progress(work)


def chosen_task(arguments: Namespace, spec: MethodSpec, earlier: Run | None) -> Task:
    """Return the task for a method, starting from the `earlier` run's edit if there is one."""
    if earlier and not (spec.needs.shots or _has_picture_flags(arguments)):
        return _task_from_earlier(earlier, arguments).after(earlier)
    task = _task(arguments, spec)
    return task.after(earlier) if earlier else task


def _has_picture_flags(arguments: Namespace) -> bool:
    return bool(arguments.forget or arguments.images or arguments.collection)


def _task(arguments: Namespace, spec: MethodSpec) -> Task:
    retain = retain_flag(arguments)
    concepts = arguments.concept
    if concepts is None and _has_picture_flags(arguments):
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


def _task_from_earlier(earlier: Run, arguments: Namespace) -> Task:
    """Return a task for a method without shots, measured on the earlier run's pictures if found."""
    metadata = earlier.metadata
    concepts = arguments.concept or metadata.concepts
    retain = retain_flag(arguments)
    try:
        earlier_task = rebuild_task(metadata)
    except DietError:
        warn("The earlier run's pictures have moved, so this run is not measured on them.")
        earlier_task = Task({}, metadata.retain)
    task = build_task((), concepts, retain or retain_names(concepts, metadata.retain)[0] or None)
    classes = {**find_collection(metadata, 0), **earlier_task.retained_images}
    files = {name_key(name): pictures for name, pictures in classes.items()}
    return replace(
        task,
        concepts={name: files.get(name_key(name), ()) for name in task.concepts},
        retained_images=earlier_task.retained_images,
        training_images={},  # otherwise some of the test images would be set aside
        template=earlier.settings.template or task.template,
        chosen_shots=earlier_task.chosen_shots,
        sources=earlier_task.sources,
    )


def _add_flag(
    group: Any, name: str, field: FieldInfo, description: str | None, default: Any, scope: str
) -> None:
    flag = f"--{name.replace('_', '-')}"
    text = f"{description}"
    if default not in (None, ""):
        text += f" Default{scope}: {default}."
    options: dict[str, Any] = {"metavar": name.upper()}
    if field.annotation is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif method_registry.display_option(field, "repeatable"):
        options = {"action": "append", "metavar": "TEXT"}
        text += " The flag may be repeated."
    try:
        group.add_argument(
            flag,
            dest=_PREFIX + name,
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
            **options,
        )
    except argparse.ArgumentError:
        raise DietError(
            f"The command has a flag {flag} already. Rename that hyperparameter."
        ) from None


def _plugin_failure(error: Exception, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    heading = f"The plug-in {path.name} failed" + (f" on line {lines[-1]}" if lines else "")
    if isinstance(error, DietError):
        return f"{heading}: {error}"
    return f"{heading}: {type(error).__name__}: {first_line(error)}"
