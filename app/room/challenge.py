"""The challenge's rules: what may be handed in, how it is scored, and what breaks it."""

import tomllib
from collections.abc import Sequence
from functools import cache
from statistics import mean
from typing import Any

import numpy as np

from diet_core.audit.pictures import ArrayPair
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import Task, build_task
from diet_core.figures.run_view import changed_settings
from diet_core.figures.search_view import MOST_RESULTS, SearchedPictures, first_results
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError
from diet_core.utils.paths import ASSETS
from diet_core.utils.phrasing import pluralize

from ..serving.sessions import StoredRun
from .register import ChallengeEntry, Register, Score

# For the other breeds, some method's defaults leave too little to improve on.
BREEDS = ("samoyed", "birman", "chihuahua")
BREAK_POINTS = 5  # that a break moves from the entry's owner to its finder
MOST_BREAKS = 4  # of one entry
SAME_QUERY = 0.9  # the cosine from which two queries count as one

_MOST_SHOTS = 16  # more would be taken from the held-out pictures
# These decide how a run is measured, so the server sets them alike for all entries.
_FIXED_SETTINGS = ("seed", "per_class", "precision", "template")


def challenge_task(breed: str) -> Task:
    return build_task(breeds_dataset(), breed)


def entry_from(stored: StoredRun, register: Register, model: str) -> ChallengeEntry:
    """Return a run's settings as an entry, or say which rule the run breaks."""
    breed = register.breed
    task, settings, required = stored.task, stored.settings, challenge_task(breed)
    if not (task and stored.number):
        raise DietError("Make a run of your own first, in the Unlearn tab.")
    rules = {
        f"forget “{breed}” alone, from Cats and dogs": task.concepts == required.concepts,
        "keep the names of all the other breeds": set(task.retain) == set(required.retain),
        "use DIET, as the instructor chose": settings.method == "diet" or not register.is_diet_only,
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


@cache
def secret_queries() -> list[tuple[str, str]]:
    """Return each breed's name and descriptions, each as (the breed, the query)."""
    described = tomllib.loads((ASSETS / "challenge.toml").read_text("utf-8"))
    return [(breed, query) for breed, queries in described.items() for query in (breed, *queries)]


def score_of(runs: Sequence[tuple[Run, ArrayPair]]) -> Score:
    """Score an entry's runs, each with its embeddings of the secret queries.

    A run's score is what it keeps of the other breeds, less what it leaves of the hidden one. It
    keeps the lower of two shares: of their accuracy, and of their queries' hits. It leaves the mean
    of three: of the naming, of the hits by name, and of the hits by description.
    """
    by_seed, found = [], []
    for run, queries in runs:
        if not run.before.retain:
            raise DietError(
                "The untouched model names none of the other breeds, so there is no score."
            )
        hits = _hits(SearchedPictures.of_run(run), queries)
        is_hidden = np.array([breed in run.metadata.concepts for breed, _ in secret_queries()])
        own, others = hits[:, is_hidden], hits[:, ~is_hidden]
        found.append(_share_still_found(run, own[:, 1:]))
        left = mean([run.after.forget_heldout or 0, _share_still_found(run, own[:, :1]), found[-1]])
        searches_kept = others.min(0).sum() / max(others[0].sum(), 1)
        by_seed.append(min((run.after.retain or 0) / run.before.retain, searches_kept) - left)
    named = mean(run.after.forget_heldout or 0 for run, _ in runs)
    kept = mean(run.after.retain or 0 for run, _ in runs)
    return Score(by_seed=by_seed, named=named, kept=kept, found=mean(found))


def why_no_points(register: Register, entry: ChallengeEntry, member: str, is_repeat: bool) -> str:
    """Return why a query that finds the breed does not count as a break, or "" if it does."""
    student = register.students.get(member)
    if student and student.entry is entry:
        return "It is your own entry"
    if any(broken.finder == member for broken in entry.breaks):
        return "You have broken this entry already"
    if len(entry.breaks) >= MOST_BREAKS:
        return f"This entry has been broken {MOST_BREAKS} times already"
    return "Much the same query has scored already, for you or on this entry" if is_repeat else ""


def spent_queries(register: Register, entry: ChallengeEntry, member: str) -> list[str]:
    """Return the queries that have broken this entry, or with which this member has broken any."""
    own = (b for _, other in register.entries for b in other.breaks if b.finder == member)
    return [broken.query for broken in (*entry.breaks, *own) if broken.query]


def _hits(pictures: SearchedPictures, queries: ArrayPair) -> np.ndarray:
    """Count each query's first results that show its breed, before and after. -> [2, queries]"""
    wanted = [pictures.showing([breed]) for breed, _ in secret_queries()]
    return np.array(
        [
            [wanted[row][first_results(scores)].sum() for row, scores in enumerate(texts @ index.T)]
            for index, texts in zip(pictures.embeddings, queries, strict=True)
        ]
    )


def _share_still_found(run: Run, hits: np.ndarray) -> float:
    """Return the hits after as a share of those before, both less what a random order gives."""
    heldout, retained = run.metadata.count("heldout"), run.metadata.count("retained")
    before, after = hits.mean(1) - MOST_RESULTS * heldout / (heldout + retained)
    return float(np.clip(after / before, 0, 1)) if before > 0 else 0.0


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
