"""A run's test images: encoded once, and then measured with any state of the model.

Measure a model on the test images between epochs, or later if they are not encoded yet.

Below the readout, measuring must not cost more than training. Work is counted in passes of one
image through the adapted blocks, so that the same seed gives the same run on a busy machine.
Training on an image is two passes: forward and backward.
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
from diet_core.records.run import DamageCheck, Event
from diet_core.training.preparation import PreparedTask
from diet_core.utils.concurrency import work_clock
from diet_core.utils.progress import Progress, Work

MOST_MONITORED = 48  # retained images that are measured between epochs, below the readout
_MOST_FOLLOWED = 96  # those whose cosines are logged, at the readout
_WORTH_A_PREVIEW = 8  # test images that are not in the cache


_MOST_WAITING_BYTES = 256_000_000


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


class Monitor:
    """The measurements of a run. Until `begin`, it keeps the logs and the parameters instead."""

    tests: EncodedTests
    whole: Measurer

    def __init__(self, prepared: PreparedTask) -> None:
        split_point = prepared.inputs.split_point
        self.metadata = prepared.metadata
        # Those of the model that the run starts from, which an earlier Mute may have edited.
        self.texts = split_point.backbone.embed_text_features(prepared.text_features).numpy()
        self._prepared = prepared
        self._is_readout = split_point.is_readout
        split = prepared.split
        self._monitored = len(split.heldout) + min(len(split.retained), MOST_MONITORED)
        self._evaluations = 0
        self._embeddings: dict[int, np.ndarray] = {}
        self._waiting_logs: list[EpochLog] = []
        self._waiting: dict[int, tuple[EditedTower, list[Tensor]]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self.metadata.pending)

    @property
    def is_full(self) -> bool:
        """Whether it can wait no longer, as for a method that trains whole matrices."""
        kept = sum(each.nbytes for _, parameters in self._waiting.values() for each in parameters)
        return kept > _MOST_WAITING_BYTES

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in {self.whole, self._between})

    def begin(self) -> Generator[Event, None, None]:
        """Encode the test images, and yield the metadata and the logs so far again, measured."""
        self.tests = yield from encode_tests(self._prepared)
        self.metadata = self.tests.metadata
        self.whole = Measurer(self.tests)
        self._between = self.whole if self._is_readout else Measurer(self.tests, is_whole=False)
        yield self.metadata
        for log in self._waiting_logs:
            if log.epoch in self._waiting:
                with _holding(*self._waiting.pop(log.epoch)) as model:
                    self._embeddings[log.epoch] = yield from self._between.embed(model)
            yield self.measured(log)

    def note(self, model: EditedTower, epoch: int) -> Work[None]:
        """Measure the model as it stands before this epoch's updates, if that is due."""
        if self._is_untouched(epoch) or not self._is_due(epoch):
            return
        self._evaluations += 1
        if self.is_waiting:
            self._waiting[epoch] = model, [each.detach().clone() for each in model.trainable()]
        else:
            self._embeddings[epoch] = yield from self._between.embed(model)
            yield Progress("Training", epoch, self.metadata.settings.epochs)

    def measured(self, log: EpochLog) -> EpochLog:
        """Return the log, with all that is known of the test images in its epoch."""
        if self.is_waiting:
            self._waiting_logs.append(log)
        elif self._is_untouched(log.epoch):
            untouched = self.metadata.image_embeddings[self.whole.rows]
            return self.whole.add_to(log, untouched, self.texts)
        elif log.epoch in self._embeddings:
            return self._between.add_to(log, self._embeddings.pop(log.epoch), self.texts)
        return log

    def _is_untouched(self, epoch: int) -> bool:
        return epoch == 0 and not self.metadata.start

    def _is_due(self, epoch: int) -> bool:
        """Return whether training has paid for another evaluation, and one more."""
        shots = self.metadata.count("shot")
        cost = (self._evaluations + 2) * self._monitored + shots
        return self._is_readout or cost <= 2 * shots * epoch


@contextmanager
def _holding(model: EditedTower, earlier: Sequence[Tensor]) -> Iterator[EditedTower]:
    """Give the model these values of its trainable parameters, for a while."""
    parameters = model.trainable()
    present = [each.data for each in parameters]
    for parameter, value in zip(parameters, earlier, strict=True):
        parameter.data = value
    yield model
    for parameter, value in zip(parameters, present, strict=True):
        parameter.data = value
