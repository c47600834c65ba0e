"""Measure a model on a run's test images: before training, between epochs and at the end.

The test images are the concepts' held-out pictures and the retained ones, which are pictures of
the retain classes. If a run adapts only the readout (the tower's final pooling step), all of them
are measured at every epoch. If it adapts whole blocks too, that would cost more than training, so
only a sample is measured, and only at some epochs.
"""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from diet_core.data.dataset import BUILT_IN_TEMPLATE
from diet_core.data.split import image_records
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.zero_shot import accuracy, accuracy_by_role, similarity
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Event
from diet_core.training.preparation import PreparedTask
from diet_core.utils.concurrency import work_clock
from diet_core.utils.progress import Progress, Work

_RETAINED_SAMPLE = 48  # retained images measured between epochs, if a run adapts whole blocks
_RETAINED_LOGGED = 96  # retained images whose cosines are logged, if it adapts only the readout
_WORTH_A_PREVIEW = 8  # the number of uncached test images from which encoding is a noticeable wait
_MAX_SNAPSHOT_BYTES = 256_000_000


@dataclass(frozen=True)
class DamageCheckSet:
    """Built-in images that stand in for retained ones when a task has too few."""

    features: list[Tensor]
    text_features: Tensor
    cosines_before: np.ndarray  # by the untouched model

    def cosines(self, model: EditedTower) -> np.ndarray:
        images = model.embed(model.split_point.in_batches(self.features))
        texts = model.split_point.backbone.embed_text_features(self.text_features).numpy()
        return similarity(images, texts)


@dataclass(frozen=True)
class Measurement:
    """What a model makes of the test images at one epoch."""

    embeddings: np.ndarray
    check_cosines: np.ndarray | None


@dataclass(frozen=True)
class EncodedTests:
    """The test images' features, and the run's metadata with those images in it."""

    metadata: RunMetadata
    split_point: SplitPoint
    features: list[Tensor]  # of `metadata.images`
    damage_check_set: DamageCheckSet | None


def is_worth_a_preview(prepared: PreparedTask) -> bool:
    """Return whether so many test images are yet to be encoded that a viewer would notice."""
    encoder, split = prepared.encoder, prepared.split
    images = split.evaluated[len(split.shots) :]
    split_layer = prepared.inputs.split_point.layer
    layers = {encoder.tower.readout_layer, split_layer}
    uncached = (encoder.count_uncached_images(images, layer, split_layer) for layer in layers)
    return max(uncached) >= _WORTH_A_PREVIEW


def encode_test_images(prepared: PreparedTask) -> Work[EncodedTests]:
    """Encode the test images, and measure the untouched model on them."""
    started = time.perf_counter()
    metadata, split, split_point = prepared.metadata, prepared.split, prepared.inputs.split_point
    images = [image for _, image in (*split.heldout, *split.retained)]
    features, embeddings = yield from prepared.encoder.encode_images(images, split_point.layer)
    check_set = (yield from _damage_check_set(prepared)) if split.damage_check else None
    check_labels = np.array(metadata.check_labels)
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
        check_accuracy=accuracy(check_set.cosines_before, check_labels) if check_set else None,
    )
    return EncodedTests(metadata, split_point, prepared.shot_features + features, check_set)


class Evaluator:
    """Evaluates a model on the held-out images, and on all or a sample of the retained ones."""

    def __init__(self, tests: EncodedTests, is_full: bool = True) -> None:
        metadata = tests.metadata
        is_readout = tests.split_point.is_readout
        self.logged = metadata.retained_sample(_RETAINED_LOGGED if is_readout else _RETAINED_SAMPLE)
        self.rows = metadata.rows("heldout")
        self.rows += metadata.rows("retained") if is_full else self.logged
        self.seconds = 0.0
        self._tests = tests

    @cached_property
    def _batches(self) -> list[Tensor]:
        features = [self._tests.features[row] for row in self.rows]
        return list(self._tests.split_point.in_batches(features))

    def measure(self, model: EditedTower) -> Work[Measurement]:
        """Embed these images, and those of the damage check."""
        parts = [model.embed([])]  # gives the result its shape if there are no images
        for done, batch in enumerate(self._batches):
            # A batch takes seconds to pass through blocks, so let a server's other jobs run.
            if not model.split_point.is_readout:
                yield Progress("Measuring", done, len(self._batches))
            started = work_clock()
            parts.append(model.embed([batch]))
            self.seconds += work_clock() - started
        started, check_set = work_clock(), self._tests.damage_check_set
        check_cosines = check_set.cosines(model) if check_set else None
        self.seconds += work_clock() - started
        return Measurement(np.concatenate(parts), check_cosines)

    @property
    def untouched(self) -> Measurement:
        check_set = self._tests.damage_check_set
        embeddings = self._tests.metadata.image_embeddings[self.rows]
        return Measurement(embeddings, check_set.cosines_before if check_set else None)

    def add_to(self, log: EpochLog, measured: Measurement, texts: np.ndarray) -> EpochLog:
        """Return the log with the accuracy that these images' embeddings give."""
        metadata = self._tests.metadata
        cosines = similarity(measured.embeddings, texts)
        images = [metadata.images[row] for row in (*metadata.rows("shot"), *self.rows)]
        heldout = metadata.count("heldout")
        return replace(
            log,
            accuracy=accuracy_by_role(np.concatenate([log.shot_cosines, cosines]), images),
            heldout_cosines=cosines[:heldout].copy(),
            retained_cosines=cosines[np.isin(self.rows, self.logged)],
            check_cosines=measured.check_cosines,
            retain_subset=len(self.rows) - heldout if len(images) < len(metadata.images) else None,
        )


