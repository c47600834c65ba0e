"""A run from start to end: prepare the task, train or solve, and measure the result.

`run_events` does the work and reports it as a stream of events, which a page can show live or
receive from another process. `collect_run` builds a `Run` from that stream.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from diet_core.data.task import Task
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import EditedTower, ProjectedTower
from diet_core.models.loading import preload_libraries
from diet_core.models.zero_shot import accuracy, similarity
from diet_core.records.edit import Edit
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import DamageCheck, Ending, Event, Neighbour, Run, RunResult
from diet_core.records.settings import Settings
from diet_core.training.measuring import Monitor, is_worth_a_preview
from diet_core.training.preparation import PreparedTask, prepare
from diet_core.training.trainer import Trainer
from diet_core.utils.concurrency import work_clock
from diet_core.utils.errors import DietError, explain_out_of_memory
from diet_core.utils.progress import Progress, Work
from diet_core.words.sentences import check_sentences

Events = Generator[Event, None, None]


@dataclass(frozen=True)
class _MethodOutput:
    """What a method has made, before the test images are measured."""

    model: EditedTower
    edit: Edit  # this run's change alone, without that of an earlier run
    log: EpochLog
    shot_embeddings: np.ndarray
    text_embeddings: np.ndarray
    neighbours: Sequence[Neighbour]
    seconds: float
    ending: Ending = "closed-form"
    steps: int = 0
    num_parameters: int = 0


def train(
    task: Task,
    settings: Settings,
    *,
    measure_epochs: bool = True,
    cache: FeatureCache | None = None,
) -> Work[Run]:
    """Unlearn the task in this process, and return the finished run."""
    return collect_run(run_events(task, settings, measure_epochs=measure_epochs, cache=cache))


def collect_run(events: Events, on_update: Callable[[Run], None] = lambda _: None) -> Work[Run]:
    """Build a Run from its events, and call `on_update` with it after each addition."""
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
    RunMetadata then counts them as `pending`. Once they are encoded, the metadata and the logs so
    far are yielded a second time, with their measurements.
    """
    trains = settings.method_spec.trains
    with explain_out_of_memory():
        prepared = yield from prepare(task, settings, cache)
        monitor = Monitor(prepared)
        if preview and trains and is_worth_a_preview(prepared):
            yield prepared.metadata
        else:
            yield from monitor.catch_up()
        if trains:
            output = yield from _train(prepared, monitor, should_stop, measure_epochs)
        else:
            output = yield from _solve(prepared, monitor)
        if monitor.is_waiting:
            yield output.log
            yield from monitor.catch_up()
        yield from _measure(prepared, monitor, output)


def _train(
    prepared: PreparedTask, monitor: Monitor, should_stop: Callable[[], bool], measure_epochs: bool
) -> Generator[Event, None, _MethodOutput]:
    preload_libraries()  # otherwise importing them would count as training time
    trainer = Trainer(prepared.inputs, monitor.texts)
    while (ending := trainer.ending(should_stop)) is None:
        if monitor.must_catch_up:
            yield from monitor.catch_up()
        if measure_epochs:
            yield from monitor.measure_if_due(trainer.model, trainer.epoch)
        for event in trainer.train_epoch():
            yield monitor.complete(event) if isinstance(event, EpochLog) else event
    model, neighbours = trainer.model, trainer.method.neighbours
    log, shots = trainer.final_log()
    totals = (trainer.seconds, ending, trainer.schedule.steps, trainer.num_parameters)
    return _MethodOutput(model, model.edit(), log, shots, monitor.texts, neighbours, *totals)


def _solve(prepared: PreparedTask, monitor: Monitor) -> Generator[Event, None, _MethodOutput]:
    """Run a method that does not train. Before and after are logged as epochs 0 and 1."""
    metadata, split_point = monitor.metadata, prepared.inputs.split_point
    method = metadata.settings.method_spec.method_class()
    started = work_clock()
    edit = yield from method.solve(prepared.inputs)
    seconds = work_clock() - started

    def log(epoch: int, shots: np.ndarray, texts: np.ndarray) -> EpochLog:
        return EpochLog(epoch, {}, 0.0, 0, metadata.accuracy, similarity(shots, texts))

    shots = metadata.image_embeddings[: metadata.count("shot")]
    texts = metadata.text_embeddings
    yield monitor.full.add_to(log(0, shots, texts), monitor.full.untouched, texts)
    edited = split_point.backbone.edited(edit)
    model = ProjectedTower(replace(split_point, backbone=edited), edit)
    shots = model.embed(split_point.in_batches(prepared.shot_features))
    texts = monitor.texts
    if edit.changes_texts:
        texts = edited.embed_text_features(prepared.text_features).numpy()
    return _MethodOutput(
        model, edit, log(1, shots, texts), shots, texts, method.neighbours, seconds
    )


def _measure(prepared: PreparedTask, monitor: Monitor, output: _MethodOutput) -> Events:
    """Measure all the test images, and yield the final log and then the result."""
    yield Progress("Measuring the result")
    metadata, encoder, texts = monitor.metadata, prepared.encoder, output.text_embeddings
    measured = yield from monitor.full.measure(output.model)
    yield monitor.full.add_to(output.log, measured, texts)
    damage_check = None
    if measured.check_cosines is not None:
        after = accuracy(measured.check_cosines, np.array(metadata.check_labels)) or 0.0
        damage_check = DamageCheck(
            len(metadata.check_labels), metadata.check_accuracy or 0.0, after
        )

    edit, sentence_check = _combined_edit(output.edit, prepared), None
    if edit.changes_texts:
        edited, names = encoder.backbone.edited(edit), metadata.forgotten_names
        sentence_check, _ = yield from check_sentences(encoder, edited, names)
    yield RunResult(
        image_embeddings=np.concatenate([output.shot_embeddings, measured.embeddings]),
        edit=edit,
        ending=output.ending,
        optimizer_steps=output.steps,
        train_seconds=output.seconds,
        evaluate_seconds=monitor.seconds,
        damage_check=damage_check,
        text_embeddings=texts if edit.changes_texts else None,
        neighbours=tuple(output.neighbours),
        sentence_check=sentence_check,
        trained_parameters=output.num_parameters,
    )


def _combined_edit(edit: Edit, prepared: PreparedTask) -> Edit:
    """Combine the edit with the earlier run's, so that it applies to the untouched model."""
    start = prepared.metadata.start
    if not start:
        return edit
    if edit.factors and start.edit.factors:
        return start.edit.plus_factors(edit.factors)
    backbone = prepared.inputs.split_point.backbone
    names = sorted({*start.edit.factors, *start.edit.tensors})
    inherited = {name: backbone.model.get_parameter(name).cpu().numpy() for name in names}
    return Edit(tensors=inherited | dict(backbone.as_tensors(edit).tensors))
