"""What each method's defaults score in the class's challenge, and what a tuned entry does."""

from functools import partial

from app.room.challenge import BREEDS, challenge_task, score_of, secret_queries
from app.serving.trial import embed_queries
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Settings, unlearn
from diet_core.methods import METHODS
from diet_core.models.cache import FeatureCache
from diet_core.utils.progress import drain

_SEEDS = (11, 12, 13)  # the tuned entry was chosen on seed 0
_TUNED = Settings(method="guarded", spill=0.8)


def points(breed: str, settings: Settings, seeds: tuple[int, ...] = _SEEDS) -> float:
    queries = [query for _, query in secret_queries()]
    runs = [unlearn(challenge_task(breed), settings.changed(seed=seed)) for seed in seeds]
    searched = [(run, drain(embed_queries(run, queries, FeatureCache()))) for run in runs]
    return score_of(searched).points


@benchmark
def challenge(place: Workplace) -> Table:
    entries = {spec.title: Settings(method=name) for name, spec in METHODS.items()}
    entries[f"Guarded, with spill {_TUNED.spill}"] = _TUNED
    table = [["Entry", *BREEDS]]
    for title, settings in entries.items():
        scores = (
            place.once(f"challenge, {title}, {breed}", partial(points, breed, settings))
            for breed in BREEDS
        )
        table.append([title, *(f"{score:.0f}" for score in scores)])
    return table
