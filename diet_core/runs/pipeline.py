"""From a Task to a stream of events. The page, the command line and the API all consume this."""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from diet_core.backbones.editing import EditedTower, ProjectedTower
from diet_core.data.task import Task
from diet_core.errors import explaining_exhausted_memory
from diet_core.evaluation import budget
from diet_core.evaluation.accuracy import accuracy_by_role, similarity
from diet_core.methods.protocol import ClosedForm
from diet_core.runs.loop import Trainer
from diet_core.runs.preparation import Prepared, prepare
from diet_core.runs.record import Edit, Event, Outcome, Progress, Scene, Step
from diet_core.runs.settings import Settings


def run_events(
    task: Task,
    settings: Settings,
    should_stop: Callable[[], bool] = lambda: False,
    measure_epochs: bool = True,
) -> Generator[Event, None, None]:
    """Progress, then a Scene, a Step for each epoch from 0, and an Outcome.

    Once `should_stop()` is true, training ends and the model is measured as it stands.
    Closing the generator abandons the run at once. Without `measure_epochs`, held-out and
    retained accuracy are known only before and after.
    """
    with explaining_exhausted_memory():
        prepared = yield from prepare(task, settings)
        yield prepared.scene
        method = settings.entry.load()
        if issubclass(method, ClosedForm):
            yield from _project(prepared, method)
        else:
            trainer = Trainer(method, prepared.brief())
            yield from _train(prepared, trainer, should_stop, measure_epochs)


def _train(
    prepared: Prepared, trainer: Trainer, should_stop: Callable[[], bool], measure_epochs: bool
) -> Iterator[Event]:
    scene, cut, model = prepared.scene, prepared.cut, trainer.model
    shots = scene.count("shot")
    measured = list(cut.in_batches(prepared.features[shots:]))
    stand_ins = len(prepared.stand_ins.labels) if prepared.stand_ins else 0
    workload = len(scene.pictures) - shots + stand_ins
    evaluations, evaluate_seconds = 0, 0.0

    def measure() -> Generator[Progress, None, np.ndarray]:
        """Below the readout a batch takes seconds, so a server's others get a turn after each."""
        nonlocal evaluate_seconds
        parts = [model.unit_embeddings([])]
        for done, batch in enumerate(measured):
            if not cut.is_readout:
                yield Progress("Measuring", done, len(measured))
            started = time.perf_counter()
            parts.append(model.unit_embeddings([batch]))
            evaluate_seconds += time.perf_counter() - started
        return np.concatenate(parts)

    while (ending := trainer.ending(should_stop)) is None:
        embeddings = None
        if trainer.epoch == 0 and not scene.start:
            embeddings = scene.embeddings[shots:]
        elif measure_epochs and (
            cut.is_readout or budget.can_evaluate(trainer.epoch, evaluations, shots, workload)
        ):
            embeddings, evaluations = (yield from measure()), evaluations + 1
            yield Progress("Training", trainer.epoch, scene.settings.epochs)
        if step := (yield from trainer.train_epoch()):
            yield step if embeddings is None else _with_evaluation(step, embeddings, scene)

    yield Progress("Measuring the result")
    embeddings = yield from measure()
    started = time.perf_counter()
    step, shot_embeddings = trainer.final_step()
    damage_check = prepared.stand_ins.check(model) if prepared.stand_ins else None
    evaluate_seconds += time.perf_counter() - started
    yield _with_evaluation(step, embeddings, scene)
    yield Outcome(
        embeddings=np.concatenate([shot_embeddings, embeddings]),
        edit=_whole_edit(model, scene),
        ending=ending,
        optimiser_steps=trainer.schedule.steps,
        train_seconds=trainer.seconds,
        evaluate_seconds=evaluate_seconds,
        damage_check=damage_check,
    )


def _project(prepared: Prepared, method: type[ClosedForm]) -> Iterator[Event]:
    """Before and after stand as epochs 0 and 1, so that the same figures show them."""
    scene, cut, started = prepared.scene, prepared.cut, time.perf_counter()
    model = ProjectedTower(cut, method.subspace(prepared.brief()))
    solved = time.perf_counter()
    after = model.unit_embeddings(cut.in_batches(prepared.features))
    damage_check = prepared.stand_ins.check(model) if prepared.stand_ins else None
    seconds = solved - started, time.perf_counter() - solved
    shots = scene.count("shot")
    for epoch, embeddings in enumerate((scene.embeddings, after)):
        cosines = similarity(embeddings[:shots], scene.name_embeddings)
        step = Step(epoch, {}, 0.0, 0, scene.accuracy, cosines)
        yield _with_evaluation(step, embeddings[shots:], scene)
    yield Outcome(after, model.edit(), "closed-form", 0, *seconds, damage_check)


def _whole_edit(model: EditedTower, scene: Scene) -> Edit:
    """With the earlier run's edit in it, so that the result stands alone."""
    edit = model.edit()
    if not scene.start:
        return edit
    earlier, backbone = scene.start.edit, model.cut.backbone
    if edit.factors and earlier.factors:
        return earlier.plus_factors(edit.factors)
    names = {*earlier.factors, *earlier.tensors}
    carried = {name: backbone.model.get_parameter(name).cpu().numpy() for name in sorted(names)}
    return Edit(tensors=carried | dict(backbone.as_tensors(edit).tensors))


def _with_evaluation(step: Step, embeddings: np.ndarray, scene: Scene) -> Step:
    cosines = similarity(embeddings, scene.name_embeddings)
    return replace(
        step,
        accuracy=accuracy_by_role(np.concatenate([step.shot_cosines, cosines]), scene.pictures),
        heldout_cosines=cosines[: scene.count("heldout")].copy(),
    )
