"""How much to measure. Below the readout, evaluation must not cost more than training.

Work is counted in passes of one picture through the adapted blocks, so that the same seed
gives the same run on a busy machine. Training on a picture is two: forward and backward.
"""

from diet_core.data.sampling import Quota, Sample, draw_sample
from diet_core.data.task import Task
from diet_core.runs.settings import Settings

_READOUT_HELDOUT = 256
_READOUT_MEASURED = 1024
_DEEP_MEASURED = 128
_FEWEST_MEASURED = 16
_FEWEST_EPOCHS_TO_REST = 3


def sample_for(task: Task, settings: Settings) -> Sample:
    shots = len(task.chosen_shots or ()) or min(settings.shots, len(task.pictures))
    return draw_sample(task, _quota(settings.changed(shots=shots)), settings.seed)


def _quota(settings: Settings) -> Quota:
    if settings.depth == "readout":
        return Quota(settings.shots, _READOUT_HELDOUT, settings.per_class, _READOUT_MEASURED)
    # The shortest possible run has to pay for the last evaluation, which covers the shots too.
    shortest = min(settings.epochs, _FEWEST_EPOCHS_TO_REST) if settings.brake else settings.epochs
    affordable = (2 * shortest - 1) * settings.shots
    measured = min(max(affordable, _FEWEST_MEASURED), _DEEP_MEASURED)
    return Quota(settings.shots, measured // 4, settings.per_class, measured)


def can_evaluate(epoch: int, evaluations_done: int, shots: int, measured: int) -> bool:
    """Whether training so far has paid for one more evaluation, and for the last one."""
    return (evaluations_done + 2) * measured + shots <= 2 * shots * epoch
