"""The challenge's rules: what may be handed in, how it is scored, and what breaks it."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

from diet_core.audit.verdict import score
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import Task, build_task
from diet_core.figures.run_view import changed_settings
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize

from ..serving.sessions import StoredRun
from .register import ChallengeEntry, Score

_MOST_SHOTS = 16  # more would be taken from the held-out pictures
# These decide how a run is measured, so the server sets them alike for all entries.
_FIXED_SETTINGS = ("seed", "per_class", "precision", "template")


def challenge_task(breed: str) -> Task:
    return build_task(breeds_dataset(), breed)


def entry_from(stored: StoredRun, breed: str, model: str) -> ChallengeEntry:
    """Return a run's settings as an entry, or say which rule the run breaks."""
    task, settings, required = stored.task, stored.settings, challenge_task(breed)
    if not (task and stored.number):
        raise DietError("Make a run of your own first, in the Unlearn tab.")
    rules = {
        f"forget “{breed}” alone, from Cats and dogs": task.concepts == required.concepts,
        "keep the names of all the other breeds": set(task.retain) == set(required.retain),
        "start from the untouched model": task.start is None,
        "use the model that the page opens with": settings.model == model,
        "have the depth “Quick”": settings.depth == "readout",
        f"have at most {_MOST_SHOTS} shots": settings.shots <= _MOST_SHOTS,
        "leave the prompt template empty": settings.template in (None, required.template),
        "go on to its end, without Stop": stored.run.result.ending != "stopped",
    }
    for rule, is_met in rules.items():
        if not is_met:
            raise DietError(f"Run {stored.number} cannot be handed in. A run has to {rule}.")
    values = {name: value for name, value in settings.used().items() if name not in _FIXED_SETTINGS}
    return ChallengeEntry(settings=values, description=_description(values))


def score_of(runs: Sequence[Run]) -> Score:
    """Return the score of the Compare tab, for each of an entry's runs."""
    by_seed = [value for value in map(score, runs) if value is not None]
    if not by_seed:
        raise DietError("The untouched model names none of the other breeds, so there is no score.")
    named = mean(run.after.forget_heldout or 0 for run in runs)
    return Score(by_seed=by_seed, named=named, kept=mean(run.after.retain or 0 for run in runs))


def _description(values: dict[str, Any]) -> str:
    settings = Settings(**values)
    spec = settings.method_spec
    has_fewer_shots = spec.needs.shots and settings.shots != _MOST_SHOTS
    parts = [
        spec.title,
        "with pictures of the other breeds" if spec.needs.retain_images else "",
        pluralize(settings.shots, "shot") if has_fewer_shots else "",
        changed_settings(settings, Settings(model=settings.model)),
    ]
    return ", ".join(filter(None, parts))
