"""From a task to a run. `run_events` is the one training generator, and `collect_run` drains it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.errors import DietError, explain_out_of_memory
from diet_core.evaluation.accuracy import accuracy_by_role, similarity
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
from diet_core.training.monitoring import can_evaluate, monitored_rows
from diet_core.training.preparation import PreparedTask, prepare, prepare_preview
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
            if isinstance(event, RunMetadata):
                run = Run(event)
            assert run is not None
            if isinstance(event, EpochLog):
                run = replace(run, epoch_logs=(*run.epoch_logs, event))
            elif isinstance(event, RunResult):
                run = replace(run, result_if_finished=event)
            on_update(run)
            if isinstance(event, EpochLog):
                yield Progress("Training", event.epoch, run.settings.epochs)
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

    With `preview`, training may first be shown on the shots alone, while the test images are yet
    to be encoded: RunMetadata with `pending`, and EpochLogs. The seed makes the run repeat it.
    """
    task = without_synonyms(task)
    method_class = settings.method_spec.method_class
    with explain_out_of_memory():
        if preview and (early := (yield from prepare_preview(task, settings, cache))):
            yield early.metadata
            yield from _preview(_trainer(early))
        prepared = yield from prepare(task, settings, cache)
        yield prepared.metadata
        if settings.method_spec.trains:
            preload_libraries()  # or their import would count as training time
            yield from _train(prepared, _trainer(prepared), should_stop, measure_epochs)
        elif settings.method_spec.edits_text:
            yield from _edit_text(prepared, method_class())
        else:
            yield from _project(prepared, method_class())


class _TestSet:
    """Some or all of a run's test images, stacked once so that each evaluation is one pass."""

    def __init__(self, prepared: PreparedTask, rows: Sequence[int]) -> None:
        self.rows = rows
        self.seconds = 0.0
        self._prepared = prepared

    @cached_property
    def _batches(self) -> list[Tensor]:
        features = [self._prepared.features[row] for row in self.rows]
        return list(self._prepared.split_point.in_batches(features))

    def embed(self, model: EditedTower) -> Work[np.ndarray]:
        """Return the model's unit embeddings of these images."""
        parts = [model.embed([])]
        for done, batch in enumerate(self._batches):
            # Below the readout a batch takes seconds, so a server's other jobs get a turn.
            if not model.split_point.is_readout:
                yield Progress("Measuring", done, len(self._batches))
            started = work_clock()
            parts.append(model.embed([batch]))
            self.seconds += work_clock() - started
        return np.concatenate(parts)

    def add_to(self, log: EpochLog, embeddings: np.ndarray, texts: np.ndarray) -> EpochLog:
        """Return the log with the accuracy that these images' embeddings give."""
        metadata = self._prepared.metadata
        cosines = similarity(embeddings, texts)
        images = [metadata.images[row] for row in (*metadata.rows("shot"), *self.rows)]
        heldout = metadata.count("heldout")
        return replace(
            log,
            accuracy=accuracy_by_role(np.concatenate([log.shot_cosines, cosines]), images),
            heldout_cosines=cosines[:heldout].copy(),
            retain_subset=len(self.rows) - heldout if len(images) < len(metadata.images) else None,
        )


def _trainer(prepared: PreparedTask) -> Trainer:
    method_class = prepared.metadata.settings.method_spec.method_class
    texts = prepared.texts_by(prepared.split_point.backbone)
    return Trainer(method_class, prepared.method_inputs(), texts)


def _preview(trainer: Trainer) -> Events:
    while trainer.ending(lambda: False) is None:
        if log := (yield from trainer.train_epoch()):
            yield log
    yield trainer.final_log()[0]


def _train(
    prepared: PreparedTask, trainer: Trainer, should_stop: Callable[[], bool], measure_epochs: bool
) -> Events:
    metadata = prepared.metadata
    model = trainer.model
    shots = metadata.count("shot")
    is_cheap = prepared.split_point.is_readout
    test_set = _TestSet(prepared, range(shots, len(metadata.images)))
    monitored = test_set if is_cheap else _TestSet(prepared, monitored_rows(metadata))
    evaluations = 0

    while (ending := trainer.ending(should_stop)) is None:
        evaluated_on = monitored
        embeddings = None
        if trainer.epoch == 0 and not metadata.start:
            evaluated_on = test_set
            embeddings = metadata.image_embeddings[shots:]
        elif measure_epochs and (
            is_cheap or can_evaluate(trainer.epoch, evaluations, shots, len(monitored.rows))
        ):
            embeddings = yield from monitored.embed(model)
            evaluations += 1
            yield Progress("Training", trainer.epoch, metadata.settings.epochs)
        if log := (yield from trainer.train_epoch()):
            yield log if embeddings is None else evaluated_on.add_to(log, embeddings, trainer.texts)

    yield Progress("Measuring the result")
    embeddings = yield from test_set.embed(model)
    started = work_clock()
    log, shot_embeddings = trainer.final_log()
    damage_check = _check_damage(prepared, model)
    seconds = work_clock() - started + sum(each.seconds for each in {test_set, monitored})
    yield test_set.add_to(log, embeddings, trainer.texts)
    edit = _whole_edit(model.edit(), prepared)
    yield RunResult(
        image_embeddings=np.concatenate([shot_embeddings, embeddings]),
        edit=edit,
        ending=ending,
        optimizer_steps=trainer.schedule.steps,
        train_seconds=trainer.seconds,
        evaluate_seconds=seconds,
        damage_check=damage_check,
        text_embeddings=trainer.texts if edit.changes_texts else None,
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
    test_set = _TestSet(prepared, range(shots, len(metadata.images)))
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
        yield test_set.add_to(log, images[shots:], own_texts)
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
