"""Guarded beside other methods, its ablations, and several concepts. Run it again to resume.

    python -m benchmarks.guarded methods --photos DIR --out DIR
    python -m benchmarks.guarded ablations --photos DIR --out DIR --seeds 1
    python -m benchmarks.guarded several --photos DIR --out DIR

The first DIR holds pets/ and flowers/. Defaults are chosen with --tuning.
"""

import argparse
import json
from functools import cache
from pathlib import Path
from statistics import mean
from unittest import mock

import numpy as np
import torch

from benchmarks.concepts import REPORTED, TEMPLATES, TUNING, collection_for
from benchmarks.guarded_variants import ABLATIONS
from diet_core import Settings
from diet_core.api import backbone_of
from diet_core.audit.auditing import audit
from diet_core.audit.evidence import CHANCE
from diet_core.audit.finding_again import BY_EXAMPLE
from diet_core.audit.relearning import RECOVERED
from diet_core.backbones.editing import Cut, EditedTower
from diet_core.data.collection import outside_collection
from diet_core.data.sampling import Reader, setting_aside_training, spread_evenly
from diet_core.data.task import task_in_collection
from diet_core.evaluation.verdict import concept_scores
from diet_core.methods import guarded
from diet_core.runs.pipeline import run_events
from diet_core.runs.preparation import encode, open_encoder
from diet_core.runs.record import result_of, run_from

METHODS = {
    "Guarded": {"method": "guarded"},
    "DIET": {"method": "diet"},
    "GA (LoRA), braked": {"method": "ga", "brake": True},
    "GS-LoRA": {"method": "gs-lora"},
}


def run_once(task, collection, seed, changes):
    settings = Settings(template=TEMPLATES.get(collection), seed=seed, **changes)
    return run_from(run_events(task, settings, measure_epochs=False))


@cache
def encoded(name, photos):
    """A collection's features, names and labels, and the untouched model's accuracy on it."""
    collection = outside_collection() if name == "outside" else collection_for(name, photos)
    encoder = result_of(open_encoder(Settings()))
    drawn = spread_evenly(dict(enumerate(collection.classes.values())), Reader(), 8, 320)
    features, before = result_of(encode(encoder, [each for _, each in drawn], encoder.tower.top))
    template = TEMPLATES.get(name, collection.template)
    names = torch.stack(result_of(encoder.names(list(collection.classes), template))).numpy()
    labels = np.array([label for label, _ in drawn])
    return features, names, labels, ((before @ names.T).argmax(-1) == labels).mean()


def shares_elsewhere(run, own, photos):
    backbone = backbone_of(run).edited(run.result.edit)
    model = EditedTower(Cut(backbone, backbone.tower.top, torch.float32))
    for name in ("outside", *REPORTED):
        if name != own:
            features, names, labels, before = encoded(name, photos)
            after = model.unit_embeddings(model.cut.in_batches(features))
            yield f"elsewhere {name}", ((after @ names.T).argmax(-1) == labels).mean() / before


def audited(collection, concept, seed, changes, photos):
    task = setting_aside_training(task_in_collection(collection_for(collection, photos), concept))
    run = run_once(task, collection, seed, changes)
    found = {each.key: each for each in result_of(audit(run, task.files)).findings}
    return {
        "held out": run.after.forget_heldout,
        "worst wording": found["wordings"].after,
        "share retained": run.after.retain / run.before.retain,
        **dict(shares_elsewhere(run, collection, photos)),
        "search": found["search"].after,
        "chance": found["search"].parts[CHANCE][0],
        "probe": found["probe"].after,
        "by example": found["probe"].parts[BY_EXAMPLE][1],
        "relearnt in 5 steps": found["relearning"].curves[RECOVERED][5],
        "relearnt": found["relearning"].after,
        "seconds": run.result.train_seconds / 100,  # every column is printed times 100
    }


def several(collection, concepts, seed, changes, photos, in_turn):
    pictures, run = collection_for(collection, photos), None
    for step in [[each] for each in concepts] if in_turn else [concepts]:
        task = task_in_collection(pictures, step)
        run = run_once(task.after(run) if run else task, collection, seed, changes)
    left = [score.after for score in concept_scores(run)]
    return {
        "held out": mean(left),
        "worst concept": max(left),
        "share retained": run.after.retain / run.before.retain,
        **dict(shares_elsewhere(run, collection, photos)),
    }


def cells(table, collection, concepts, photos):
    """A row's label, the name of one of its cells, and how to measure that at a seed."""
    if table == "several":
        for title in ("Guarded", "DIET"):
            for words, in_turn in (("in turn", True), ("together", False)):

                def measure(seed, title=title, in_turn=in_turn):
                    return several(collection, concepts[:5], seed, METHODS[title], photos, in_turn)

                yield f"{title}, {words}", "five", measure
        return
    rows = METHODS if table == "methods" else {"Guarded": guarded.Guarded, **ABLATIONS}
    for label, row in rows.items():
        changes, kind = (row, guarded.Guarded) if table == "methods" else (METHODS["Guarded"], row)
        for concept in concepts:

            def measure(seed, concept=concept, changes=changes, kind=kind):
                with mock.patch.object(guarded, "Guarded", kind):
                    return audited(collection, concept, seed, changes, photos)

            yield label, concept, measure


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["methods", "ablations", "several"])
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", nargs="+", help="only the rows whose labels start with these")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    for collection, concepts in (TUNING if arguments.tuning else REPORTED).items():
        rows = {}
        for label, name, measure in cells(arguments.table, collection, concepts, arguments.photos):
            if not label.startswith(tuple(arguments.rows or [""])):
                continue
            for seed in range(arguments.seeds):
                path = arguments.out / f"{collection} {label} {name} {seed}.json"
                if not path.exists():
                    path.write_text(json.dumps(measure(seed)))
                rows.setdefault(label, []).append(json.loads(path.read_text()))
        columns = list(next(iter(rows.values()))[0])
        print(f"\n| {collection} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
        for label, runs in rows.items():
            means = (f"{100 * mean(run[column] for run in runs):.1f}" for column in columns)
            print(f"| {label} | {' | '.join(means)} |", flush=True)


if __name__ == "__main__":
    main()