class Monitor:
    """Decides when to measure the test images, and adds the results to the epochs' logs.

    Training may start before the test images are encoded. The monitor then keeps the logs and
    snapshots of the trainable parameters, and `catch_up` measures those later.
    """

    tests: EncodedTests
    full: Evaluator

    def __init__(self, prepared: PreparedTask) -> None:
        split_point = prepared.inputs.split_point
        self.metadata = prepared.metadata
        self.texts = self.metadata.text_embeddings  # by the model that the run starts from
        if self.metadata.start and self.metadata.start.edit.changes_texts:
            self.texts = split_point.backbone.embed_text_features(prepared.text_features).numpy()
        self._prepared = prepared
        self._is_readout = split_point.is_readout
        split = prepared.split
        self._sample_size = len(split.heldout) + min(len(split.retained), _RETAINED_SAMPLE)
        self._sample_size += len(split.damage_check)
        self._evaluations = 0
        self._measured: dict[int, Measurement] = {}  # by epoch, until its log arrives
        self._waiting_logs: list[EpochLog] = []
        self._snapshots: dict[int, tuple[EditedTower, list[Tensor]]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self.metadata.pending)

    @property
    def must_catch_up(self) -> bool:
        """Whether the snapshots take too much memory, as when a method trains whole matrices."""
        size = sum(tensor.nbytes for _, snapshot in self._snapshots.values() for tensor in snapshot)
        return size > _MAX_SNAPSHOT_BYTES

    @property
    def seconds(self) -> float:
        return sum(evaluator.seconds for evaluator in {self.full, self._per_epoch})

    def catch_up(self) -> Generator[Event, None, None]:
        """Encode the test images. Then yield the metadata and the logs so far, now measured."""
        self.tests = yield from encode_test_images(self._prepared)
        self.metadata = self.tests.metadata
        self.full = Evaluator(self.tests)
        self._per_epoch = self.full if self._is_readout else Evaluator(self.tests, is_full=False)
        yield self.metadata
        for log in self._waiting_logs:
            if log.epoch in self._snapshots:
                with _restored(*self._snapshots.pop(log.epoch)) as model:
                    self._measured[log.epoch] = yield from self._per_epoch.measure(model)
            yield self.complete(log)

    def measure_if_due(self, model: EditedTower, epoch: int) -> Work[None]:
        """Measure the model before this epoch's updates, or take a snapshot to measure later."""
        if self._is_untouched(epoch) or not self._is_due(epoch):
            return
        self._evaluations += 1
        if self.is_waiting:
            snapshot = [parameter.detach().clone() for parameter in model.trainable()]
            self._snapshots[epoch] = model, snapshot
        else:
            self._measured[epoch] = yield from self._per_epoch.measure(model)
            yield Progress("Training", epoch, self.metadata.settings.epochs)

    def complete(self, log: EpochLog) -> EpochLog:
        """Return the log with its epoch's test accuracy in it, if that has been measured."""
        if self.is_waiting:
            self._waiting_logs.append(log)
        elif self._is_untouched(log.epoch):
            return self.full.add_to(log, self.full.untouched, self.texts)
        elif log.epoch in self._measured:
            return self._per_epoch.add_to(log, self._measured.pop(log.epoch), self.texts)
        return log

    def _is_untouched(self, epoch: int) -> bool:
        return epoch == 0 and not self.metadata.start

    def _is_due(self, epoch: int) -> bool:
        """Return whether this evaluation and the final one keep measuring cheaper than training.

        Cost is counted in passes of one image through the adapted blocks, not in seconds, so that
        a busy machine gives the same run. Training on a shot is two passes: forward and backward.
        """
        shots = self.metadata.count("shot")
        cost = (self._evaluations + 2) * self._sample_size + shots
        return self._is_readout or cost <= 2 * shots * epoch


def _damage_check_set(prepared: PreparedTask) -> Work[DamageCheckSet]:
    encoder, split = prepared.encoder, prepared.split
    images = [image for _, image in split.damage_check]
    features, before = yield from encoder.encode_images(images, prepared.inputs.split_point.layer)
    texts = yield from encoder.text_features(split.damage_check_names, BUILT_IN_TEMPLATE)
    cosines = similarity(before, encoder.backbone.embed_text_features(texts).numpy())
    return DamageCheckSet(features, texts, cosines)


@contextmanager
def _restored(model: EditedTower, snapshot: Sequence[Tensor]) -> Iterator[EditedTower]:
    """Temporarily set the model's trainable parameters to a snapshot's values."""
    parameters = model.trainable()
    current = [parameter.data for parameter in parameters]
    for parameter, value in zip(parameters, snapshot, strict=True):
        parameter.data = value
    yield model
    for parameter, value in zip(parameters, current, strict=True):
        parameter.data = value
