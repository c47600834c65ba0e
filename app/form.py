"""From what the page's controls say to a Task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from diet_core.data import hub
from diet_core.data.collection import Collection, built_in_collection
from diet_core.data.files import PictureFile, shuffle_key
from diet_core.data.names import join_names, name_key
from diet_core.data.pictures import thumbnail_uri
from diet_core.data.sampling import Reader
from diet_core.data.task import Task, make_task, names_to_keep, task_in_collection
from diet_core.errors import DietError
from diet_core.evaluation.verdict import counted

from .visitors import Visitor

BUILT_IN = "built-in"
OWN = "own"
SOURCES = [
    ("Built-in clip art", BUILT_IN),
    ("My own", OWN),
    *((hub_set.title, key) for key, hub_set in hub.HUB_SETS.items()),
]

_MOST_OFFERED = 256
_open_fetched = cache(hub.open_fetched)


@dataclass(frozen=True)
class Form:
    visitor: Visitor
    source: str
    chosen_class: str | None  # for a collection
    typed_concept: str  # for loose pictures
    names: str
    picked: dict[str, Any] | None  # the picker's key, and the digests if they were clicked
    more_classes: Sequence[str] = ()  # to forget as well

    @property
    def missing_download(self) -> hub.HubSet | None:
        hub_set = hub.HUB_SETS.get(self.source)
        return hub_set if hub_set and not hub_set.folder.is_dir() else None

    @property
    def collection(self) -> Collection | None:
        if self.source == BUILT_IN:
            return built_in_collection()
        if self.source == OWN:
            return self.visitor.collection
        return None if self.missing_download else _open_fetched(hub.HUB_SETS[self.source])

    @property
    def concept(self) -> str:
        return (self.chosen_class if self.collection else self.typed_concept) or ""

    @property
    def concepts(self) -> list[str]:
        return [self.concept, *(self.more_classes if self.collection else ())]

    @property
    def files(self) -> Sequence[PictureFile]:
        if collection := self.collection:
            return collection.pictures_of(self.concept)
        return self.visitor.pictures if self.source == OWN else ()

    def task(self) -> Task:
        if hub_set := self.missing_download:
            raise DietError(f"{hub_set.title} is not here yet. Press Download first.")
        if not self.files:
            raise DietError("There are no pictures yet. Upload files, a folder or a zip.")
        collection = self.collection
        task = (
            task_in_collection(collection, self.concepts, self.names or "")
            if collection
            else make_task({self.concept: self.files}, self.names or "")
        )
        picked = self.picked or {}
        # The picker may still show the previous pictures.
        if picked.get("key") != self._picker_key or picked.get("clicked") is None:
            return task
        return replace(task, chosen_shots=frozenset(picked["clicked"]))

    def picker(self, shots: int, seed: int) -> dict[str, Any]:
        """The thumbnails, in the order in which they become shots."""
        reader = Reader()
        files = sorted(self.files, key=lambda file: shuffle_key(file.name, seed))
        pictures = [
            {"id": each.digest, "name": each.file.name, "source": thumbnail_uri(each.thumbnail)}
            for each in islice(reader.read(files), _MOST_OFFERED)
        ]
        return {
            "key": self._picker_key,
            "pictures": pictures,
            "shots": shots,
            "notices": reader.notices,
        }

    def other_classes(self) -> str:
        classes = self.collection.classes if self.collection else ()
        concepts = set(map(name_key, self.concepts))
        return join_names(name for name in classes if name_key(name) not in concepts)

    def understood(self) -> str:
        kept, notices = names_to_keep(self.concepts, self.names or "")
        listed = f"Understood {counted(len(kept), 'name')}: {' · '.join(kept)}"
        return " ".join([*notices, listed if kept else "Type at least one name."])

    @property
    def _picker_key(self) -> str:
        return str(hash(tuple(self.files)))
