"""From a task to a run. `run_events` is the one training generator, and `collect_run` drains it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.errors import DietError, explain_out_of_memory
from diet_core.evaluation.accuracy import similarity
from diet_core.methods.base import ClosedFormMethod, TextMethod
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import EditedTower
from diet_core.models.loading import preload_libraries
from diet_core.preemption import work_clock
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.neighbour import Neighbour
from diet_core.records.run import DamageCheck, Event, Run, RunResult
from diet_core.subspaces.projection import ProjectedTower
from diet_core.training.monitoring import Measurer, Monitor
from diet_core.training.preparation import PreparedTask, prepare
from diet_core.training.requirements import without_synonyms
from diet_core.training.trainer import Trainer

Events = Generator[Event, None, None]


def train(
    task: Task,
    settings: Settings,
    *,
    measure_epochs: bool = True,
    cache: FeatureCache | None = None,
) -> Work[Run]:
    """Make a run in this process."""
    return collect_run(run_events(task, settings, measure_epochs=measure_epochs, cache=cache))


def collect_run(events: Events, on_update: Callable[[Run], None] = lambda _: None) -> Work[Run]:
    """Fold events into a Run, which `on_update` is shown each time that it grows."""
    run: Run | None = None
    with closing(events):
        for event in events:
            if isinstance(event, Progress):
                yield event
                continue
            earlier = run.epoch_logs if run else ()
            if isinstance(event, RunMetadata):
                run = Run(event, earlier)
            assert run is not None
            if isinstance(event, EpochLog):
                logs = (*earlier[: event.epoch], event, *earlier[event.epoch + 1 :])
                run = replace(run, epoch_logs=logs)
            elif isinstance(event, RunResult):
                run = replace(run, result_if_finished=event)
            on_update(run)
            if isinstance(event, EpochLog):
                phase = "Measuring" if event.epoch < len(earlier) else "Training"
                yield Progress(phase, event.epoch, run.settings.epochs)
    if run is None:
        raise DietError("The run ended before training began.")
    return run


def run_events(
    task: Task,
    settings: Settings,
    should_stop: Callable[[], bool] = lambda: False,
    *,
    measure_epochs: bool = True,
    preview: bool = False,
    cache: FeatureCache | None = None,
) -> Events:
    """Yield Progress, then RunMetadata, an EpochLog for each epoch from 0, and a RunResult.

    Once `should_stop()` is true, training ends and the model is measured as it stands.
    Closing the generator abandons the run at once. Without `measure_epochs`, held-out and
    retained accuracy are known only before and after.

    With `preview`, training does not wait for test images that are yet to be encoded. The first
    RunMetadata then has `pending`, and it and the EpochLogs so far come again once those are there.
    """
    task = without_synonyms(task)
    spec = settings.method_spec
    with explain_out_of_memory():
        prepared = yield from prepare(task, settings, cache, shots_first=preview and spec.trains)
        yield prepared.metadata
        if spec.trains:
            preload_libraries()  # or their import would count as training time
            yield from _train(prepared, should_stop, measure_epochs)
        elif spec.edits_text:
            yield from _edit_text(prepared, spec.method_class())
        else:
            yield from _project(prepared, spec.method_class())


def _train(prepared: PreparedTask, should_stop: Callable[[], bool], measure_epochs: bool) -> Events:
    texts = prepared.texts_by(prepared.split_point.backbone)
    method_class = prepared.metadata.settings.method_spec.method_class
    trainer = Trainer(method_class, prepared.method_inputs(), texts)
    model = trainer.model
    monitor = Monitor(prepared, model, texts)
    logs: list[EpochLog] = []

    while (ending := trainer.ending(should_stop)) is None:
        if monitor.is_full:
            prepared = yield from prepared.completed()
            yield from monitor.begin(prepared, logs)
        if measure_epochs:
            yield from monitor.note(trainer.epoch)
        for event in trainer.train_epoch():
            if isinstance(event, EpochLog):
                logs.append(event)
                event = monitor.measured(event)
            yield event

    started = work_clock()
    log, shot_embeddings = trainer.final_log()
    seconds = work_clock() - started
    if monitor.is_waiting:
        yield log
        prepared = yield from prepared.completed()
        yield from monitor.begin(prepared, logs)

    yield Progress("Measuring the result")
    embeddings = yield from monitor.whole.embed(model)
    started = work_clock()
    damage_check = _check_damage(prepared, model)
    seconds += work_clock() - started + monitor.seconds
    yield monitor.whole.add_to(log, embeddings, texts)
    edit = _whole_edit(model.edit(), prepared)
    yield RunResult(
        image_embeddings=np.concatenate([shot_embeddings, embeddings]),
        edit=edit,
        ending=ending,
        optimizer_steps=trainer.schedule.steps,
        train_seconds=trainer.seconds,
        evaluate_seconds=seconds,
        damage_check=damage_check,
        text_embeddings=texts if edit.changes_texts else None,
        neighbours=tuple(trainer.method.held_names),
        sentence_check=(yield from prepared.check_sentences(edit)),
    )


def _project(prepared: PreparedTask, method: ClosedFormMethod) -> Events:
    started = work_clock()
    model = ProjectedTower(prepared.split_point, method.subspace(prepared.method_inputs()))
    yield from _closed_form(prepared, model, model.edit(), work_clock() - started)


def _edit_text(prepared: PreparedTask, method: TextMethod) -> Events:
    started = work_clock()
    edit, neighbours = yield from method.edit(prepared.text_inputs())
    seconds = work_clock() - started
    split_point = prepared.split_point
    model = EditedTower(replace(split_point, backbone=split_point.backbone.edited(edit)))
    yield from _closed_form(prepared, model, edit, seconds, neighbours)


def _closed_form(
    prepared: PreparedTask,
    model: EditedTower,
    edit: Edit,
    seconds: float,
    neighbours: Sequence[Neighbour] = (),
) -> Events:
    """Measure a closed form. Before and after stand as epochs 0 and 1, for the same figures."""
    metadata = prepared.metadata
    started = work_clock()
    after = model.embed(prepared.split_point.in_batches(prepared.features))
    texts = prepared.texts_by(model.split_point.backbone)
    damage_check = _check_damage(prepared, model)
    evaluated = work_clock()

    shots = metadata.count("shot")
    measurer = Measurer(prepared)
    sides = ((metadata.image_embeddings, metadata.text_embeddings), (after, texts))
    for epoch, (images, own_texts) in enumerate(sides):
        log = EpochLog(
            epoch=epoch,
            losses={},
            learning_rate=0.0,
            brakes=0,
            accuracy=metadata.accuracy,
            shot_cosines=similarity(images[:shots], own_texts),
        )
        yield measurer.add_to(log, images[shots:], own_texts)
    edit = _whole_edit(edit, prepared)
    yield RunResult(
        image_embeddings=after,
        edit=edit,
        ending="closed-form",
        optimizer_steps=0,
        train_seconds=seconds,
        evaluate_seconds=evaluated - started,
        damage_check=damage_check,
        text_embeddings=texts if edit.changes_texts else None,
        neighbours=tuple(neighbours),
        sentence_check=(yield from prepared.check_sentences(edit)),
    )


def _check_damage(prepared: PreparedTask, model: EditedTower) -> DamageCheck | None:
    return prepared.damage_check_set.check(model) if prepared.damage_check_set else None


def _whole_edit(edit: Edit, prepared: PreparedTask) -> Edit:
    """Return the edit with the earlier run's in it, so that the result stands alone."""
    start = prepared.metadata.start
    if not start:
        return edit
    if edit.factors and start.edit.factors:
        return start.edit.plus_factors(edit.factors)
    backbone = prepared.split_point.backbone
    names = sorted({*start.edit.factors, *start.edit.tensors})
    carried = {name: backbone.model.get_parameter(name).cpu().numpy() for name in names}
    return Edit(tensors=carried | dict(backbone.as_tensors(edit).tensors))
