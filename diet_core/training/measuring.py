"""A run's test images: encoded once, and then measured with any state of the model."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from diet_core.data.dataset import BUILT_IN_TEMPLATE
from diet_core.data.split import image_records
from diet_core.evaluation.accuracy import accuracy, accuracy_by_role, similarity
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.preemption import work_clock
from diet_core.progress import Progress, Work
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import DamageCheck
from diet_core.training.preparation import PreparedTask

MOST_MONITORED = 48  # retained images that are measured between epochs, below the readout
_MOST_FOLLOWED = 96  # those whose cosines are logged, at the readout
_WORTH_A_PREVIEW = 8  # test images that are not in the cache


@dataclass(frozen=True)
class DamageCheckSet:
    """The built-in images that check for damage when a task has no retained ones."""

    features: list[Tensor]
    text_features: Tensor
    labels: np.ndarray
    before: np.ndarray  # the untouched model's cosines

    def check(self, model: EditedTower) -> DamageCheck:
        images = model.embed(model.split_point.in_batches(self.features))
        texts = model.split_point.backbone.embed_text_features(self.text_features).numpy()
        before, after = (
            accuracy(each, self.labels) for each in (self.before, similarity(images, texts))
        )
        return DamageCheck(len(self.labels), before or 0.0, after or 0.0)


@dataclass(frozen=True)
class EncodedTests:
    """The test images' features, and the run's metadata with those images in it."""

    metadata: RunMetadata
    split_point: SplitPoint
    features: list[Tensor]  # of `metadata.images`
    damage_check_set: DamageCheckSet | None


def would_keep_waiting(prepared: PreparedTask) -> bool:
    """Return whether so many test images are yet to be encoded that a viewer would notice."""
    encoder, split = prepared.encoder, prepared.split
    images = split.evaluated[len(split.shots) :]
    layers = {encoder.tower.readout_layer, prepared.inputs.split_point.layer}
    return any(encoder.count_uncached_images(images, each) >= _WORTH_A_PREVIEW for each in layers)


def encode_tests(prepared: PreparedTask) -> Work[EncodedTests]:
    """Encode the test images, and measure the untouched model on them."""
    started = time.perf_counter()
    metadata, split, split_point = prepared.metadata, prepared.split, prepared.inputs.split_point
    images = [image for _, image in (*split.heldout, *split.retained)]
    features, embeddings = yield from prepared.encoder.encode_images(images, split_point.layer)
    damage_check_set = (yield from _damage_check_set(prepared)) if split.damage_check else None
    embeddings = np.concatenate([metadata.image_embeddings, embeddings])
    records = metadata.images + image_records(split.heldout, "heldout")
    records += image_records(split.retained, "retained")
    metadata = replace(
        metadata,
        images=records,
        image_embeddings=embeddings,
        accuracy=accuracy_by_role(similarity(embeddings, metadata.text_embeddings), records),
        encode_seconds=metadata.encode_seconds + time.perf_counter() - started,
        pending={},
    )
    return EncodedTests(metadata, split_point, prepared.shots + features, damage_check_set)


def _damage_check_set(prepared: PreparedTask) -> Work[DamageCheckSet]:
    encoder, split = prepared.encoder, prepared.split
    labels, images = zip(*split.damage_check, strict=True)
    features, before = yield from encoder.encode_images(images, prepared.inputs.split_point.layer)
    texts = yield from encoder.text_features(split.damage_check_names, BUILT_IN_TEMPLATE)
    cosines = similarity(before, encoder.backbone.embed_text_features(texts).numpy())
    return DamageCheckSet(features, texts, np.array(labels), cosines)


class Measurer:
    """Some or all of a run's test images, stacked once so that each evaluation is one pass."""

    def __init__(self, tests: EncodedTests, is_whole: bool = True) -> None:
        metadata = tests.metadata
        is_readout = tests.split_point.is_readout
        self.followed = metadata.retained_sample(_MOST_FOLLOWED if is_readout else MOST_MONITORED)
        self.rows = metadata.rows("heldout")
        self.rows += metadata.rows("retained") if is_whole else self.followed
        self.seconds = 0.0
        self._tests = tests

    @cached_property
    def _batches(self) -> list[Tensor]:
        features = [self._tests.features[row] for row in self.rows]
        return list(self._tests.split_point.in_batches(features))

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
        metadata = self._tests.metadata
        cosines = similarity(embeddings, texts)
        images = [metadata.images[row] for row in (*metadata.rows("shot"), *self.rows)]
        heldout = metadata.count("heldout")
        return replace(
            log,
            accuracy=accuracy_by_role(np.concatenate([log.shot_cosines, cosines]), images),
            heldout_cosines=cosines[:heldout].copy(),
            retained_cosines=cosines[np.isin(self.rows, self.followed)],
            retain_subset=len(self.rows) - heldout if len(images) < len(metadata.images) else None,
        )
