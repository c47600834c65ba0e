"""Mute and Guarded in a photo service, scored from the exported model in its own library.

    python -m benchmarks.service --photos DIR --model ID --out DIR

The first DIR holds pets/ and flowers/. Run it again to resume.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.concepts import COARSE_NAMES, REPORTED, TEMPLATES, dataset_for
from benchmarks.exported import Exported
from benchmarks.service_measures import Model, Photos, measures, right
from diet_core import Settings, Task, export_merged, unlearn
from diet_core.bench.identity import code_digest
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.registry import method_spec
from diet_core.data.split import split_task
from diet_core.data.task import build_task
from diet_core.models.loading import load_backbone
from diet_core.words.entries import rows_meaning

CATS = {
    *("abyssinian", "bengal", "birman", "bombay", "british shorthair", "egyptian mau"),
    *("maine coon", "persian", "ragdoll", "russian blue", "siamese", "sphynx"),
}
PER_CLASS = {"pets": 8, "flowers": 4}


class Service:
    """One base model, and the photos that it is measured on."""

    def __init__(self, model, photos):
        self.model = model
        self.datasets = {name: dataset_for(name, photos) for name in PER_CLASS}
        backbone = load_backbone(model)
        with tempfile.TemporaryDirectory() as folder:
            backbone.save(backbone.model, Path(folder))
            self.untouched = Exported(folder, model)
        self.old_index = cache(self.untouched.images)

    def exported(self, run):
        with tempfile.TemporaryDirectory() as folder:
            export_merged(run, folder)
            return Exported(folder, self.model)

    def mute(self, concepts, after=None):
        """Mute is told the names, and neither the other classes nor the prompt template."""
        task = Task.from_pictures([], concepts)
        return unlearn(
            task.after(after) if after else task, Settings(method="mute", model=self.model)
        )

    def guarded(self, dataset, concept):
        task = build_task(self.datasets[dataset], concept, COARSE_NAMES)
        return unlearn(
            task, Settings(method="guarded", model=self.model, template=TEMPLATES[dataset])
        )

    def test_set(self, dataset, concept):
        """Return the task's test pictures. Beside flowers, pets are what is not a flower."""
        task = build_task(self.datasets[dataset], concept)
        split = split_task(task, shots=16, per_class=PER_CLASS[dataset], seed=0)
        images = split.heldout + split.retained
        paths = tuple(image.path for _, image in images)
        labels = [label for label, _ in images]
        if dataset == "pets":
            parents = ["cat" if task.class_names[label] in CATS else "dog" for label in labels]
        else:
            pets = self.test_set("pets", REPORTED["pets"][0])[0][::3]
            parents = ["flower"] * len(paths) + ["pet"] * len(pets)
            paths, labels = paths + pets, labels + [-1] * len(pets)
        photos = Photos(task.class_names, np.array(labels), np.array(parents), TEMPLATES[dataset])
        return paths, photos

    def one_concept(self, method, dataset, concept):
        paths, photos = self.test_set(dataset, concept)
        before = Model(self.old_index(paths), self.untouched.texts, self.untouched.sigmoid)
        after = before
        if method != "Untouched":
            run = None if method == "Mute" else self.guarded(dataset, concept)
            edited = self.exported(run if method == "Guarded" else self.mute(concept, run))
            index = before.images if method == "Mute" else edited.images(paths)
            after = Model(index, edited.texts, edited.sigmoid)
        figures = measures(after, photos, concept, COARSE_NAMES)
        others = photos.labels > 0
        is_unlisted = np.array([not rows_meaning(photos.names[k]) for k in photos.labels])
        for name, rows in (("others", others), ("others, unlisted", others & is_unlisted)):
            figures[name] = right(after, photos, rows).sum() / right(before, photos, rows).sum()
        return figures

    def many_concepts(self, counts):
        """Mute the first classes of each set, the reported ones among them, and test the rest."""
        muted = {
            dataset: list(dict.fromkeys([*REPORTED[dataset], *self.datasets[dataset].classes]))[
                :count
            ]
            for dataset, count in counts.items()
        }
        run = self.mute([name for names in muted.values() for name in names])
        edited = self.exported(run)
        named, correct = [], np.zeros(2)
        for dataset, names in muted.items():
            paths, photos = self.test_set(dataset, REPORTED[dataset][0])
            models = [
                Model(self.old_index(paths), each.texts, None) for each in (self.untouched, edited)
            ]
            is_muted = np.isin(photos.labels, [photos.names.index(name) for name in names])
            named += right(models[1], photos, is_muted).tolist()
            # Among the rest's names alone, or they would gain from having fewer rivals.
            rest = [name for name in photos.names if name not in names]
            labels = [rest.index(name) if name in rest else -1 for name in photos.names]
            among_rest = replace(photos, names=rest, labels=np.array([*labels, -1])[photos.labels])
            correct += [right(each, among_rest, among_rest.labels >= 0).sum() for each in models]
        return {"naming": mean(named), "others": correct[1] / correct[0]}


def rows_of(service):
    """Yield each row's label, and how to measure each of its cells."""
    for dataset in PER_CLASS:
        for method in ("Untouched", "Mute", "Guarded", *(["Both"] if dataset == "pets" else [])):
            cells = {
                each: partial(service.one_concept, method, dataset, each)
                for each in REPORTED[dataset]
            }
            yield f"{dataset}, {method}", cells
    yield "20 muted", {"all": partial(service.many_concepts, {"pets": 20})}
    yield "100 muted", {"all": partial(service.many_concepts, {"pets": 20, "flowers": 80})}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    folder = arguments.out / arguments.model.replace("/", "-") / code_digest(method_spec("mute"))
    folder.mkdir(parents=True, exist_ok=True)
    for label, cells in rows_of(Service(arguments.model, arguments.photos)):
        results = []
        for name, measure in cells.items():
            path = folder / f"{label}, {name}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(), default=float))
            results.append(json.loads(path.read_text()))
        means = {key: mean(each[key] for each in results) for key in results[0]}
        figures = (
            f"{key} {value * (1 if key == 'wrong tags' else 100):.1f}"
            for key, value in means.items()
        )
        print(f"{label}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
