"""Gather the evidence on a finished run, and put it through every check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.damage import check_outside_dataset, check_retain_classes
from diet_core.audit.evidence import Evidence, Finding
from diet_core.audit.linear_probe import check_linear_probe
from diet_core.audit.naming import check_naming, check_wordings
from diet_core.audit.relearning import check_relearning, unmeasured_relearning
from diet_core.audit.retrieval import check_text_search
from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.data.dataset import Dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.reader import LoadedImage
from diet_core.data.relocate import locate_images
from diet_core.data.split import LabelledImages, image_records, sample_per_class
from diet_core.data.task import retain_names
from diet_core.data.templates import AUDIT_TEMPLATES
from diet_core.errors import DietError, explain_out_of_memory
from diet_core.models.base_model import load_base_model
from diet_core.models.cache import FeatureCache
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.progress import Progress, Work
from diet_core.records.metadata import ImageRecord, RunMetadata
from diet_core.records.run import Run
from diet_core.subspaces.projection import apply_projection

_OUTSIDE_PER_CLASS = 8
_MOST_OUTSIDE = 320


@dataclass(frozen=True)
class Audit:
    """The findings on one concept of a run, with what they were found on."""

    evidence: Evidence
    findings: tuple[Finding, ...]
    images: tuple[ImageRecord, ...]  # a record for each row of the evidence


def concept_index(run: Run, concept: str | None) -> int:
    """Return which of the run's concepts this is. None is the first."""
    keys = [name_key(name) for name in run.metadata.concepts]
    wanted = name_key(concept) if concept else keys[0]
    if wanted not in keys:
        raise DietError(f"This run forgot {run.metadata.subject}, and not “{concept}”.")
    return keys.index(wanted)


def audit(
    run: Run,
    files: Sequence[ImageFile],
    concept: int = 0,
    wordings: Sequence[str] = (),
    outside: Dataset | None = None,
    cache: FeatureCache | None = None,
) -> Work[Audit]:
    """Run every check on one of the run's concepts.

    `files` should hold the run's images, which relearning needs. A wording with {} is a template
    for all classes, and one without is another name for the concept.
    """
    metadata = run.metadata
    edit = run.result.edit
    if not (metadata.rows("heldout", concept) or metadata.rows("shot", concept)):
        raise DietError(f"The run has no pictures of “{metadata.class_names[concept]}” to audit.")
    if len(wordings) > limits.WORDINGS:
        raise DietError(f"That is more than the limit of {limits.WORDINGS} wordings.")
    with explain_out_of_memory():
        settings = run.settings
        encoder = yield from load_encoder(settings.model, settings.portable_precision, cache)
        backbone = load_base_model(run).edited(edit)
        layer = backbone.layer_of(settings.depth)
        model = EditedTower(SplitPoint(backbone, layer, encoder.dtype))
        readout = SplitPoint.at_readout(backbone, encoder.dtype)

        outside = outside or outside_dataset()
        outside_names, outside_images = _sample_outside(outside, metadata)
        outside_texts = yield from encoder.encode_text(outside_names, outside.template)
        loaded = [image for _, image in outside_images]
        outside_features, before = yield from encoder.encode_images(loaded, layer)
        outside_features = yield from _forward_blocks(model, outside_features)
        after = EditedTower(readout).embed(readout.in_batches(outside_features))
        after = apply_projection(torch.tensor(after), edit).numpy()

        images = (*metadata.images, *image_records(outside_images, "retained"))
        evidence = Evidence(
            metadata.class_names,
            metadata.text_embeddings,
            concept,
            before=np.concatenate([metadata.image_embeddings, before]),
            after=np.concatenate([run.result.image_embeddings, after]),
            labels=np.array([image.label for image in images]),
            shots=metadata.rows("shot", concept),
            heldout=metadata.rows("heldout", concept),
            retained=metadata.rows("retained"),
            outside=list(range(len(metadata.images), len(images))),
        )
        texts_by_wording = yield from _encode_wordings(encoder, metadata, concept, wordings)
        yield Progress("Searching and probing")
        findings = [
            check_naming(evidence),
            check_wordings(evidence, texts_by_wording),
            check_text_search(evidence),
            check_linear_probe(evidence),
        ]
        features = yield from _own_features(encoder, model, metadata, files)
        if features is None:
            findings.append(
                unmeasured_relearning("the run's pictures are no longer where they were")
            )
        else:
            features += outside_features
            findings.append((yield from check_relearning(evidence, readout, edit, features)))
        findings += check_retain_classes(evidence)
        findings.append(check_outside_dataset(evidence, outside_names, outside_texts.numpy()))
    return Audit(evidence, tuple(findings), images)


def _sample_outside(dataset: Dataset, metadata: RunMetadata) -> tuple[list[str], LabelledImages]:
    """Return the dataset's classes that the run does not have, and images of them."""
    names, _ = retain_names(metadata.class_names, dataset.classes)
    classes = {label: dataset.classes[name] for label, name in enumerate(names)}
    images = sample_per_class(
        classes, _OUTSIDE_PER_CLASS, _MOST_OUTSIDE, excluded=metadata.trained_on
    )
    return names, images


def _own_features(
    encoder: Encoder, model: EditedTower, metadata: RunMetadata, files: Sequence[ImageFile]
) -> Work[list[Tensor] | None]:
    """Return the edited readout's input for the run's images, or None if any has gone."""
    found = locate_images(metadata.images, files)
    if any(image.digest not in found for image in metadata.images):
        return None
    images = [LoadedImage(found[image.digest], image.digest, b"") for image in metadata.images]
    features = yield from encoder.image_features(images, model.split_point.layer)
    return (yield from _forward_blocks(model, features))


def _forward_blocks(model: EditedTower, features: list[Tensor]) -> Work[list[Tensor]]:
    if model.split_point.is_readout:
        return features
    outputs: list[Tensor] = []
    for batch in model.split_point.in_batches(features):
        yield Progress("Running the edited blocks", len(outputs), len(features))
        with torch.no_grad():
            outputs += model.forward_blocks(batch).cpu()
    return outputs


def _encode_wordings(
    encoder: Encoder, metadata: RunMetadata, concept: int, own: Sequence[str]
) -> Work[dict[str, np.ndarray]]:
    """Return all classes' text embeddings under each wording."""
    texts = {}
    for wording in dict.fromkeys([*AUDIT_TEMPLATES, *own]):
        class_names = list(metadata.class_names)
        template = wording
        if "{}" not in wording:
            class_names[concept] = wording
            template = metadata.settings.template or "{}"
        texts[wording] = (yield from encoder.encode_text(class_names, template)).numpy()
    return texts
