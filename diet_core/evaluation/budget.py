"""How much to measure. Below the readout, evaluation must not cost more than training.

Work is counted in passes of one picture through the adapted blocks, so that the same seed
gives the same run on a busy machine. Training on a picture is two: forward and backward.
"""

from diet_core.data.sampling import Quota, Sample, draw_sample, setting_aside_training
from diet_core.data.task import Task
from diet_core.errors import DietError
from diet_core.runs.settings import Settings

_READOUT_HELDOUT = 256
_READOUT_MEASURED = 1024
_READOUT_TRAINING = 256
_DEEP_MEASURED = 128
_DEEP_TRAINING = 64
_FEWEST_MEASURED = 16
_FEWEST_EPOCHS_TO_REST = 3


def sample_for(task: Task, settings: Settings) -> Sample:
    entry = settings.entry
    if entry.needs_retain_pictures:
        task = setting_aside_training(task)
    sample = draw_sample(task, _quota(task, settings), settings.seed)
    earlier = task.start.concepts if task.start else ()
    taught = {label for label, _ in sample.shots}
    for label, (concept, files) in enumerate(task.concepts.items()):
        if entry.rates and label not in taught and concept not in earlier:
            raise DietError(
                f"No picture is chosen as a shot. {entry.title} needs at least one."
                if files
                else f"There are no pictures of “{concept}”. Add at least one."
            )
    if entry.needs_retain_pictures and not sample.training:
        raise DietError(
            f"{entry.title} trains on pictures of the kept classes, apart from those that are "
            "measured. Give a collection with two or more pictures of each class, or choose a "
            "method that needs none."
        )
    return sample


def _quota(task: Task, settings: Settings) -> Quota:
    at_readout = settings.depth == "readout"
    training = settings.entry.needs_retain_pictures * (
        _READOUT_TRAINING if at_readout else _DEEP_TRAINING
    )
    if at_readout:
        heldout, measured = _READOUT_HELDOUT, _READOUT_MEASURED
    else:
        pictures = len(next(iter(task.concepts.values())))
        shots = len(task.chosen_shots or ()) or min(settings.shots, pictures)
        # The shortest possible run has to pay for the last evaluation, shots included.
        epochs = min(settings.epochs, _FEWEST_EPOCHS_TO_REST) if settings.brake else settings.epochs
        measured = min(max((2 * epochs - 1) * shots, _FEWEST_MEASURED), _DEEP_MEASURED)
        heldout = measured // 4
    return Quota(settings.shots, heldout, settings.per_class, measured, training)


def can_evaluate(epoch: int, evaluations_done: int, shots: int, measured: int) -> bool:
    """Whether training so far has paid for one more evaluation, and for the last one."""
    return (evaluations_done + 2) * measured + shots <= 2 * shots * epoch
