"""Everything that is computed before the first step, and what of it a method may see."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor

import diet_core
from diet_core.backbones.editing import Cut, EditedTower
from diet_core.backbones.encoder import Encoder
from diet_core.backbones.hardware import choose_dtype
from diet_core.backbones.loading import canonical_name, load_backbone, loaded_backbone
from diet_core.data.collection import BUILT_IN_TEMPLATE
from diet_core.data.pictures import Picture
from diet_core.data.sampling import Labelled, Sample
from diet_core.data.task import Task
from diet_core.data.wordings import TRAINING_WORDINGS
from diet_core.errors import DietError
from diet_core.evaluation import budget
from diet_core.evaluation.accuracy import accuracy, accuracy_by_role, similarity
from diet_core.methods.protocol import Brief, RetainBrief
from diet_core.runs.record import DamageCheck, PictureRecord, Progress, Role, Scene
from diet_core.runs.settings import Settings


@dataclass(frozen=True)
class StandIns:
    features: list[Tensor]
    names: np.ndarray
    labels: np.ndarray
    before: np.ndarray

    def check(self, model: EditedTower) -> DamageCheck:
        after = model.unit_embeddings(model.cut.in_batches(self.features))
        scores = (
            accuracy(similarity(side, self.names), self.labels) or 0.0
            for side in (self.before, after)
        )
        return DamageCheck(len(self.labels), *scores)


@dataclass(frozen=True)
class Prepared:
    scene: Scene
    cut: Cut
    features: list[Tensor]  # of the scene's pictures
    training_features: list[Tensor]  # of its retain pictures for training
    reworded: dict[int, Tensor]
    stand_ins: StandIns | None

    def brief(self) -> Brief:
        scene, cut, shots = self.scene, self.cut, self.scene.count("shot")
        device = cut.backbone.device
        given: dict[str, Any] = {
            "cut": cut,
            "shots": cut.stack(self.features[:shots]),
            "labels": torch.tensor(scene.labels[:shots], device=device),
            "names": torch.tensor(scene.name_embeddings, device=device),
            "concepts": scene.concepts,
            "reworded": {index: each.to(device) for index, each in self.reworded.items()},
            "settings": scene.settings,
            "generator": torch.Generator().manual_seed(scene.settings.seed),
        }
        if not scene.settings.entry.needs_retain_pictures:
            return Brief(**given)
        labels = torch.tensor([each.label for each in scene.training_pictures], device=device)
        return RetainBrief(
            **given, retain_pictures=cut.stack(self.training_features), retain_labels=labels
        )


def open_encoder(settings: Settings) -> Generator[Progress, None, Encoder]:
    if loaded_backbone(settings.model) is None:
        yield Progress("Loading the model, which is downloaded on first use")
    backbone = load_backbone(settings.model)
    return Encoder(backbone, choose_dtype(settings.precision, backbone.device))


def prepare(task: Task, settings: Settings) -> Generator[Progress, None, Prepared]:
    yield Progress("Reading pictures")
    sample = budget.sample_for(task, settings)
    encoder = yield from open_encoder(settings)
    backbone = encoder.backbone
    level = backbone.level_of(settings.depth)
    if task.start:
        _require_same_footing(task.start.settings, settings)

    started = time.perf_counter()
    template, concepts = settings.template or task.template, len(task.concepts)
    names = torch.stack((yield from encoder.names(task.names, template)))
    reworded = yield from _reworded(encoder, task, names, settings.entry.reworded_names)
    records = _records(sample)
    features, embeddings = yield from encode(encoder, sample.measured, level)
    training = yield from encoder.features([each for _, each in sample.training], level)
    own, stand_ins = len(records), None
    if sample.stand_ins:
        texts = yield from encoder.names(sample.stand_in_names, BUILT_IN_TEMPLATE)
        labels = np.array([label for label, _ in sample.stand_ins])
        stand_ins = StandIns(features[own:], torch.stack(texts).numpy(), labels, embeddings[own:])

    scene = Scene(
        settings=settings.changed(
            model=canonical_name(settings.model),
            template=template,
            shots=sample.shots_per_concept,
            learning_rate=settings.starting_rate,
            precision=str(encoder.dtype).removeprefix("torch."),
        ),
        names=task.names,
        concepts=concepts,
        pictures=records,
        training_pictures=recorded(sample.training, "retained"),
        name_embeddings=names.numpy(),
        embeddings=embeddings[:own],
        logit_scale=backbone.logit_scale,
        accuracy=accuracy_by_role(similarity(embeddings[:own], names.numpy()), records),
        notices=(*task.notices, *sample.notices),
        sources=task.sources,
        environment={
            "device": backbone.device.type,
            "model_fingerprint": backbone.fingerprint,
            "diet_lab": diet_core.__version__,
            "torch": version("torch"),
        },
        encode_seconds=time.perf_counter() - started,
        start=task.start,
    )
    cut = Cut(backbone.edited(task.start.edit) if task.start else backbone, level, encoder.dtype)
    return Prepared(scene, cut, features[:own], training, reworded, stand_ins)


def encode(
    encoder: Encoder, pictures: list[Picture], level: int
) -> Generator[Progress, None, tuple[list[Tensor], np.ndarray]]:
    """Features at `level`, and the untouched model's embeddings from the cached top level."""
    top = Cut(encoder.backbone, encoder.tower.top, encoder.dtype)
    features = yield from encoder.features(pictures, top.level)
    embeddings = EditedTower(top).unit_embeddings(top.in_batches(features))
    if level < top.level:
        features = yield from encoder.features(pictures, level)
    return features, embeddings


def _reworded(
    encoder: Encoder, task: Task, names: Tensor, neighbours: int | None
) -> Generator[Progress, None, dict[int, Tensor]]:
    if neighbours is None:
        return {}
    concepts = len(task.concepts)
    nearness = (names[concepts:] @ names[:concepts].T).amax(-1)
    nearest = nearness.argsort(descending=True, stable=True)[:neighbours] + concepts
    chosen = [*range(concepts), *nearest.tolist()]
    prompts = [each.replace("{}", task.names[k]) for k in chosen for each in TRAINING_WORDINGS]
    embeddings = torch.stack((yield from encoder.names(prompts, "{}")))
    return dict(zip(chosen, embeddings.split(len(TRAINING_WORDINGS)), strict=True))


def _require_same_footing(earlier: Settings, settings: Settings) -> None:
    if (earlier.model, earlier.depth) != (canonical_name(settings.model), settings.depth):
        raise DietError(
            f"To go on from the earlier run, use its model ({earlier.model}) "
            f"and its depth ({earlier.depth})."
        )
    if not settings.entry.rates:
        raise DietError(f"{settings.entry.title} cannot go on from an earlier run.")


def _records(sample: Sample) -> tuple[PictureRecord, ...]:
    return (
        *recorded(sample.shots, "shot"),
        *recorded(sample.heldout, "heldout"),
        *recorded(sample.retained, "retained"),
    )


def recorded(pictures: Labelled, role: Role) -> tuple[PictureRecord, ...]:
    return tuple(
        PictureRecord(picture.file.name, role, label, picture.digest, picture.thumbnail)
        for label, picture in pictures
    )
