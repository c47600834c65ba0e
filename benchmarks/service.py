"""Mute and Guarded in a photo service, scored from the exported model in its own library.

    python -m benchmarks.service --photos DIR --model ID --out DIR [TABLE ...]

The first DIR holds pets/, logos/, characters/, paintings/, imagenet/ and scenes/. Run it again
to resume. With --tuning, the concepts and part of the index are those that constants are chosen on.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.concepts import COARSE_NAMES, REPORTED
from benchmarks.exported import Library
from benchmarks.service_index import CATS, load_index, shots_of
from benchmarks.service_measures import Figures, Model, harm, search
from diet_core import Run, Settings, Task, export_merged, unlearn
from diet_core.bench.identity import code_digest
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.registry import method_spec
from diet_core.models.loading import load_backbone

NAMED = ["starbucks", "ferrari", "squirtle", "charmander", "van gogh", *REPORTED["pets"]]
CATEGORIES = ["dog", "weapons"]
FURTHER = ["porsche", "bulbasaur", "renoir", "shiba inu", "insects"]
TUNING = ["bmw", "pepsi", "pikachu", "mewtwo", "rembrandt", "pug", "persian", "cat", "birds"]
TABLES = ("untouched", "mute", "mute-together", "guarded", "both", "guarded-breeds")
# A higher figure is worse, but for what the rest keeps.
KEPT = ("caption recall", "imagenet", "siblings")


class Service:
    """One base model, and the index that its edits are measured on."""

    def __init__(self, model: str, photos: Path, folder: Path, for_tuning: bool = False) -> None:
        self.settings = partial(Settings, model=model)
        self.photos = photos
        self.index = load_index(photos, for_tuning=for_tuning)
        if not (untouched := folder / "untouched").exists():
            untouched.mkdir(parents=True)
            backbone = load_backbone(model)
            backbone.save(backbone.model, untouched)
        self.edited = Library(untouched, folder / "memory")
        self.before = self._model(Library(untouched, folder / "memory"))

    def mute(self, concepts: Sequence[str], after: Run | None = None) -> Run:
        """Mute is told the names, and neither the other classes nor a prompt template."""
        task = Task.from_pictures([], concepts)
        return unlearn(task.after(after) if after else task, self.settings(method="mute"))

    def guarded(self, concept: str) -> Run:
        """Guarded gets 16 pictures that are not in the index, and ten coarse labels."""
        if collection := self.index.collection_of(concept):
            shots = shots_of(self.photos, collection, concept)
        else:
            breeds = [b for b in self.index.names_in("pets") if (b in CATS) == (concept == "cat")]
            shots = [shots_of(self.photos, "pets", b)[k] for k in (0, 1) for b in breeds][:16]
        task = Task.from_pictures(shots, concept, [n for n in COARSE_NAMES if n != concept])
        return unlearn(task, self.settings(method="guarded", shots=len(shots)))

    def measure(self, run: Run | None, concepts: Sequence[str]) -> dict[str, Figures]:
        """Return each concept's figures, with the harm that the whole edit does."""
        after = self.before
        if run:
            with tempfile.TemporaryDirectory() as folder:
                export_merged(run, folder)
                self.edited.use(Path(folder), self.index.paths[0], concepts[0])
            after = self._model(self.edited)
        harmed = harm(self.before, after, self.index, concepts)
        return {concept: search(after, self.index, concept) | harmed for concept in concepts}

    def _model(self, library: Library) -> Model:
        embed = cache(library.texts)
        return Model(library.images(self.index.paths), lambda texts: embed(tuple(texts)))


def cells_of(table: str, service: Service, for_tuning: bool) -> Iterator[tuple[str, partial]]:
    """Yield the name of each cell of a table, and how to make its run."""
    reported = TUNING if for_tuning else [*NAMED, *CATEGORIES]
    concepts = reported if for_tuning else [*reported, *FURTHER]
    with_pictures = [each for each in concepts if each not in ("weapons", "insects", "birds")]
    if table == "mute-together":
        yield "+".join(reported), partial(service.mute, reported)
    for concept in {
        "untouched": concepts,
        "mute": concepts,
        "guarded": with_pictures,
        "both": with_pictures,
        "guarded-breeds": service.index.names_in("pets"),
    }.get(table, []):
        yield concept, partial(_run, table, service, concept)


def _run(table: str, service: Service, concept: str) -> Run | None:
    if table == "untouched":
        return None
    guarded = None if table == "mute" else service.guarded(concept)
    return service.mute([concept], guarded) if table in ("mute", "both") else guarded


def summary(results: dict[str, Figures]) -> Iterator[str]:
    """Yield each figure's mean and worst concept. A category's counts stand on their own."""
    is_category = {name: "kinds' tags" in figures for name, figures in results.items()}
    counts = ("top", "top, no look-alikes", "top, objects alone", "top, sentences", "bottom")
    for key in dict.fromkeys(key for figures in results.values() for key in figures):
        own = {
            name: figures[key]
            for name, figures in results.items()
            if key in figures and not (is_category[name] and key in counts)
        }
        if own and key != "chance" and not key.startswith("kinds"):
            worst = (min if key in KEPT else max)(own, key=own.__getitem__)
            scale = 1 if key in counts else 100
            mean = scale * np.mean(list(own.values()))
            yield f"{key}: mean {mean:.2f}, worst {scale * own[worst]:.2f} ({worst})"
    for name in filter(is_category.get, results):
        keys = (*counts, "chance", "kinds' tags", "kinds' searches")
        yield f"{name}: " + "; ".join(f"{key} {results[name][key]:.3g}" for key in keys)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=TABLES, help=", ".join(TABLES))
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.out / arguments.model.replace("/", "-")
    service = Service(arguments.model, arguments.photos, folder, arguments.tuning)
    code = "".join(code_digest(method_spec(name))[:8] for name in ("mute", "guarded"))
    for table in arguments.tables:
        results = {}
        for name, make_run in cells_of(table, service, arguments.tuning):
            method = table.removesuffix("-breeds") + ("-tuning" if arguments.tuning else "")
            path = folder / code / method / f"{name}.json"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                figures = service.measure(make_run(), name.split("+"))
                path.write_text(json.dumps(figures, default=float))
            results |= json.loads(path.read_text())
        print(f"{table}, {len(results)} concepts", *summary(results), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
