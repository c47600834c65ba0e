"""Measure a model on the test images between epochs, or later if they are not encoded yet.

Below the readout, measuring must not cost more than training. Work is counted in passes of one
image through the adapted blocks, so that the same seed gives the same run on a busy machine.
Training on an image is two passes: forward and backward.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from diet_core.evaluation.accuracy import accuracy_by_role, similarity
from diet_core.models.edited_tower import EditedTower
from diet_core.preemption import work_clock
from diet_core.progress import Progress, Work
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import RunMetadata
from diet_core.records.run import Event
from diet_core.training.preparation import PreparedTask

_MOST_FOLLOWED = 96  # retained images whose cosines are logged at the readout
_MOST_MONITORED = 48  # those that are measured at all between epochs, below it
_MOST_WAITING_BYTES = 256_000_000


class Measurer:
    """Some or all of a run's test images, stacked once so that each evaluation is one pass."""

    def __init__(self, prepared: PreparedTask, is_whole: bool = True) -> None:
        metadata = prepared.metadata
        is_readout = prepared.split_point.is_readout
        self.followed = metadata.retained_sample(_MOST_FOLLOWED if is_readout else _MOST_MONITORED)
        self.rows = metadata.rows("heldout")
        self.rows += metadata.rows("retained") if is_whole else self.followed
        self.seconds = 0.0
        self._prepared = prepared

    @cached_property
    def _batches(self) -> list[Tensor]:
        features = [self._prepared.features[row] for row in self.rows]
        return list(self._prepared.split_point.in_batches(features))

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
        metadata = self._prepared.metadata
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
    """The measurements of a model in training. Until `begin`, it keeps the parameters instead."""

    whole: Measurer

    def __init__(self, prepared: PreparedTask, model: EditedTower, texts: np.ndarray) -> None:
        self._model = model
        self._texts = texts
        self._is_readout = prepared.split_point.is_readout
        self._evaluations = 0
        self._embeddings: dict[int, np.ndarray] = {}
        self._waiting: dict[int, list[Tensor]] = {}
        self._metadata = prepared.metadata
        if not self.is_waiting:
            self._take(prepared)

    @property
    def is_waiting(self) -> bool:
        return bool(self._metadata.pending)

    @property
    def is_full(self) -> bool:
        """Whether it can wait no longer, as for a method that trains whole matrices."""
        kept = sum(each.nbytes for parameters in self._waiting.values() for each in parameters)
        return kept > _MOST_WAITING_BYTES

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in {self.whole, self._between})

    def note(self, epoch: int) -> Work[None]:
        """Measure the model as it stands before this epoch's updates, if that is due."""
        if self._is_untouched(epoch) or not self._is_due(epoch):
            return
        self._evaluations += 1
        if self.is_waiting:
            self._waiting[epoch] = [each.detach().clone() for each in self._model.trainable()]
        else:
            self._embeddings[epoch] = yield from self._between.embed(self._model)
            yield Progress("Training", epoch, self._metadata.settings.epochs)

    def measured(self, log: EpochLog) -> EpochLog:
        """Return the log, with all that is known of the test images in its epoch."""
        if self._is_untouched(log.epoch) and not self.is_waiting:
            untouched = self._metadata.image_embeddings[self.whole.rows]
            return self.whole.add_to(log, untouched, self._texts)
        if log.epoch in self._embeddings:
            return self._between.add_to(log, self._embeddings.pop(log.epoch), self._texts)
        return log

    def begin(
        self, prepared: PreparedTask, logs: Sequence[EpochLog]
    ) -> Generator[Event, None, None]:
        """Take the test images, and yield the logs so far again, measured."""
        self._take(prepared)
        yield prepared.metadata
        for log in logs:
            if parameters := self._waiting.pop(log.epoch, None):
                with _holding(self._model, parameters):
                    self._embeddings[log.epoch] = yield from self._between.embed(self._model)
            yield self.measured(log)

    def _take(self, prepared: PreparedTask) -> None:
        self._metadata = prepared.metadata
        self.whole = Measurer(prepared)
        self._between = self.whole if self._is_readout else Measurer(prepared, is_whole=False)

    def _is_untouched(self, epoch: int) -> bool:
        return epoch == 0 and not self._metadata.start

    def _is_due(self, epoch: int) -> bool:
        """Return whether training has paid for another evaluation, and one more."""
        shots = self._metadata.count("shot")
        cost = (self._evaluations + 2) * _count_monitored(self._metadata) + shots
        return self._is_readout or cost <= 2 * shots * epoch


def _count_monitored(metadata: RunMetadata) -> int:
    heldout = metadata.pending.get("heldout", metadata.count("heldout"))
    retained = metadata.pending.get("retained", metadata.count("retained"))
    return heldout + min(retained, _MOST_MONITORED)


@contextmanager
def _holding(model: EditedTower, earlier: Sequence[Tensor]) -> Iterator[None]:
    """Give the model these values of its trainable parameters, for a while."""
    parameters = model.trainable()
    present = [each.data for each in parameters]
    for parameter, value in zip(parameters, earlier, strict=True):
        parameter.data = value
    yield
    for parameter, value in zip(parameters, present, strict=True):
        parameter.data = value
