"""Helpers that build and run a Trainer directly, for tests that look inside a method."""

from diet_core.records.epoch_log import EpochLog
from diet_core.training.preparation import prepare
from diet_core.training.trainer import Trainer
from diet_core.utils.progress import drain


def trainer_for(task, settings):
    return Trainer(drain(prepare(task, settings)).inputs)


def train_to_the_end(trainer):
    steps = []
    while trainer.ending(lambda: False) is None:
        steps += [event for event in trainer.train_epoch() if isinstance(event, EpochLog)]
    return steps
