"""The commands that make a run or use one: unlearn, repeat, embed and export."""

from argparse import Namespace

from diet_core.api import embed, export_merged, load_run, save_run
from diet_core.atomic_files import require_empty_folder, require_file_place, write_files
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.setting_flags import given_settings
from diet_core.cli.task_flags import chosen_task
from diet_core.config.settings import Settings
from diet_core.data.relocate import rebuild_task
from diet_core.data.task import Task
from diet_core.data.text_files import read_queries
from diet_core.drawing.files import npy_bytes
from diet_core.errors import DietError
from diet_core.evaluation.embedding import embed_texts
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge
from diet_core.io.base_model import load_base_model
from diet_core.io.migration import current_fingerprint, remark_on_run
from diet_core.models.hardware import unused_gpu_hint
from diet_core.models.loading import load_backbone
from diet_core.phrasing import percent, pluralize, some_of
from diet_core.records.epoch_log import ACCURACY_LABELS
from diet_core.records.run import Run
from diet_core.training.pipeline import train


def unlearn_command(arguments: Namespace) -> None:
    given = given_settings(arguments)
    settings = Settings(**given)
    require_empty_folder(arguments.out)
    earlier = load_run(arguments.after) if arguments.after else None
    task = chosen_task(arguments, settings.method_spec, earlier)
    if earlier:
        taken_over = {"model": earlier.settings.model, "depth": earlier.settings.depth}
        settings = Settings(**taken_over | given)
    say(_understood(task))
    _train_and_save(task, settings, arguments)


def repeat_command(arguments: Namespace) -> None:
    require_empty_folder(arguments.out)
    run = load_run(arguments.run)
    if run.policy:
        raise DietError(
            f"{arguments.run} was built from a policy. Make it again with `diet build`."
        )
    first = run.metadata
    settings = first.settings.changed(precision=first.settings.portable_precision)
    task = rebuild_task(first, arguments.pictures)
    if remark := remark_on_run(first):
        warn(f"{remark} This repeats the run's task with the present method.")
    second = _train_and_save(task, settings, arguments).metadata

    then, now = (
        {**each.environment, "precision": each.settings.precision} for each in (first, second)
    )
    backbone = load_backbone(settings.model)
    then["model_fingerprint"] = current_fingerprint(first.model_fingerprint, backbone)
    if differing := [key for key in now if then.get(key) != now[key]]:
        warn(f"The first run had another {', '.join(differing)}, so its figures may differ.")


def embed_command(arguments: Namespace) -> None:
    require_file_place(arguments.out, force=arguments.force)
    run = load_run(arguments.run)
    if arguments.text:
        queries = read_queries(arguments.text)
        embeddings = embed_texts(load_base_model(run), run.result.edit, queries)
    else:
        embeddings = embed(run, arguments.paths)
    write_files({arguments.out: npy_bytes(embeddings)}, force=arguments.force)
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export_command(arguments: Namespace) -> None:
    export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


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
    for note in verdict.notes:
        print(note)
    for warning in verdict.warnings:
        warn(warning)
