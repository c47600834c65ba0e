"""What each `diet` command does with its flags."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

import diet_core
from diet_core.bench.grid import Bench, plan_cells, run_bench
from diet_core.bench.results import markdown_table, write_results
from diet_core.data import hub
from diet_core.data.collection import BUILT_IN_CONCEPT, Collection, built_in_collection
from diet_core.data.names import distinct_names, name_key, split_names
from diet_core.data.names_file import read_names_file
from diet_core.data.task import Task, collection_at, make_task, names_to_keep, task_in_collection
from diet_core.deploy import machine
from diet_core.deploy.space import Space, assemble
from diet_core.errors import DietError
from diet_core.evaluation.latent_map import with_latent_map
from diet_core.evaluation.verdict import judge, percent
from diet_core.methods import METHODS
from diet_core.paths import APP, replace_text, require_vacant
from diet_core.runs.record import ACCURACY_LABELS, Progress, ResultT, Run, Step, run_from
from diet_core.runs.repeat import candidate_files, task_of
from diet_core.runs.settings import DEFAULT_MODEL, Settings
from diet_core.runs.storage import load_run, save_run
from diet_core.viewer.audit_view import LIMITS, audit_board, change_text
from diet_core.viewer.report import board_html

EventT = TypeVar("EventT")


def unlearn(arguments: Namespace) -> None:
    settings = _settings(arguments)
    require_vacant(arguments.out)
    earlier = load_run(arguments.after) if arguments.after else None
    task = _task(arguments, settings)
    if earlier:
        task, footing = task.after(earlier), earlier.settings
        taken_over = {"model": footing.model, "depth": footing.depth}
        settings = Settings(**taken_over | settings.model_dump(exclude_unset=True))
    _run_and_save(task, settings, arguments)


def repeat(arguments: Namespace) -> None:
    require_vacant(arguments.out)
    first = load_run(arguments.run).scene
    task, settings = task_of(first, arguments.pictures), first.settings.for_this_machine()
    second = _run_and_save(task, settings, arguments).scene
    then, now = ({**s.environment, "precision": s.settings.precision} for s in (first, second))
    if differing := [key for key in now if then.get(key) != now[key]]:
        _warn(f"The first run had another {', '.join(differing)}, so its figures may differ.")


def audit(arguments: Namespace) -> None:
    if arguments.out:
        _require_writable(arguments.out)
    run = load_run(arguments.run)
    concepts = run.scene.names[: run.scene.concepts]
    keys, wanted = list(map(name_key, concepts)), name_key(arguments.concept or concepts[0])
    if wanted not in keys:
        raise DietError(f"This run forgot {run.scene.subject}, and not “{arguments.concept}”.")
    outside = collection_at(arguments.outside) if arguments.outside else None
    files = candidate_files(run.scene, arguments.pictures)
    from diet_core.audit import auditing

    done = with_progress(auditing.audit(run, files, keys.index(wanted), arguments.wording, outside))
    for each in done.findings:
        print(f"{each.question} {each.outcome.capitalize()}: {each.measure} {change_text(each)}")
        print(f"  {each.sentence}")
    print(LIMITS)
    if arguments.out:
        replace_text(arguments.out, board_html("audit", audit_board(done)))


def bench(arguments: Namespace) -> None:
    shared, (collection, _) = _settings(arguments), _collection(arguments)
    concepts = distinct_names(split_names(arguments.concepts or "")) or list(collection.classes)[:5]
    methods = _listed(arguments.methods or vars(arguments).get("method")) or list(METHODS)
    seeds = _listed(arguments.seeds) or [str(shared.seed)]
    plan = Bench(
        collection,
        plan_cells(concepts, methods, arguments.variants, seeds, shared),
        read_names_file(arguments.retain) if arguments.retain else None,
        arguments.audit,
        collection_at(arguments.outside) if arguments.outside else None,
    )
    rows = []
    try:
        for row in _showing_progress(run_bench(plan, arguments.out)):
            if not isinstance(row, Progress):
                rows.append(row)
                cell = "{concept}, {method}, {variant}, seed {seed}".format(**row)
                print(
                    f"[{len(rows)}/{len(plan.cells)}] {cell}: {row.get('error', 'done')}",
                    flush=True,
                )
    finally:
        if rows:
            write_results(rows, arguments.out)
    print(
        f"\n{markdown_table(rows)}Wrote results.csv, results.md and chart.html to {arguments.out}"
    )
    if all("error" in row for row in rows):
        raise DietError(f"Every cell failed. {rows[0]['error']}")


def embed(arguments: Namespace) -> None:
    _require_writable(arguments.out)
    embeddings = diet_core.embed(load_run(arguments.run), arguments.paths)
    # Given a name, NumPy would add ".npy" to it.
    with arguments.out.open("wb") as file:
        np.save(file, embeddings)
    print(f"Wrote {len(embeddings)} × {embeddings.shape[1]} embeddings to {arguments.out}")


def export(arguments: Namespace) -> None:
    diet_core.export_merged(load_run(arguments.run), arguments.out)
    print(f"Wrote the edited model to {arguments.out}")


def serve(_: Namespace) -> None:
    page = import_module(f"{APP.name}.server")
    page.serve(page.build())


def prepare(arguments: Namespace) -> None:
    models = [arguments.model] if arguments.model else machine.named_models() or [DEFAULT_MODEL]
    lines, warnings = machine.check(Settings(model=models[0]))
    print(*lines, sep="\n", flush=True)
    for warning in warnings:
        _warn(warning)
    for name in arguments.collection:
        _fetched(name)
    from diet_core.deploy.warming import warm

    for model in models:
        for event in _showing_progress(warm(Settings(model=model))):
            if isinstance(event, str):
                print(event, flush=True)
    print("Ready. The page now works without a network.")


def space(arguments: Namespace) -> None:
    plan = Space(
        arguments.name,
        arguments.hardware,
        arguments.private,
        arguments.update,
        os.environ.get("DIET_PASSWORD", ""),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch, "space")
        assemble(folder)
        print(plan.describe(folder), flush=True)
        print("Dry run: nothing was uploaded." if arguments.dry_run else plan.upload(folder))


def _settings(arguments: Namespace) -> Settings:
    return Settings(**{k: v for k, v in vars(arguments).items() if k in Settings.model_fields})


def _listed(text: str | None) -> list[str]:
    return list(dict.fromkeys((text or "").replace(",", " ").split()))


def _task(arguments: Namespace, settings: Settings) -> Task:
    retain = read_names_file(arguments.retain) if arguments.retain else None
    concepts = arguments.concept
    if concepts is None and (arguments.forget or arguments.images or arguments.collection):
        raise DietError("Name what to forget with --concept NAME.")
    if arguments.forget:
        if retain is None:
            raise DietError("--forget needs --retain FILE, a file with the names to keep.")
        if len(concepts) > 1:
            raise DietError("For several concepts, give --images DIR with a folder for each.")
        return Task.from_pictures(arguments.forget, concepts[0], retain)
    collection, source = _collection(arguments)
    concepts = concepts or [BUILT_IN_CONCEPT]
    by_words_alone = retain and not source and not settings.entry.rates
    if by_words_alone and names_to_keep(collection.classes, concepts)[0]:
        return make_task(dict.fromkeys(concepts, ()), retain or ())
    return replace(task_in_collection(collection, concepts, retain), sources=source)


def _collection(arguments: Namespace) -> tuple[Collection, tuple[str, ...]]:
    """With its place, unless it is the built-in one."""
    if arguments.images is not None:
        return collection_at(arguments.images), (str(Path(arguments.images).resolve()),)
    if arguments.collection is not None:
        hub_set = _fetched(arguments.collection)
        return hub.open_fetched(hub_set), (str(hub_set.folder),)
    return built_in_collection(), ()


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
            else:
                line.clear()
            yield event


def with_progress(work: Generator[Progress, None, ResultT]) -> ResultT:
    results = []

    def events() -> Iterator[Progress]:
        results.append((yield from work))

    list(_showing_progress(events()))
    return results[0]


def _require_writable(file: Path) -> None:
    if file.is_dir() or not file.resolve().parent.is_dir():
        raise DietError(f"Cannot write {file}. Name a file in a folder that exists.")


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
