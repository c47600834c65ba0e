"""Read the Unlearn tab's controls into a Task."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from diet_core.data import hub
from diet_core.data.class_names import join_class_names, name_key
from diet_core.data.dataset import (
    BREEDS,
    BREEDS_CONCEPT,
    BUILT_IN_CONCEPT,
    Dataset,
    breeds_dataset,
    built_in_dataset,
)
from diet_core.data.files import ImageFile
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import ImageReader
from diet_core.data.relocate import locate_images
from diet_core.data.split import in_seeded_order, reserved_for_shots, shots_leaving_enough
from diet_core.data.task import USUAL_SHOTS, Task, build_task
from diet_core.io.link import Link
from diet_core.records.metadata import RunMetadata
from diet_core.records.method_registry import Needs
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError

from ..serving.lab import Visitor
from ..serving.sessions import StoredRun, Upload
from ..serving.state import Json, Part
from .page import Values
from .settings_panel import read_settings

BUILT_IN = "built-in"
OWN = "own"
SOURCES = [
    ("Cats and dogs", BREEDS),
    ("Clip art", BUILT_IN),
    ("My own", OWN),
    *((hub_dataset.title, key) for key, hub_dataset in hub.HUB_DATASETS.items()),
]
FIRST_CONCEPTS = {BREEDS: BREEDS_CONCEPT, BUILT_IN: BUILT_IN_CONCEPT}

_MOST_OFFERED = 256  # thumbnails in the picker


@cache
def _open_fetched(hub_dataset: hub.HubDataset) -> Dataset:
    """Open a downloaded dataset, without the server's path, which run.json would give away."""
    return replace(hub.open_fetched(hub_dataset), sources=())


def files_on_server() -> Iterator[ImageFile]:
    """Yield the files of every collection that any visitor may use."""
    fetched = (_open_fetched(listed) for listed in hub.HUB_DATASETS.values() if listed.is_fetched)
    for dataset in (breeds_dataset(), built_in_dataset(), *fetched):
        for files in dataset.classes.values():
            yield from files


