"""All that happens before the first step: check and split a task, and encode a method's inputs.

The test images are encoded separately, in measuring.py, so that a method cannot see them.
"""

import time
from collections import Counter
from dataclasses import dataclass, replace
from importlib.metadata import version

import torch
from torch import Tensor

from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.data.reader import Loader, load_image
from diet_core.data.split import LabelledImages, Split, image_records, split_task, training_images
from diet_core.data.task import (
    NO_NAMES_TO_KEEP,
    Task,
    left_out_notice,
    require_few_concepts,
    retain_names,
)
from diet_core.io.edited_model import require_base_model
from diet_core.methods.base import MethodInputs, RetainInputs, TextInputs
from diet_core.models.backbone import Backbone
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.models.loading import canonical_name
from diet_core.models.zero_shot import accuracy_by_role, similarity
from diet_core.records.history import StartingPoint, queries_to_keep
from diet_core.records.metadata import RunMetadata
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work
from diet_core.version import __version__
from diet_core.words.taxonomy import ForgottenNames, get_taxonomy
from diet_core.words.vocabulary import entries, longer_spellings, related_words

_ENOUGH_PICTURES = 8  # of a concept, to show what an edit does to that concept
_RELATIVES_TO_KEEP = 12  # look-alikes in all, but at least one for each concept


@dataclass(frozen=True)
class PreparedTask:
    """A task that has been split, with everything encoded except its test images."""

    metadata: RunMetadata  # its images are only the shots so far
    inputs: MethodInputs  # all that the method may see
    split: Split
    encoder: Encoder
    text_features: Tensor  # of the classes' prompts
    shot_features: list[Tensor]


def prepare(
    task: Task, settings: Settings, cache: FeatureCache | None = None
) -> Work[PreparedTask]:
    """Split the task, load the model, and encode what the method needs."""
    yield Progress("Reading pictures")
    task = _without_synonyms(task)
    split, training = choose_images(task, settings)
    encoder = yield from load_encoder(settings.model, settings.precision, cache, settings.depth)
    backbone, spec = encoder.backbone, settings.method_spec
    layer = backbone.layer_of(settings.depth)
    if task.start:
        _require_continuable(task.start, settings, backbone)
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
        task = yield from _with_relatives_to_keep(task, settings, encoder)
    text_features = yield from encoder.text_features(task.class_names, template)
    texts = TextInputs(
        encoder=encoder,
        backbone=starting_model,
        class_names=task.class_names,
        num_concepts=len(task.concepts),
        text_embeddings=backbone.embed_text_features(text_features),
        new_concepts=task.new_concepts,
        earlier_names=tuple(task.start.forgotten_names) if task.start else (),
        earlier_spared=tuple(queries_to_keep(task.start.history)) if task.start else (),
        template=template,
        hyperparameters=settings.hyperparameters,
        queries=task.queries,
    )
    gathered = yield from spec.method_class.gather(texts)
    shot_images = [image for _, image in split.shots]
    shots, embeddings = yield from encoder.encode_images(shot_images, layer)
    retain_images = yield from encoder.image_features([image for _, image in training], layer)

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
        start=_with_needed_embeddings(task.start, task, split) if task.start else None,
        queries=task.queries,
        pending={"heldout": len(split.heldout), "retained": len(split.retained)},
        check_names=tuple(split.damage_check_names),
        check_labels=tuple(label for label, _ in split.damage_check),
    )
    split_point = SplitPoint(starting_model, layer, encoder.dtype)
    inputs = _method_inputs(metadata, split_point, shots, retain_images, gathered)
    return PreparedTask(metadata, inputs, split, encoder, text_features, shots)


