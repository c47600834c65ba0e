"""From what the page's controls say to a Task."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from diet_core.data import hub
from diet_core.data.class_names import join_class_names, name_key
from diet_core.data.dataset import (
    BREEDS,
    BREEDS_CONCEPT,
    BUILT_IN_CONCEPT,
    FOLDERS,
    Dataset,
    breeds_dataset,
    built_in_dataset,
)
from diet_core.data.files import ImageFile
from diet_core.data.images import thumbnail_uri
from diet_core.data.reader import ImageReader
from diet_core.data.split import in_seeded_order, reserved_for_shots
from diet_core.data.task import Task, build_task, retain_names
from diet_core.errors import DietError
from diet_core.evaluation.verdict import pluralize

from ..serving.sessions import Session

BUILT_IN = "built-in"
OWN = "own"
SOURCES = [
    ("Cats and dogs", BREEDS),
    ("Clip art", BUILT_IN),
    ("My own", OWN),
    *((hub_dataset.title, key) for key, hub_dataset in hub.HUB_DATASETS.items()),
]
FIRST_CONCEPTS = {BREEDS: BREEDS_CONCEPT, BUILT_IN: BUILT_IN_CONCEPT}

_MOST_OFFERED = 256
_BREEDS_NOTE = "Oxford-IIIT Pet (Parkhi et al.), resized, CC BY-SA 4.0"
_IF_ONE_CONCEPT = " If they all show one concept, upload the pictures alone, as files."


@cache
def _open_fetched(hub_dataset: hub.HubDataset) -> Dataset:
    """Open a photo set without its place, which a visitor's run.json should not tell."""
    return replace(hub.open_fetched(hub_dataset), sources=())


def files_on_server() -> Iterator[ImageFile]:
    """Yield the files of every collection that any visitor may use."""
    fetched = (_open_fetched(each) for each in hub.HUB_DATASETS.values() if each.is_fetched)
    for dataset in (breeds_dataset(), built_in_dataset(), *fetched):
        for files in dataset.classes.values():
            yield from files


@dataclass(frozen=True)
class Form:
    """The values of steps 1 and 2, for one session."""

    session: Session
    source: str
    chosen_class: str | None  # for a dataset
    typed_concept: str  # for loose images
    names: str
    picked: dict[str, Any] | None  # the picker's key, and the digests if they were clicked
    more_classes: Sequence[str] = ()  # to forget as well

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
            return self.session.dataset
        return None if self.missing_download else _open_fetched(hub.HUB_DATASETS[self.source])

    @property
    def concept(self) -> str:
        return (self.chosen_class if self.dataset else self.typed_concept) or ""

    @property
    def concepts(self) -> list[str]:
        return [self.concept, *(self.more_classes if self.dataset else ())]

    @property
    def files(self) -> Sequence[ImageFile]:
        if dataset := self.dataset:
            return dataset.images_of(self.concept)
        return self.session.images if self.source == OWN else ()

    @property
    def clicked(self) -> list[str] | None:
        """The digests of the shots that were clicked, or None if the seed chooses."""
        picked = self.picked or {}
        clicked = picked.get("clicked")
        # The picker may still show the previous images.
        return clicked if clicked is not None and picked.get("key") == self._picker_key else None

    @property
    def is_own_work(self) -> bool:
        """Whether this differs from the task that the page opens with."""
        is_first = (self.source, self.concepts) == (BREEDS, [BREEDS_CONCEPT])
        return not is_first or self.names != self.other_classes() or self.clicked is not None

    def require_images(self) -> None:
        if hub_dataset := self.missing_download:
            raise DietError(f"{hub_dataset.title} is not here yet. Press Download first.")
        if not self.files:
            raise DietError(
                "There are no pictures yet. Upload files, a folder or an archive, or choose Mute."
            )

    def task(self, from_names_alone: bool = False) -> Task:
        """Return the task that the form describes. For Mute, pictures and names may be missing."""
        if self.missing_download or not from_names_alone:
            self.require_images()
        names = (self.names or "").strip()
        retain = None if from_names_alone and not names else names
        task = build_task(self.dataset or self.files, self.concepts, retain)
        clicked = self.clicked
        return task if clicked is None else replace(task, chosen_shots=frozenset(clicked))

    def picker(self, shots: int, seed: int) -> dict[str, Any]:
        """Return the picker's value: the thumbnails, in the order in which they become shots."""
        reader = ImageReader()
        files = in_seeded_order(self.files, seed)
        images = [
            {"id": each.digest, "name": each.file.name, "source": thumbnail_uri(each.thumbnail)}
            for each in reader.read_all(files[:_MOST_OFFERED])
        ]
        return {
            "key": self._picker_key,
            "clicked": self.clicked,
            "thumbnails": images,
            "shots": shots,
            "spare": max(reserved_for_shots(len(self.files) - len(reader.notices)) - shots, 0),
            "notices": reader.notices,
        }

    def other_classes(self) -> str:
        """Return the dataset's other class names, as the text for the names box."""
        classes = self.dataset.classes if self.dataset else ()
        concepts = set(map(name_key, self.concepts))
        return join_class_names(name for name in classes if name_key(name) not in concepts)

    def about_source(self) -> str:
        """Return a photo set's terms, or how an uploaded data set was read."""
        if self.source == BREEDS:
            return _BREEDS_NOTE
        if hub_dataset := self.missing_download:
            return hub_dataset.terms
        if self.source != OWN or not self.dataset:
            return ""
        other_way = "" if self.dataset.labelled_by == FOLDERS else _IF_ONE_CONCEPT
        return self.dataset.describe() + other_way

    def understood(self) -> str:
        """Return a line that shows how the typed names were read."""
        kept, notices = retain_names(self.concepts, self.names or "")
        listed = f"Understood {pluralize(len(kept), 'name')}: {' · '.join(kept)}"
        return " ".join(
            [*notices, listed if kept else "Type at least one name, unless the method is Mute."]
        )

    @property
    def _picker_key(self) -> str:
        return hashlib.sha256(ascii(self.files).encode()).hexdigest()[:16]
