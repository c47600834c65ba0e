"""Measure a model on the test images between epochs, or later if they are not encoded yet.

Below the readout, measuring must not cost more than training. Work is counted in passes of one
image through the adapted blocks, so that the same seed gives the same run on a busy machine.
Training on an image is two passes: forward and backward.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch import Tensor

from diet_core.models.edited_tower import EditedTower
from diet_core.progress import Progress, Work
from diet_core.records.epoch_log import EpochLog
from diet_core.records.run import Event
from diet_core.training.measuring import MOST_MONITORED, EncodedTests, Measurer, encode_tests
from diet_core.training.preparation import PreparedTask

_MOST_WAITING_BYTES = 256_000_000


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
