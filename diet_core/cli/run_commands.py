"""The commands that make a run or use one: unlearn, repeat, embed and export."""

from argparse import Namespace

import numpy as np

from diet_core.api import embed, export_merged, load_run, save_run
from diet_core.atomic_files import require_empty_folder
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.dataset_flags import chosen_dataset, retain_flag
from diet_core.cli.output_files import require_replaceable
from diet_core.cli.setting_flags import given_settings
from diet_core.config.settings import Settings
from diet_core.data.class_names import some_of
from diet_core.data.dataset import BUILT_IN_CONCEPT
from diet_core.data.relocate import rebuild_task
from diet_core.data.task import Task, build_task
from diet_core.errors import DietError
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge, percent, pluralize
from diet_core.models.hardware import unused_gpu_hint
from diet_core.models.loading import load_backbone
from diet_core.records.epoch_log import ACCURACY_LABELS
from diet_core.records.run import Run
from diet_core.training.pipeline import train


def unlearn_command(arguments: Namespace) -> None:
    given = given_settings(arguments)
    settings = Settings(**given)
    require_empty_folder(arguments.out)
    earlier = load_run(arguments.after) if arguments.after else None
    task = _task(arguments, settings)
    if earlier:
        task = task.after(earlier)
        taken_over = {"model": earlier.settings.model, "depth": earlier.settings.depth}
        settings = Settings(**taken_over | given)
    say(_understood(task))
    _train_and_save(task, settings, arguments)


def repeat_command(arguments: Namespace) -> None:
    require_empty_folder(arguments.out)
    first = load_run(arguments.run).metadata
    settings = first.settings.changed(precision=first.settings.portable_precision)
    task = rebuild_task(first, arguments.pictures)
    second = _train_and_save(task, settings, arguments).metadata

    then, now = (
        {**each.environment, "precision": each.settings.precision} for each in (first, second)
    )
    if load_backbone(settings.model).has_fingerprint(first.model_fingerprint):
        del now["model_fingerprint"]  # the two may be of different format versions
    if differing := [key for key in now if then.get(key) != now[key]]:
        warn(f"The first run had another {', '.join(differing)}, so its figures may differ.")


def embed_command(arguments: Namespace) -> None:
    require_replaceable(arguments.out, np.lib.format.MAGIC_PREFIX, "a NumPy file")
    embeddings = embed(load_run(arguments.run), arguments.paths)
    # Given a name, NumPy would add ".npy" to it.
    with arguments.out.open("wb") as file:
        np.save(file, embeddings)
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export_command(arguments: Namespace) -> None:
    export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


def _task(arguments: Namespace, settings: Settings) -> Task:
    retain = retain_flag(arguments)
    concepts = arguments.concept
    if concepts is None and (arguments.forget or arguments.images or arguments.collection):
        raise DietError("Name what to forget with --concept NAME.")
    if arguments.forget:
        if retain is None:
            raise DietError("--forget needs --retain FILE, a file with the names to keep.")
        return Task.from_pictures(arguments.forget, concepts, retain)
    dataset = chosen_dataset(arguments)
    concepts = concepts or [BUILT_IN_CONCEPT]
    # A closed form can forget a concept of which there are no images.
    needs_no_images = retain and not dataset.sources and not settings.method_spec.trains
    if needs_no_images and not all(map(dataset.has_class, concepts)):
        return build_task((), concepts, retain)
    return build_task(dataset, concepts, retain)


def _understood(task: Task) -> str:
    concepts = (f"“{name}” ({pluralize(len(own), 'file')})" for name, own in task.concepts.items())
    kept = f"{pluralize(len(task.retain), 'name')}: {some_of(task.retain)}"
    return f"Forgetting {', '.join(concepts)}, and keeping {kept}."


def _train_and_save(task: Task, settings: Settings, arguments: Namespace) -> Run:
    if hint := unused_gpu_hint():
        warn(hint)
    run = with_progress(train(task, settings))
    save_run(with_latent_map(run) if arguments.map else run, arguments.out)
    _print_verdict(run)
    print(f"Saved. Open {arguments.out / 'report.html'}")
    return run


def _print_verdict(run: Run) -> None:
    verdict = judge(run)
    print(f"{verdict.headline}.")
    for name, label in ACCURACY_LABELS.items():
        before = getattr(run.before, name)
        if before is not None:
            print(f"  {label:<18}{percent(before):>5} -> {percent(getattr(run.after, name))}")
    for note in verdict.notes:
        print(note)
    for warning in verdict.warnings:
        warn(warning)
