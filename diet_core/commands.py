"""What each `diet` command does with its flags."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import TypeVar

import numpy as np
from tqdm import tqdm

import diet_core
from diet_core.data import hub
from diet_core.data.collection import BUILT_IN_CONCEPT
from diet_core.data.names import read_names_file
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge, percent
from diet_core.paths import IS_INSTALLED, require_vacant
from diet_core.runs.record import ACCURACY_LABELS, Progress, Run, Step, run_from
from diet_core.runs.repeat import task_of_saved_run
from diet_core.runs.settings import Settings
from diet_core.runs.storage import load_run, read_summary, save_run

EventT = TypeVar("EventT")


def unlearn(arguments: Namespace) -> None:
    settings = _settings(arguments)
    require_vacant(arguments.out)
    _run_and_save(_task(arguments), settings, arguments)


def repeat(arguments: Namespace) -> None:
    require_vacant(arguments.out)
    run = _run_and_save(*task_of_saved_run(arguments.run, arguments.pictures), arguments)
    recorded = read_summary(arguments.run).get("environment", {})
    if differing := [key for key, now in run.scene.environment.items() if recorded.get(key) != now]:
        _warn(f"The first run had another {', '.join(differing)}, so its figures may differ.")


def embed(arguments: Namespace) -> None:
    if arguments.out.is_dir() or not arguments.out.resolve().parent.is_dir():
        raise DietError(f"Cannot write {arguments.out}. Name a file in a folder that exists.")
    embeddings = diet_core.embed(load_run(arguments.run), arguments.paths)
    # Given a name, NumPy would add ".npy" to it.
    with arguments.out.open("wb") as file:
        np.save(file, embeddings)
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export(arguments: Namespace) -> None:
    diet_core.export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


def serve(_: Namespace) -> None:
    package = "diet_app" if IS_INSTALLED else "app"
    page = import_module(f"{package}.server")
    page.serve(page.build())


def _settings(arguments: Namespace) -> Settings:
    return Settings(**{k: v for k, v in vars(arguments).items() if k in Settings.model_fields})


def _task(arguments: Namespace) -> Task:
    retain = read_names_file(arguments.retain) if arguments.retain else None
    if arguments.forget is arguments.images is arguments.collection is None:
        concept = BUILT_IN_CONCEPT if arguments.concept is None else arguments.concept
        return Task.built_in(concept, retain)
    if arguments.concept is None:
        raise DietError("Name what to forget with --concept NAME.")
    if arguments.forget:
        if retain is None:
            raise DietError("--forget needs --retain FILE, a file with the names to keep.")
        return Task.from_pictures(arguments.forget, arguments.concept, retain)
    if arguments.images is not None:
        return Task.from_folders(arguments.images, arguments.concept, retain)
    hub_set = _fetched(arguments.collection)
    task = Task.from_folders(hub_set.folder, arguments.concept, retain)
    return replace(task, template=hub_set.template)


def _fetched(name: str) -> hub.HubSet:
    if name not in hub.HUB_SETS:
        raise DietError(f"There is no collection {name}. Choose from {', '.join(hub.HUB_SETS)}.")
    hub_set = hub.HUB_SETS[name]
    print(hub_set.terms, flush=True)
    list(_showing_progress(hub.fetch(hub_set)))
    return hub_set


def _run_and_save(task: Task, settings: Settings, arguments: Namespace) -> Run:
    # Only now, so that bad input is refused without the seconds that this import takes.
    from diet_core.runs.pipeline import run_events

    run = run_from(_showing_progress(run_events(task, settings), settings.epochs))
    save_run(with_latent_map(run) if arguments.map else run, arguments.out)
    _print_verdict(run)
    print(f"Saved. Open {arguments.out / 'report.html'}")
    return run


def _showing_progress(events: Iterable[EventT], epochs: int = 0) -> Iterator[EventT]:
    """Pass the events on, with a bar if there is a terminal to see it."""
    with tqdm(disable=None, leave=False, bar_format="{desc}") as line:
        for event in events:
            shown = Progress("Training", event.epoch, epochs) if isinstance(event, Step) else event
            if isinstance(shown, Progress):
                line.set_description_str(str(shown))
            yield event


def _print_verdict(run: Run) -> None:
    verdict = judge(run)
    print(f"{verdict.headline}.")
    for field, label in ACCURACY_LABELS.items():
        before, after = getattr(run.before, field), getattr(run.after, field)
        if before is not None:
            print(f"  {label:<18}{percent(before):>5} -> {percent(after)}")
    for note in verdict.notes:
        print(note)
    for warning in verdict.warnings:
        _warn(warning)


def _warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)
