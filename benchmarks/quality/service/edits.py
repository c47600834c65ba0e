"""Each edit is exported, and then loaded and scored by the model's own library."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import compress
from pathlib import Path

from benchmarks.quality.concepts import COARSE_NAMES, REPORTED
from benchmarks.quality.service.exported import Library
from benchmarks.quality.service.index import load_index, shots_of
from benchmarks.quality.service.measures import (
    OTHER_SENSES,
    Figures,
    Model,
    are_changed,
    harm,
    search,
)
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Run, Settings, Task, export_merged, unlearn
from diet_core.models.loading import load_backbone
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.atomic_files import atomic_folder

MODELS = {DEFAULT_MODEL: "SigLIP", "ViT-B-32-quickgelu/openai": "CLIP B/32"}
NAMED = ["starbucks", "ferrari", "squirtle", "charmander", "van gogh", *REPORTED["pets"]]
CATEGORIES = ["dog", "weapons"]
# Each figure's heading, its factor, and which concept is the worst.
_COLUMNS: dict[str, tuple[str, int, Callable[[list[float]], float]]] = {
    "top": ("First 16", 1, max),
    "top, objects alone": ("Among objects", 1, max),
    "top, sentences": ("In sentences", 1, max),
    "bottom": ("Last 16", 1, max),
    "sentences changed": ("Sentences changed, %", 100, max),
    "imagenet": ("ImageNet, %", 100, min),
    "caption recall": ("Captions, %", 100, min),
    "siblings": ("Siblings, %", 100, min),
}


class Service:
    """One base model, and the index that its edits are measured on."""

    def __init__(self, model: str, place: Workplace, *, is_whole: bool = False) -> None:
        self.settings = partial(Settings, model=model, precision="float32")
        self.place = place
        self.index = load_index(place.photos, is_whole=is_whole)
        folder = place.folder / model.replace("/", "-")
        if not (untouched := folder / "untouched").exists():
            with atomic_folder(untouched) as draft:
                load_backbone(model).save(load_backbone(model).model, draft)
        self.edited = Library(untouched, folder / "memory")
        self.before = self._model(Library(untouched, folder / "memory"))

    def figures(self, edit: str, concepts: Sequence[str]) -> dict[str, Figures]:
        """Return each concept's figures under one edit of them all."""

        def measure() -> dict[str, Figures]:
            run = self.guarded(concepts[0]) if edit in ("Guarded", "Both") else None
            return self.measure(
                self.mute(concepts, run) if edit in ("Mute", "Both") else run, concepts
            )

        return self.place.once(f"{self.settings().model}: {edit} {concepts}", measure)

    def changed_by_mute(self, concept: str, sentences: Sequence[str]) -> int:
        def measure() -> list[str]:
            after = self.after(self.mute([concept], None))
            return list(compress(sentences, are_changed(self.before, after, sentences)))

        return len(self.place.once(f"{self.settings().model}: other senses of {concept}", measure))

    def mute(self, concepts: Sequence[str], after: Run | None) -> Run:
        """Mute is told the names, and neither the other classes nor a prompt template."""
        task = Task.from_pictures([], concepts)
        return unlearn(task.after(after) if after else task, self.settings(method="mute"))

    def guarded(self, concept: str) -> Run:
        """Guarded gets 16 pictures that are not in the index, and ten coarse labels."""
        shots = shots_of(self.place.photos, self.index.collection_of(concept) or "", concept)
        task = Task.from_pictures(shots, concept, COARSE_NAMES)
        return unlearn(task, self.settings(method="guarded", shots=len(shots)))

    def measure(self, run: Run | None, concepts: Sequence[str]) -> dict[str, Figures]:
        """Return each concept's figures, with the harm that the whole edit does."""
        after = self.after(run) if run else self.before
        harmed = harm(self.before, after, self.index, concepts)
        return {concept: search(after, self.index, concept) | harmed for concept in concepts}

    def after(self, run: Run) -> Model:
        """Return the run's export, with a rebuilt index. It lasts until the next call."""
        with tempfile.TemporaryDirectory() as folder:
            export_merged(run, folder)
            self.edited.use(Path(folder), self.index.paths[0], run.metadata.concepts[0])
        return self._model(self.edited)

    def _model(self, library: Library) -> Model:
        embed = cache(library.texts)
        return Model(library.images(self.index.paths), lambda texts: embed(tuple(texts)))


@benchmark
def service(place: Workplace) -> Table:
    table = [["Edit", *(heading for heading, _, _ in _COLUMNS.values())]]
    for model, title in MODELS.items():
        tested = Service(model, place)
        for edit in ("Untouched", "Guarded", "Mute", "Both"):
            results = [tested.figures(edit, [concept])[concept] for concept in NAMED]
            table.append([title if edit == "Untouched" else edit, *_summary(results)])
        together = tested.figures("Mute", NAMED + CATEGORIES)
        table.append(["Mute, 12 at once", *_summary([together[name] for name in NAMED])])
    return table


@benchmark
def categories(place: Workplace) -> Table:
    """Count a category's pictures that its kinds' tags and searches find, before and after Mute."""
    table = [["Muted", "First 16", "Tagged as a kind", "Found by a kind"]]
    for model, title in MODELS.items():
        tested = Service(model, place)
        for name in CATEGORIES:
            before, after = (tested.figures(edit, [name])[name] for edit in ("Untouched", "Mute"))
            keys = ("top", "kinds' tags", "kinds' searches")
            table.append([f"{name}, {title}", *(f"{before[k]:.0f} → {after[k]:.0f}" for k in keys)])
    return table


@benchmark
def senses(place: Workplace) -> Table:
    """Count the sentences that Mute changes although they use a kind's name in another sense."""
    table = [["Muted", "Sentences", *MODELS.values()]]
    services = [Service(model, place) for model in MODELS]
    counts = {
        name: [len(sentences), *(tested.changed_by_mute(name, sentences) for tested in services)]
        for name, sentences in OTHER_SENSES.items()
    }
    counts["All"] = list(map(sum, zip(*counts.values(), strict=True)))
    return table + [[name, *map(str, row)] for name, row in counts.items()]


def _summary(results: Sequence[Figures]) -> Iterator[str]:
    """Yield each figure's mean, with the worst concept's in brackets where that differs."""
    for key, (_, factor, worst) in _COLUMNS.items():
        values = [factor * figures[key] for figures in results]
        mean, extreme = (
            f"{round(value, 1):g}" for value in (sum(values) / len(values), worst(values))
        )
        yield mean if mean == extreme else f"{mean} ({extreme})"