def choose_images(
    task: Task, settings: Settings, load: Loader = load_image
) -> tuple[Split, LabelledImages]:
    """Return the split and any retain images to train on. Refuse a task the method cannot do."""
    settings.require_all_read()
    spec = settings.method_spec
    split = split_task(
        task, shots=settings.shots, per_class=settings.per_class, seed=settings.seed, load=load
    )
    if spec.moves_every_picture:
        require_few_concepts(len(task.new_concepts), limits.CONCEPTS)
    if not (spec.needs.vision_tower or (task.start and task.start.edit.changes_images)):
        split = replace(split, damage_check=[], damage_check_names=[])  # no picture has changed
    with_shots = {label for label, _ in split.shots}
    for label, (concept, files) in enumerate(task.concepts.items()):
        if spec.needs.shots and label not in with_shots and concept in task.new_concepts:
            if files:
                raise DietError(f"No picture is chosen as a shot. {spec.title} needs at least one.")
            raise DietError(
                f"There are no pictures of “{concept}”, and {spec.title} needs some. Add at least "
                "one, or choose Mute, which needs only the name."
            )
    if spec.needs.names_to_keep and not task.retain:
        raise DietError(NO_NAMES_TO_KEEP)
    if not spec.needs.retain_images:
        return split, []
    per_class = spec.method_class.retain_per_class(settings)
    if training := training_images(task, split, per_class, load):
        return split, training
    raise DietError(
        f"{spec.title} trains on pictures of the kept classes, apart from those that are "
        "measured. Give a collection with two or more pictures of each class, or choose a "
        "method that needs none."
    )


def _without_synonyms(task: Task) -> Task:
    """Drop retain names that only restate a concept: every pug would be called “pug dog”."""
    spellings = {spelling for concept in task.concepts for spelling in longer_spellings(concept)}
    synonyms = [
        name
        for name in task.retain
        if name_key(name).replace("-", " ") in spellings and not task.retained_images.get(name)
    ]
    retain = tuple(name for name in task.retain if name not in synonyms)
    return replace(task, retain=retain, notices=(*task.notices, *map(left_out_notice, synonyms)))


def _require_continuable(start: StartingPoint, settings: Settings, backbone: Backbone) -> None:
    """Refuse settings or a model with which this run cannot continue the earlier one."""
    earlier = start.history[-1].settings  # all steps share their model and depth
    if (earlier.model, earlier.depth) != (canonical_name(settings.model), settings.depth):
        raise DietError(
            f"To go on from the earlier run, use its model ({earlier.model}) "
            f"and its depth ({earlier.depth})."
        )
    if settings.method_spec.needs.untouched_model:
        raise DietError(f"{settings.method_spec.title} cannot go on from an earlier run.")
    require_base_model(backbone, earlier.model, start.model_fingerprint, start.edit)


def _with_relatives_to_keep(task: Task, settings: Settings, encoder: Encoder) -> Work[Task]:
    """Give a task without retain names some: its concepts' parent categories and look-alikes."""
    forgotten = [*task.concepts, *settings.hyperparameters.details().further_names]
    forgotten += task.start.forgotten_names if task.start else ()
    taxonomy = yield from get_taxonomy(encoder)
    texts = yield from encoder.encode_text(list(task.concepts), settings.template or task.template)
    per_concept = max(_RELATIVES_TO_KEEP // len(task.concepts), 1)
    # Keeping the cat called “maltese” would spare the dog of that name too.
    related = {word for name in forgotten for word in related_words(name)}
    ruled_out = ForgottenNames.of(forgotten)
    rows = []
    for done, (name, text) in enumerate(zip(task.concepts, texts, strict=True)):
        yield Progress("Finding look-alikes to keep", done, len(texts))
        relatives = taxonomy.relatives_by_name(name, text, ruled_out)
        look_alikes = [row for row in relatives.look_alikes if entries()[row].name not in related]
        rows += [relatives.parent, *look_alikes[:per_concept]]
    kept, _ = retain_names(forgotten, [entries()[row].name for row in rows if row is not None])
    return replace(task, retain=tuple(kept))


def _with_needed_embeddings(start: StartingPoint, task: Task, split: Split) -> StartingPoint:
    """Keep the earlier embeddings of a concept only if this run has too few pictures of it."""
    counts = Counter(task.class_names[label] for label, _ in (*split.shots, *split.heldout))
    needed = {
        name: embeddings
        for name, embeddings in start.embeddings.items()
        if counts[name] < min(len(embeddings), _ENOUGH_PICTURES)
    }
    return replace(start, embeddings=needed)


def _method_inputs(
    metadata: RunMetadata,
    split_point: SplitPoint,
    shots: list[Tensor],
    retain_images: list[Tensor],
    gathered: object,
) -> MethodInputs:
    settings, device = metadata.settings, split_point.backbone.device
    needs = settings.method_spec.needs
    num_shots = len(shots) if needs.vision_tower else 0
    inputs = MethodInputs(
        split_point=split_point,
        shots=split_point.stack(shots[:num_shots]),
        labels=torch.tensor(metadata.labels[:num_shots], device=device),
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
