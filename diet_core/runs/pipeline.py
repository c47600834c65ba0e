"""From a Task to a stream of events. The page, the command line and the API all consume this."""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

import diet_core
from diet_core.backbones.adapters import AdaptedTower, batched, unit_embeddings
from diet_core.backbones.encoder import Encoder
from diet_core.backbones.hardware import choose_dtype
from diet_core.backbones.loading import canonical_name, load_backbone, loaded_backbone
from diet_core.data.collection import BUILT_IN_TEMPLATE
from diet_core.data.pictures import Picture
from diet_core.data.sampling import Sample
from diet_core.data.task import Task
from diet_core.errors import explaining_exhausted_memory
from diet_core.evaluation import budget
from diet_core.evaluation.accuracy import accuracy, similarity
from diet_core.methods import METHODS
from diet_core.runs.loop import Trainer
from diet_core.runs.record import (
    Accuracy,
    DamageCheck,
    Event,
    Outcome,
    PictureRecord,
    Progress,
    Role,
    Scene,
    Step,
)
from diet_core.runs.settings import Settings, default_rate


@dataclass(frozen=True)
class _StandIns:
    features: list[Tensor]
    names: np.ndarray
    labels: np.ndarray
    before: np.ndarray

    def check(self, model: AdaptedTower) -> DamageCheck:
        after = model.unit_embeddings(model.in_batches(self.features))
        scores = (
            accuracy(similarity(side, self.names), self.labels) or 0.0
            for side in (self.before, after)
        )
        return DamageCheck(len(self.labels), *scores)


@dataclass(frozen=True)
class Prepared:
    """Everything that is computed before the first step."""

    scene: Scene
    encoder: Encoder
    level: int
    features: list[Tensor]  # of the scene's pictures
    stand_ins: _StandIns | None


def run_events(
    task: Task, settings: Settings, should_stop: Callable[[], bool] = lambda: False
) -> Generator[Event, None, None]:
    """Progress, then a Scene, a Step for each epoch from 0, and an Outcome.

    Once `should_stop()` is true, training ends and the model is measured as it stands.
    Closing the generator abandons the run at once.
    """
    with explaining_exhausted_memory():
        prepared = yield from prepare(task, settings)
        yield prepared.scene
        yield from _train(prepared, should_stop)


def prepare(task: Task, settings: Settings) -> Generator[Progress, None, Prepared]:
    yield Progress("Reading pictures")
    sample = budget.sample_for(task, settings)

    if loaded_backbone(settings.model) is None:
        yield Progress("Loading the model, which is downloaded on first use")
    backbone = load_backbone(settings.model)
    level = backbone.level_of(settings.depth)
    encoder = Encoder(backbone, choose_dtype(settings.precision, backbone.device))

    started = time.perf_counter()
    template = settings.template or task.template
    names = (task.concept, *task.retain)
    name_embeddings = torch.stack((yield from encoder.names(names, template))).numpy()
    records = _records(sample)
    features, embeddings = yield from _encode(encoder, sample.pictures, level)
    own = len(records)
    stand_ins = None
    if sample.stand_ins:
        texts = yield from encoder.names(sample.stand_in_names, BUILT_IN_TEMPLATE)
        labels = np.array([label for label, _ in sample.stand_ins])
        stand_ins = _StandIns(features[own:], torch.stack(texts).numpy(), labels, embeddings[own:])

    scene = Scene(
        settings=settings.changed(
            model=canonical_name(settings.model),
            template=template,
            shots=len(sample.shots),
            learning_rate=settings.learning_rate or default_rate(settings.depth),
            precision=str(encoder.dtype).removeprefix("torch."),
        ),
        names=names,
        pictures=records,
        name_embeddings=name_embeddings,
        embeddings=embeddings[:own],
        logit_scale=backbone.logit_scale,
        accuracy=_accuracy(similarity(embeddings[:own], name_embeddings), records),
        notices=(*task.notices, *sample.notices),
        sources=task.sources,
        environment={
            "device": backbone.device.type,
            "model_fingerprint": backbone.fingerprint,
            "diet_lab": diet_core.__version__,
            "torch": version("torch"),
        },
        encode_seconds=time.perf_counter() - started,
    )
    return Prepared(scene, encoder, level, features[:own], stand_ins)


