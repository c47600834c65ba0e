"""The commands that make a run or use one: unlearn, repeat, embed and export."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from diet_core.api import embed, export_merged, load_run, save_run
from diet_core.atomic_files import require_empty_folder
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.dataset_flags import chosen_dataset, retain_flag
from diet_core.cli.output_files import require_replaceable
from diet_core.cli.setting_flags import given_settings
from diet_core.config.settings import Settings
from diet_core.data.class_names import name_key, some_of
from diet_core.data.dataset import BUILT_IN_CONCEPT
from diet_core.data.relocate import rebuild_task
from diet_core.data.task import Task, build_task, retain_names
from diet_core.data.text_files import read_queries
from diet_core.errors import DietError
from diet_core.evaluation.embedding import embed_texts
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge, percent, pluralize
from diet_core.methods.guarded import GUARDED_HAS_CHANGED
from diet_core.models.base_model import load_base_model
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
    names_pictures = arguments.forget or arguments.images or arguments.collection
    if earlier and settings.method_spec.edits_text and not names_pictures:
        task = _task_joining(earlier, arguments)
    else:
        task = _task(arguments, settings)
    if earlier:
        task = task.after(earlier)
        taken_over = {"model": earlier.settings.model, "depth": earlier.settings.depth}
        settings = Settings(**taken_over | given)
    say(_understood(task))
    _train_and_save(task, settings, arguments)


def repeat_command(arguments: Namespace) -> None:
    require_empty_folder(arguments.out)
    run = load_run(arguments.run)
    first = run.metadata
    settings = first.settings.changed(precision=first.settings.portable_precision)
    task = rebuild_task(first, arguments.pictures)
    if settings.method == "guarded" and not run.result.neighbours:
        warn(f"{GUARDED_HAS_CHANGED} This repeats the run's task with the present method.")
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
    run = load_run(arguments.run)
    if arguments.text:
        queries = read_queries(arguments.text)
        embeddings = embed_texts(load_base_model(run), run.result.edit, queries)
    else:
        embeddings = embed(run, arguments.paths)
    # Given a name, NumPy would add ".npy" to it.
    with arguments.out.open("wb") as file:
        np.save(file, embeddings)
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export_command(arguments: Namespace) -> None:
    export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


def _task(arguments: Namespace, settings: Settings) -> Task:
    spec = settings.method_spec
    retain = retain_flag(arguments)
    concepts = arguments.concept
    if concepts is None and (arguments.forget or arguments.images or arguments.collection):
        raise DietError("Name what to forget with --concept NAME.")
    if arguments.forget:
        if retain is None and not spec.edits_text:
            raise DietError("--forget needs --retain FILE, a file with the names to keep.")
        return Task.from_pictures(arguments.forget, concepts, retain)
    dataset = chosen_dataset(arguments)
    concepts = concepts or [BUILT_IN_CONCEPT]
    unknown = [name for name in concepts if not dataset.has_class(name)]
    if arguments.images is not None or arguments.collection is not None or not unknown:
        return build_task(dataset, concepts, retain)
    if spec.needs_shots:
        raise DietError(
            f"{spec.title} needs pictures of “{unknown[0]}”: give them with --forget or --images. "
            "--method mute needs only the name. The built-in classes are: "
            f"{', '.join(dataset.classes)}."
        )
    if retain is None and not spec.edits_text:
        raise DietError(
            f"There are no pictures of “{unknown[0]}”, so {spec.title} needs --retain FILE."
        )
    return build_task((), concepts, retain)


def _task_joining(earlier: Run, arguments: Namespace) -> Task:
    """Return Mute's task on the earlier run's names, and its pictures if they are there."""
    metadata = earlier.metadata
    concepts = arguments.concept or metadata.concepts
    retain = retain_flag(arguments)
    try:
        measured = rebuild_task(metadata)
    except DietError:
        warn("The earlier run's pictures have moved, so this run is not measured on them.")
        measured = Task({}, metadata.retain)
    task = build_task((), concepts, retain or retain_names(concepts, metadata.retain)[0] or None)
    files = {name_key(name): own for name, own in measured.retained_images.items()}
    return replace(
        task,
        concepts={name: files.get(name_key(name), ()) for name in task.concepts},
        retained_images=measured.retained_images,
        template=earlier.settings.template or task.template,
        chosen_shots=measured.chosen_shots,
        sources=measured.sources,
    )


def _understood(task: Task) -> str:
    concepts = [f"“{name}” ({pluralize(len(own), 'file')})" for name, own in task.concepts.items()]
    kept = f"{pluralize(len(task.retain), 'name')}: {some_of(task.retain)}"
    return f"Forgetting {some_of(concepts)}, and keeping {kept if task.retain else 'the rest'}."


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
    gated = [each for each in run.result.neighbours if each.gate is not None]
    closest = sorted((each for each in gated if not each.is_caught), key=lambda e: -(e.gate or 0))
    if closest:
        print(f"The nearest queries that still work: {some_of([each.text for each in closest])}.")
    for note in verdict.notes:
        print(note)
    for warning in verdict.warnings:
        warn(warning)
