"""Scan and patch an index, and search it with the models' own library."""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.quality.concepts import REPORTED
from benchmarks.quality.service.edits import MODELS, Service
from benchmarks.quality.service.index import PER_CLASS
from benchmarks.quality.service.measures import Model, harm, search
from benchmarks.quality.takedown.policies import REAL_CONCEPTS, hundred_concepts, write_policy
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import build, load_run, patch, scan
from diet_core.io.edit_files import edit_hash

_QUERIES = tomllib.loads((Path(__file__).parent / "queries.toml").read_text("utf-8"))["reported"]


@benchmark
def takedown(place: Workplace) -> Table:
    heading = ["Concept", "Found", "Others flagged", "First 16", "Like the edit", "Halved"]
    table = [heading]
    for model, title in MODELS.items():
        table.append([title, *[""] * (len(heading) - 1)])
        for concepts in (REAL_CONCEPTS, REPORTED["pets"]):
            table += place.once(f"{model} {concepts}", partial(_rows, place, model, concepts))
    return table


@benchmark
def policies(place: Workplace) -> Table:
    table = [["Policy", "Index", "Text tower", "ImageNet, %", "Captions, %"]]
    for model, title in MODELS.items():
        for concepts in (REAL_CONCEPTS, hundred_concepts()):
            name = f"{title}, {len(concepts)} concepts"
            rows = place.once(name, partial(_harm, place, model, concepts))
            table += ([name, *row] for row in rows)
    return table


@benchmark
def withdrawing(place: Workplace) -> Table:
    table = [["Model", "From empty caches", "After withdrawing one", "The two edits"]]
    for model, title in MODELS.items():
        table.append(
            [title, *place.once(f"withdrawing, {title}", partial(_withdraw, place, model))]
        )
    return table


@cache
def _service(model: str, place: Workplace) -> Service:
    return Service(model, place, is_whole=True)


def _policy(place: Workplace, model: str, concepts: Sequence[str]) -> Path:
    return write_policy(place.folder / "takedown" / "policy.toml", model, concepts, place.photos)


def _rows(place: Workplace, model: str, concepts: Sequence[str]) -> Table:
    service, run = _service(model, place), build(_policy(place, model, concepts))
    index, before, edited = service.index, service.before, service.after(run)
    patched, hits = np.asarray(patch(run, before.images)), scan(run, before.images)
    sides = before, replace(before, images=patched)
    rows = []
    for concept in concepts:
        is_concept = index.showing(concept)
        flagged = is_concept[[hit.row for hit in hits if hit.is_hit and hit.concept == concept]]
        searches = (search(side, index, concept) for side in sides)
        old, new = (max(figures["top"], figures["top, sentences"]) for figures in searches)
        rows.append(
            [
                concept,
                f"{flagged.sum()} of {is_concept.sum()}",
                f"{(~flagged).sum()} ({(~flagged).sum() / (~is_concept).sum():.2%})",
                f"{old} → {new}",
                f"{np.median((patched * edited.images).sum(-1)[is_concept]):.3f}",
                _halved(concept, is_concept, before, replace(edited, images=patched)),
            ]
        )
    return rows


def _halved(concept: str, is_concept: np.ndarray, before: Model, after: Model) -> str:
    """Count the queries that lose half of their hits, of those that had any."""
    if concept not in _QUERIES:
        return "–"
    rankings = (side.rank(_QUERIES[concept], np.ones_like(is_concept)) for side in (before, after))
    old, new = (is_concept[ranking[:, :PER_CLASS]].sum(1) for ranking in rankings)
    return f"{(new <= old / 2)[old > 0].sum()} of {(old > 0).sum()}"


def _harm(place: Workplace, model: str, concepts: Sequence[str]) -> Table:
    service, run = _service(model, place), build(_policy(place, model, concepts))
    before, edited = service.before, service.after(run)
    patched = np.asarray(patch(run, before.images))
    served = {
        ("Patched", "Untouched"): replace(before, images=patched),
        ("Patched", "Edited"): replace(edited, images=patched),
        ("Rebuilt", "Edited"): edited,
    }
    rows = []
    for names, after in served.items():
        kept = harm(before, after, service.index, concepts)
        rows.append([*names, *(f"{100 * kept[key]:.1f}" for key in ("imagenet", "caption recall"))])
    return rows


def _withdraw(place: Workplace, model: str) -> list[str]:
    """Build 99 concepts after the 100, and again where the other has never been seen."""
    concepts = hundred_concepts()
    build(_policy(place, model, concepts))
    with tempfile.TemporaryDirectory(dir=place.folder) as folder:

        def timed(order: Sequence[str], name: str, **environment: str) -> tuple[float, object]:
            command = ["-m", "diet_core.cli", "build", _policy(place, model, order), "--out"]
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, *map(str, command), Path(folder, name)],
                env=os.environ | environment,
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - started, edit_hash(
                load_run(Path(folder, name)).result.edit
            )

        warm, withdrawn = timed(concepts[1:], "withdrawn")
        cold, never = timed(concepts[:0:-1], "never", DIET_CACHE=str(Path(folder, "cache")))
    return [f"{cold:.0f} s", f"{warm:.0f} s", "Equal" if withdrawn == never else "Different"]