@dataclass(frozen=True)
class Form:
    """The values of the controls of step 1 (what to forget) and step 2 (what to keep)."""

    upload: Upload
    source: str = BREEDS
    chosen_class: str = BREEDS_CONCEPT  # for a dataset
    typed_concept: str = ""  # for loose images
    names: str = ""  # to keep, as typed
    more_classes: Sequence[str] = ()  # to forget as well
    clicked: Sequence[str] | None = None  # the shots' digests, or None if the seed chooses

    @classmethod
    def read(cls, visitor: Visitor, values: Values) -> "Form":
        return cls(
            visitor.session.uploads.get(values["upload"], Upload()),
            source=values["source"],
            chosen_class=values["class"] or "",
            typed_concept=values["concept"] or "",
            names=values["names"] or "",
            more_classes=values["more_classes"],
            clicked=values["picker"],
        )

    @property
    def missing_download(self) -> hub.HubDataset | None:
        hub_dataset = hub.HUB_DATASETS.get(self.source)
        return hub_dataset if hub_dataset and not hub_dataset.is_fetched else None

    @property
    def dataset(self) -> Dataset | None:
        if self.source == BUILT_IN:
            return built_in_dataset()
        if self.source == BREEDS:
            return breeds_dataset()
        if self.source == OWN:
            return self.upload.dataset
        return None if self.missing_download else _open_fetched(hub.HUB_DATASETS[self.source])

    @property
    def concepts(self) -> list[str]:
        return [self.chosen_class, *self.more_classes] if self.dataset else [self.typed_concept]

    @property
    def files(self) -> Sequence[ImageFile]:
        """The first concept's pictures."""
        if dataset := self.dataset:
            is_there = dataset.has_class(self.chosen_class)
            return dataset.images_of(self.chosen_class) if is_there else ()
        return self.upload.files if self.source == OWN else ()

    @property
    def usual_shots(self) -> int:
        """The default number of shots. A visitor's own pictures may be too few for 16."""
        if self.source != OWN:
            return USUAL_SHOTS
        shots = shots_leaving_enough(len(self.files))
        # However few photos were taken, the camera's demonstration tests on half of them.
        return min(shots, max(len(self.files) // 2, 1)) if self.upload.are_photos else shots

    @property
    def other_classes(self) -> str:
        """The dataset's other class names, as the text for the names box."""
        classes = self.dataset.classes if self.dataset else ()
        concepts = set(map(name_key, self.concepts))
        return join_class_names(name for name in classes if name_key(name) not in concepts)

    @property
    def is_own_work(self) -> bool:
        """Whether this differs from the task that the page opens with."""
        is_first = (self.source, self.concepts) == (BREEDS, [BREEDS_CONCEPT])
        return not is_first or self.names != self.other_classes

    @property
    def link(self) -> Link:
        keep = None if self.dataset and self.names == self.other_classes else self.names
        chosen = tuple(self.clicked or ())
        return Link({}, self.source, tuple(filter(None, self.concepts)), keep, chosen=chosen)

    def require_images(self) -> None:
        if hub_dataset := self.missing_download:
            raise DietError(f"{hub_dataset.title} is not here yet. Press Download first.")
        if not (self.dataset or self.files):
            raise DietError("There are no pictures yet. Upload some, take a photo, or choose Mute.")

    def task(self, needs: Needs) -> Task:
        """Return the task that the form describes. It may lack what the method does not need."""
        if self.missing_download or needs.shots:
            self.require_images()
        names = self.names.strip()
        retain = names if names or needs.names_to_keep else None
        task = build_task(self.dataset or self.files, self.concepts, retain)
        clicked = None if self.clicked is None else frozenset(self.clicked)
        return replace(task, chosen_shots=clicked, usual_shots=self.usual_shots)

    def picker(self, shots: int, seed: int) -> Json:
        """Return the picker's state: the thumbnails, in the order in which they become shots."""
        files = self.files

        def pictures() -> Json:
            reader = ImageReader()
            thumbnails = [
                {"id": img.digest, "name": img.file.name, "source": thumbnail_uri(img.thumbnail)}
                for img in reader.read_all(in_seeded_order(files, seed)[:_MOST_OFFERED])
            ]
            reserved = reserved_for_shots(len(files) - len(reader.notices), (), self.usual_shots)
            return {"thumbnails": thumbnails, "reserved": reserved, "notices": reader.notices}

        version = hashlib.sha256(ascii((files, seed)).encode()).hexdigest()[:16]
        return {"pictures": Part(version, pictures), "shots": shots}


def read_run_form(visitor: Visitor, values: Values) -> tuple[Task, Settings, Link]:
    """Return all that a press of Unlearn asks for. The link names the task."""
    settings = read_settings(visitor, values)
    form = Form.read(visitor, values)
    task = form.task(settings.method_spec.needs)
    if values["start"]:
        task = _continuing(task, visitor.stored_run(values["start"]))
    return task, settings, form.link


def link_to_loaded(metadata: RunMetadata) -> Link:
    """Return the link to the task of a run from a file, whose pictures may be built in."""
    concepts, keep = metadata.history[-1].concepts, "\n".join(metadata.retain)
    own = [image for image in metadata.images if image.label == 0]
    for source, dataset in ((BREEDS, breeds_dataset()), (BUILT_IN, built_in_dataset())):
        files = dataset.images_of(concepts[0]) if all(map(dataset.has_class, concepts)) else ()
        located = locate_images(own, files)
        if own and len(located) == len(own):
            shots = [image.digest for image in own if image.role == "shot"]
            by_seed = in_seeded_order(files, metadata.settings.seed)[: len(shots)]
            is_by_seed = {located[shot].path for shot in shots} == {file.path for file in by_seed}
            return Link({}, source, concepts, keep, chosen=() if is_by_seed else tuple(shots))
    return Link({}, OWN, concepts, keep)


def _continuing(task: Task, earlier: StoredRun) -> Task:
    """Return the task as one that continues an earlier run, which may have used another upload."""
    task = task.after(earlier.run)
    earlier_files = earlier.task.concepts if earlier.task else {}
    surviving = {
        name: [file for file in earlier_files.get(name, ()) if file.path.exists()]
        for name in task.earlier_concepts
        if not task.concepts[name]
    }
    return replace(task, concepts={**task.concepts, **surviving})
