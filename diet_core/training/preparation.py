"""Everything that is computed before the first step, and what of it a method may see."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

from diet_core.config.registry import METHODS
from diet_core.config.settings import Settings
from diet_core.data.dataset import BUILT_IN_TEMPLATE
from diet_core.data.split import LabelledImages, Split, image_records
from diet_core.data.task import Task, retain_names
from diet_core.evaluation.accuracy import accuracy_by_role, similarity
from diet_core.methods.base import Method, MethodInputs, RetainInputs, TextInputs
from diet_core.models.backbone import Backbone
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.models.loading import canonical_name
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.records.metadata import EarlierRun, Role, RunMetadata
from diet_core.records.run import SentenceCheck
from diet_core.training.damage_check import DamageCheckSet
from diet_core.training.requirements import choose_images, require_continuable
from diet_core.version import __version__
from diet_core.words.entries import entries
from diet_core.words.kinds import related_words
from diet_core.words.sentences import check_sentences
from diet_core.words.taxonomy import Forgotten, Taxonomy, get_taxonomy

_WORTH_A_PREVIEW = 8  # test images that are not in the cache
_RELATIVES_TO_KEEP = 12  # in all, and at least one look-alike of each concept


@dataclass(frozen=True)
class PreparedTask:
    """A task that is split and encoded."""

    metadata: RunMetadata
    encoder: Encoder
    split_point: SplitPoint  # of the model that the run starts from
    text_features: Tensor  # of the classes' prompts
    taxonomy: Taxonomy | None
    features: list[Tensor]  # of `metadata.images`
    training_features: list[Tensor]  # of `metadata.training_images`
    template_embeddings: dict[int, Tensor]
    damage_check_set: DamageCheckSet | None
    encode_the_rest: Callable[[], Work["PreparedTask"]] | None = None  # if test images are pending

    def completed(self) -> Work["PreparedTask"]:
        """Return the task with its pending test images."""
        assert self.encode_the_rest
        whole = yield from self.encode_the_rest()
        seconds = self.metadata.encode_seconds + whole.metadata.encode_seconds
        return replace(whole, metadata=replace(whole.metadata, encode_seconds=seconds))

    def texts_by(self, backbone: Backbone) -> np.ndarray:
        """Return an edited model's unit embeddings of the classes' prompts."""
        return backbone.embed_text_features(self.text_features).numpy()

    def check_sentences(self, edit: Edit) -> Work[SentenceCheck | None]:
        """Count the everyday sentences that the run's whole edit changes, if it can change any."""
        if not edit.changes_texts:
            return None
        metadata = self.metadata
        names = [*metadata.concepts, *_further_names(metadata.settings)]
        edited = self.encoder.backbone.edited(edit)
        names += _earlier_names(metadata.start)
        check, _ = yield from check_sentences(self.encoder, edited, names)
        return check

    def text_inputs(self) -> TextInputs:
        """Return the part that a method which edits the text tower may see."""
        metadata = self.metadata
        earlier = metadata.start.concepts if metadata.start else ()
        assert self.taxonomy and metadata.settings.template
        return TextInputs(
            encoder=self.encoder,
            backbone=self.split_point.backbone,
            taxonomy=self.taxonomy,
            concepts=tuple(name for name in metadata.concepts if name not in earlier),
            earlier_names=tuple(_earlier_names(metadata.start)),
            retain=metadata.retain,
            template=metadata.settings.template,
            hyperparameters=metadata.settings.hyperparameters,
        )

    def method_inputs(self) -> MethodInputs:
        """Return the part that the method may see."""
        metadata = self.metadata
        settings = metadata.settings
        shots = metadata.count("shot")
        device = self.split_point.backbone.device
        inputs = MethodInputs(
            split_point=self.split_point,
            shots=self.split_point.stack(self.features[:shots]),
            labels=torch.tensor(metadata.labels[:shots], device=device),
            text_embeddings=torch.tensor(metadata.text_embeddings, device=device),
            num_concepts=metadata.num_concepts,
            class_names=metadata.class_names,
            taxonomy=self.taxonomy,
            template_embeddings={
                label: each.to(device) for label, each in self.template_embeddings.items()
            },
            settings=settings,
            hyperparameters=settings.hyperparameters,
            generator=torch.Generator().manual_seed(settings.seed),
        )
        if not settings.method_spec.needs_retain_images:
            return inputs
        labels = [image.label for image in metadata.training_images]
        return RetainInputs(
            **vars(inputs),
            retain_images=self.split_point.stack(self.training_features),
            retain_labels=torch.tensor(labels, device=device),
        )


def prepare(
    task: Task, settings: Settings, cache: FeatureCache | None = None, shots_first: bool = False
) -> Work[PreparedTask]:
    """Split the task, load the model, and encode the images and the class names.

    With `shots_first`, test images are left pending if they would keep a viewer waiting.
    """
    yield Progress("Reading pictures")
    split, training = choose_images(task, settings)
    encoder = yield from load_encoder(settings.model, settings.precision, cache)
    encode_all = partial(_encode, task, settings, split, training, encoder)
    test_images = split.evaluated[len(split.shots) :]
    layers = {encoder.tower.readout_layer, encoder.backbone.layer_of(settings.depth)}
    uncached = (encoder.count_uncached_images(test_images, layer) for layer in layers)
    if not shots_first or max(uncached) < _WORTH_A_PREVIEW:
        return (yield from encode_all())
    shots_alone = replace(split, heldout=[], retained=[], damage_check=[])
    prepared = yield from _encode(task, settings, shots_alone, training, encoder)
    pending: dict[Role, int] = {"heldout": len(split.heldout), "retained": len(split.retained)}
    metadata = replace(prepared.metadata, pending=pending)
    return replace(prepared, metadata=metadata, encode_the_rest=encode_all)


