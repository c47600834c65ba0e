"""A Trainer in the open, for tests that look inside a method."""

from diet_core.runs.loop import Trainer
from diet_core.runs.preparation import prepare
from diet_core.runs.record import result_of


def trainer_for(task, settings):
    return Trainer(settings.entry.load(), result_of(prepare(task, settings)).brief())


def train(trainer):
    steps = []
    while trainer.ending(lambda: False) is None:
        steps.append(result_of(trainer.train_epoch()))
    return steps