def _encode(
    encoder: Encoder, pictures: list[Picture], level: int
) -> Generator[Progress, None, tuple[list[Tensor], np.ndarray]]:
    """Features at `level`, and the untouched model's embeddings from the cached top level."""
    features = yield from encoder.features(pictures, encoder.tower.top)
    batches = (torch.stack(batch).to(encoder.backbone.device) for batch in batched(features))
    embeddings = unit_embeddings(encoder.tower.readout, batches)
    if level < encoder.tower.top:
        features = yield from encoder.features(pictures, level)
    return features, embeddings


def start_training(prepared: Prepared) -> Trainer:
    scene, settings = prepared.scene, prepared.scene.settings
    generator = torch.Generator().manual_seed(settings.seed)
    model = AdaptedTower(prepared.encoder, prepared.level, settings.rank, generator)
    names = torch.tensor(scene.name_embeddings, device=prepared.encoder.backbone.device)
    method = METHODS[settings.method](names[1:], settings)
    return Trainer(model, method, prepared.features[: settings.shots], names, settings, generator)


def _train(prepared: Prepared, should_stop: Callable[[], bool]) -> Iterator[Event]:
    scene, trainer = prepared.scene, start_training(prepared)
    shots = scene.settings.shots
    measured = trainer.model.in_batches(prepared.features[shots:])
    at_readout = prepared.level == prepared.encoder.tower.top
    workload = (
        len(scene.pictures) - shots + (len(prepared.stand_ins.labels) if prepared.stand_ins else 0)
    )
    started, evaluations = time.perf_counter(), 0

    def measure() -> np.ndarray:
        return trainer.model.unit_embeddings(measured) if measured else scene.embeddings[:0]

    paused = 0.0
    while (ending := trainer.ending(should_stop)) is None:
        embeddings = None
        if trainer.epoch == 0:
            embeddings = scene.embeddings[shots:]
        elif at_readout or budget.can_evaluate(trainer.epoch, evaluations, shots, workload):
            embeddings, evaluations = measure(), evaluations + 1
        if step := trainer.train_epoch():
            handed_over = time.perf_counter()
            yield step if embeddings is None else _with_evaluation(step, embeddings, scene)
            paused += time.perf_counter() - handed_over

    yield Progress("Measuring the result")
    step, shot_embeddings = trainer.final_step()
    embeddings = measure()
    damage_check = prepared.stand_ins.check(trainer.model) if prepared.stand_ins else None
    evaluate_seconds = time.perf_counter() - started - paused - trainer.seconds
    yield _with_evaluation(step, embeddings, scene)
    yield Outcome(
        embeddings=np.concatenate([shot_embeddings.numpy(), embeddings]),
        edit=trainer.model.edit(),
        ending=ending,
        optimiser_steps=trainer.schedule.steps,
        train_seconds=trainer.seconds,
        evaluate_seconds=evaluate_seconds,
        damage_check=damage_check,
    )


def _with_evaluation(step: Step, embeddings: np.ndarray, scene: Scene) -> Step:
    cosines = similarity(embeddings, scene.name_embeddings)
    return replace(
        step,
        accuracy=_accuracy(np.concatenate([step.shot_cosines, cosines]), scene.pictures),
        heldout_cosines=cosines[: scene.count("heldout")].copy(),
    )


def _accuracy(cosines: np.ndarray, pictures: tuple[PictureRecord, ...]) -> Accuracy:
    labels = np.array([picture.label for picture in pictures])
    roles = np.array([picture.role for picture in pictures])
    groups = (roles == role for role in ("shot", "heldout", "retained"))
    return Accuracy(*(accuracy(cosines[group], labels[group]) for group in groups))


def _records(sample: Sample) -> tuple[PictureRecord, ...]:
    def record(picture: Picture, role: Role, label: int = 0) -> PictureRecord:
        return PictureRecord(picture.file.name, role, label, picture.digest, picture.thumbnail)

    return (
        *(record(picture, "shot") for picture in sample.shots),
        *(record(picture, "heldout") for picture in sample.heldout),
        *(record(picture, "retained", label) for label, picture in sample.retained),
    )
