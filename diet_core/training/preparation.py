"""Everything that is computed before the first step, and what of it a method may see."""

import time
from dataclasses import dataclass
from importlib.metadata import version

import torch
from torch import Tensor

from diet_core.config.settings import Settings
from diet_core.data.split import Split, image_records
from diet_core.data.task import Task
from diet_core.evaluation.accuracy import accuracy_by_role, similarity
from diet_core.methods.base import MethodInputs, RetainInputs, TextInputs
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.models.loading import canonical_name
from diet_core.progress import Progress, Work
from diet_core.records.metadata import RunMetadata
from diet_core.training.requirements import (
    choose_images,
    keeping_relatives,
    require_continuable,
    without_synonyms,
)
from diet_core.version import __version__


@dataclass(frozen=True)
class PreparedTask:
    """A task that is split, and encoded but for its test images."""

    metadata: RunMetadata  # of the shots alone
    inputs: MethodInputs  # all that the method may see
    split: Split
    encoder: Encoder
    text_features: Tensor  # of the classes' prompts
    shots: list[Tensor]  # their features


def prepare(
    task: Task, settings: Settings, cache: FeatureCache | None = None
) -> Work[PreparedTask]:
    """Split the task, load the model, and encode what the method needs."""
    yield Progress("Reading pictures")
    task = without_synonyms(task)
    split, training = choose_images(task, settings)
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    backbone, spec = encoder.backbone, settings.method_spec
    layer = backbone.layer_of(settings.depth)
    if task.start:
        require_continuable(task.start, settings, backbone)
    starting_model = backbone.edited(task.start.edit) if task.start else backbone

    started = time.perf_counter()
    template = settings.template or task.template
    settings = settings.resolved(
        model=canonical_name(settings.model),
        template=template,
        shots=split.shots_per_concept,
        precision=encoder.precision,
    )
    if not task.retain:
        task = yield from keeping_relatives(task, settings, encoder)
    text_features = yield from encoder.text_features(task.class_names, template)
    texts = TextInputs(
        encoder=encoder,
        backbone=starting_model,
        class_names=task.class_names,
        num_concepts=len(task.concepts),
        text_embeddings=backbone.embed_text_features(text_features),
        new_concepts=task.new_concepts,
        earlier_names=task.start.names if task.start else (),
        template=template,
        hyperparameters=settings.hyperparameters,
        queries=task.queries,
    )
    gathered = yield from spec.method_class.gather(texts)
    shots, embeddings = yield from encoder.encode_images([each for _, each in split.shots], layer)
    retain_images = yield from encoder.image_features([each for _, each in training], layer)

    records = image_records(split.shots, "shot")
    metadata = RunMetadata(
        settings=settings,
        method_title=spec.title,
        class_names=task.class_names,
        num_concepts=len(task.concepts),
        images=records,
        training_images=image_records(training, "retained"),
        text_embeddings=texts.text_embeddings.numpy(),
        image_embeddings=embeddings,
        logit_scale=backbone.logit_scale,
        accuracy=accuracy_by_role(similarity(embeddings, texts.text_embeddings.numpy()), records),
        notices=(*task.notices, *split.notices),
        sources=task.sources,
        environment={
            "device": backbone.device.type,
            "model_fingerprint": backbone.fingerprint,
            "diet_lab": __version__,
            "torch": version("torch"),
        },
        encode_seconds=time.perf_counter() - started,
        start=task.start,
        pending={"heldout": len(split.heldout), "retained": len(split.retained)},
    )
    split_point = SplitPoint(starting_model, layer, encoder.dtype)
    inputs = _method_inputs(metadata, split_point, shots, retain_images, gathered)
    return PreparedTask(metadata, inputs, split, encoder, text_features, shots)


def _method_inputs(
    metadata: RunMetadata,
    split_point: SplitPoint,
    shots: list[Tensor],
    retain_images: list[Tensor],
    gathered: object,
) -> MethodInputs:
    settings, device = metadata.settings, split_point.backbone.device
    needs = settings.method_spec.needs
    seen = len(shots) if needs.vision_tower else 0
    inputs = MethodInputs(
        split_point=split_point,
        shots=split_point.stack(shots[:seen]),
        labels=torch.tensor(metadata.labels[:seen], device=device),
        text_embeddings=torch.tensor(metadata.text_embeddings, device=device),
        num_concepts=metadata.num_concepts,
        class_names=metadata.class_names,
        gathered=gathered,
        settings=settings,
        hyperparameters=settings.hyperparameters,
        generator=torch.Generator().manual_seed(settings.seed),
    )
    if not needs.retain_images:
        return inputs
    labels = torch.tensor([image.label for image in metadata.training_images], device=device)
    return RetainInputs(
        **vars(inputs), retain_images=split_point.stack(retain_images), retain_labels=labels
    )