def _encode(
    task: Task, settings: Settings, split: Split, training: LabelledImages, encoder: Encoder
) -> Work[PreparedTask]:
    backbone = encoder.backbone
    layer = backbone.layer_of(settings.depth)
    if task.start:
        require_continuable(task.start, settings, backbone)

    started = time.perf_counter()
    template = settings.template or task.template
    method_class = settings.method_spec.method_class
    taxonomy = (yield from get_taxonomy(encoder)) if method_class.uses_taxonomy else None
    if taxonomy and not task.retain:
        forgotten = [*task.concepts, *_further_names(settings), *_earlier_names(task.start)]
        task = yield from _keeping_relatives(task, forgotten, template, encoder, taxonomy)
    text_features = yield from encoder.text_features(task.class_names, template)
    texts = backbone.embed_text_features(text_features)
    template_embeddings = yield from _encode_templates(encoder, task, texts, method_class)
    features, embeddings = yield from encoder.encode_images(split.evaluated, layer)
    training_features = yield from encoder.image_features([each for _, each in training], layer)

    records = split.records()
    own = len(records)  # the rest are for the damage check
    damage_check_set = None
    if split.damage_check:
        others = yield from encoder.text_features(split.damage_check_names, BUILT_IN_TEMPLATE)
        labels = np.array([label for label, _ in split.damage_check])
        cosines = similarity(embeddings[own:], backbone.embed_text_features(others).numpy())
        damage_check_set = DamageCheckSet(features[own:], others, labels, cosines)

    metadata = RunMetadata(
        settings=settings.resolved(
            model=canonical_name(settings.model),
            template=template,
            shots=split.shots_per_concept,
            precision=str(encoder.dtype).removeprefix("torch."),
        ),
        method_title=settings.method_spec.title,
        class_names=task.class_names,
        num_concepts=len(task.concepts),
        images=records,
        training_images=image_records(training, "retained"),
        text_embeddings=texts.numpy(),
        image_embeddings=embeddings[:own],
        logit_scale=backbone.logit_scale,
        accuracy=accuracy_by_role(similarity(embeddings[:own], texts.numpy()), records),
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
    )
    starting_model = backbone.edited(task.start.edit) if task.start else backbone
    return PreparedTask(
        metadata,
        encoder,
        SplitPoint(starting_model, layer, encoder.dtype),
        text_features,
        taxonomy,
        features[:own],
        training_features,
        template_embeddings,
        damage_check_set,
    )


def _further_names(settings: Settings) -> list[str]:
    spec = METHODS.get(settings.method)  # an earlier run's plug-in may be absent
    if not spec or not spec.edits_text:
        return []
    return spec.method_class.further_names(settings.hyperparameters)


def _earlier_names(start: EarlierRun | None) -> list[str]:
    return [*start.concepts, *_further_names(start.settings)] if start else []


def _keeping_relatives(
    task: Task, forgotten: list[str], template: str, encoder: Encoder, taxonomy: Taxonomy
) -> Work[Task]:
    """Return a task that keeps no names as one that keeps its concepts' parents and look-alikes."""
    texts = yield from encoder.encode_text(list(task.concepts), template)
    each = max(_RELATIVES_TO_KEEP // len(task.concepts), 1)
    # Keeping the cat called “maltese” would spare the dog of that name too.
    taken = {word for name in forgotten for word in related_words(name)}
    ruled_out = Forgotten.of(forgotten)
    rows = []
    for done, (name, text) in enumerate(zip(task.concepts, texts, strict=True)):
        yield Progress("Finding look-alikes to keep", done, len(texts))
        relatives = taxonomy.relatives_by_name(name, text, ruled_out)
        look_alikes = [row for row in relatives.look_alikes if entries()[row].name not in taken]
        rows += [relatives.parent, *look_alikes[:each]]
    kept, _ = retain_names(forgotten, [entries()[row].name for row in rows if row is not None])
    return replace(task, retain=tuple(kept))


def _encode_templates(
    encoder: Encoder, task: Task, texts: Tensor, method_class: type[Method]
) -> Work[dict[int, Tensor]]:
    """Encode the concepts, and the nearest retain classes, in the templates that a method wants."""
    if (neighbours := method_class.template_neighbours) is None:
        return {}
    concepts = len(task.concepts)
    nearness = (texts[concepts:] @ texts[:concepts].T).amax(-1)
    nearest = nearness.argsort(descending=True, stable=True)[:neighbours] + concepts
    labels = [*range(concepts), *nearest.tolist()]
    prompts = [
        template.replace("{}", task.class_names[label])
        for label in labels
        for template in method_class.templates
    ]
    embeddings = yield from encoder.encode_text(prompts)
    return dict(zip(labels, embeddings.split(len(method_class.templates)), strict=True))
