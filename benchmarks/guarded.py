"""Guarded beside other methods, its ablations, and several concepts. Run it again to resume.

    python -m benchmarks.guarded methods --photos DIR --out DIR
    python -m benchmarks.guarded ablations --photos DIR --out DIR --seeds 1
    python -m benchmarks.guarded several --photos DIR --out DIR

The first DIR holds pets/ and flowers/. Defaults are chosen with --tuning.
"""

import argparse
import hashlib
import json
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks.concepts import REPORTED, TEMPLATES, TUNING, dataset_for
from benchmarks.guarded_variants import ABLATIONS
from diet_core import Settings
from diet_core.audit.finding import CHANCE
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.linear_probe import BY_EXAMPLE
from diet_core.audit.relearning import RECOVERED
from diet_core.audit.runner import audit
from diet_core.bench.identity import code_digest
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.registry import method_spec
from diet_core.data.dataset import outside_dataset
from diet_core.data.split import sample_per_class
from diet_core.data.task import build_task
from diet_core.evaluation.verdict import concept_scores
from diet_core.models.base_model import load_base_model
from diet_core.models.edited_tower import EditedTower, SplitPoint
from diet_core.models.encoder import load_encoder
from diet_core.progress import drain
from diet_core.training.pipeline import train

METHODS = {
    "Guarded": {"method": "guarded"},
    "DIET": {"method": "diet"},
    "GA (LoRA), braked": {"method": "ga", "brake": True},
    "GS-LoRA": {"method": "gs-lora"},
}
CHECKS = ["wordings", "search", "reverse_search", "probe", "relearning"]


def run_once(task, dataset, seed, changes):
    settings = Settings(template=TEMPLATES.get(dataset), seed=seed, **changes)
    return drain(train(task, settings, measure_epochs=False))


@cache
def encoded(name, photos):
    """Return a dataset's features, texts and labels, and the untouched model's accuracy on it."""
    dataset = outside_dataset() if name == "outside" else dataset_for(name, photos)
    encoder = drain(load_encoder(DEFAULT_MODEL))
    sample = sample_per_class(dict(enumerate(dataset.classes.values())), 8, 320)
    images = [image for _, image in sample]
    features, before = drain(encoder.encode_images(images, encoder.tower.readout_layer))
    template = TEMPLATES.get(name, dataset.template)
    texts = drain(encoder.encode_text(list(dataset.classes), template)).numpy()
    labels = np.array([label for label, _ in sample])
    return features, texts, labels, ((before @ texts.T).argmax(-1) == labels).mean()


def shares_elsewhere(run, own, photos):
    backbone = load_base_model(run).edited(run.result.edit)
    model = EditedTower(SplitPoint(backbone, backbone.tower.readout_layer, torch.float32))
    for name in ("outside", *REPORTED):
        if name != own:
            features, names, labels, before = encoded(name, photos)
            after = model.embed(model.split_point.in_batches(features))
            yield f"elsewhere {name}", ((after @ names.T).argmax(-1) == labels).mean() / before


def audited(dataset, concept, changes, photos, seed):
    task = build_task(dataset_for(dataset, photos), concept)
    run = run_once(task, dataset, seed, changes)
    found = {
        each.key: each
        for each in drain(audit(run, AuditPictures.of_task(task), checks=CHECKS)).findings
    }
    return {
        "held out": run.after.forget_heldout,
        "worst wording": found["wordings"].after,
        "share retained": run.after.retain / run.before.retain,
        **dict(shares_elsewhere(run, dataset, photos)),
        "search": found["search"].after,
        "reverse": found["reverse_search"].after,
        "chance": found["search"].parts[CHANCE][0],
        "probe": found["probe"].after,
        "by example": found["probe"].parts[BY_EXAMPLE][1],
        "relearnt in 5 steps": found["relearning"].curves[RECOVERED][5],
        "relearnt": found["relearning"].after,
        "seconds": run.result.train_seconds / 100,  # every column is printed times 100
    }


def several(dataset, concepts, changes, photos, in_turn, seed):
    images = dataset_for(dataset, photos)
    run = None
    for step in [[each] for each in concepts] if in_turn else [concepts]:
        task = build_task(images, step)
        run = run_once(task.after(run) if run else task, dataset, seed, changes)
    left = [score.after for score in concept_scores(run)]
    return {
        "held out": mean(left),
        "worst concept": max(left),
        "share retained": run.after.retain / run.before.retain,
        **dict(shares_elsewhere(run, dataset, photos)),
    }


def cells(table, dataset, concepts, photos):
    """Yield a row's label, the name of one of its cells, and how to measure that at a seed."""
    if table == "several":
        for title, in_turn in product(("Guarded", "DIET"), (True, False)):
            label = f"{title}, {'in turn' if in_turn else 'together'}"
            yield (
                label,
                "five",
                partial(several, dataset, concepts[:5], METHODS[title], photos, in_turn),
            )
        return
    rows = METHODS if table == "methods" else {"Guarded": METHODS["Guarded"], **ABLATIONS}
    for (label, changes), concept in product(rows.items(), concepts):
        yield label, concept, partial(audited, dataset, concept, changes, photos)


def results_folder(out):
    """Return a folder of this code's and this model's own, so that no other's cells are resumed."""
    code = code_digest(method_spec("guarded-without-gate"))  # a plug-in's covers its own file too
    model = drain(load_encoder(DEFAULT_MODEL)).cache_key
    key = f"{code} {model} {Path(__file__).read_text('utf-8')}"
    return out / hashlib.sha256(key.encode()).hexdigest()[:16]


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
    folder = results_folder(arguments.out)
    folder.mkdir(parents=True, exist_ok=True)

    for dataset, concepts in (TUNING if arguments.tuning else REPORTED).items():
        rows = {}
        for label, name, measure in cells(arguments.table, dataset, concepts, arguments.photos):
            if not label.startswith(tuple(arguments.rows or [""])):
                continue
            for seed in range(arguments.seeds):
                path = folder / f"{dataset} {label} {name} {seed}.json"
                if not path.exists():
                    path.write_text(json.dumps(measure(seed)))
                rows.setdefault(label, []).append(json.loads(path.read_text()))
        columns = list(next(iter(rows.values()))[0])
        print(f"\n| {dataset} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
        for label, runs in rows.items():
            means = (f"{100 * mean(run[column] for run in runs):.1f}" for column in columns)
            print(f"| {label} | {' | '.join(means)} |", flush=True)


if __name__ == "__main__":
    main()
