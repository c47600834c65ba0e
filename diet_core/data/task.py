"""An unlearning task: the concepts to forget, their pictures, and the class names to keep."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from diet_core.data import dataset, hub, limits
from diet_core.data.class_names import (
    distinct_class_names,
    name_key,
    spellings_in,
    split_class_names,
)
from diet_core.data.dataset import BUILT_IN_CONCEPT, PHOTO_TEMPLATE, Dataset
from diet_core.data.files import ImageFile, StrPath
from diet_core.data.images import Pictures, absolute_paths, as_picture_list, picture_files
from diet_core.data.labelling import load_dataset
from diet_core.records.history import Queries, StartingPoint
from diet_core.records.run import Run
from diet_core.utils.errors import DietError
from diet_core.utils.progress import drain

ClassNames = str | Iterable[str]
FilesByClass = Mapping[str, Sequence[ImageFile]]

USUAL_SHOTS = 16
NO_NAMES_TO_KEEP = "Give at least one name to keep, other than the concept itself."


@dataclass(frozen=True)
class Task:
    """One concept or several, with their images, and the names of the classes to retain.

    Make one with a class method, such as `from_pictures`. `retain` there is a list of
    names, or one text with names separated by lines, commas or semicolons.
    """

    concepts: FilesByClass = field(repr=False)
    retain: tuple[str, ...]
    retained_images: FilesByClass = field(default_factory=dict, repr=False)
    # For methods that need retain images. With None, the split takes them from `retained_images`.
    training_images: FilesByClass | None = field(default=None, repr=False)
    template: str = PHOTO_TEMPLATE
    chosen_shots: frozenset[str] | None = None  # digests; None leaves the choice to the seed
    compared_shots: tuple[int, ...] = ()  # shot counts of other runs that need the same test set
    usual_shots: int = USUAL_SHOTS  # runs with up to this many have the same test set too
    sources: tuple[str, ...] = ()  # where `diet repeat` looks for the images again
    notices: tuple[str, ...] = ()
    start: StartingPoint | None = field(default=None, repr=False)  # set by `after`
    queries: Queries = field(default_factory=Queries, repr=False)

    @classmethod
    def from_pictures(
        cls, paths: Pictures, concept: str | Sequence[str], retain: ClassNames | None = None
    ) -> "Task":
        """Make a task from files, folders, archives or PIL images that all show the concept.

        For the Mute method, `paths` may be empty and `retain` may be left out.
        """
        pictures = as_picture_list(paths)
        task = build_task(picture_files(pictures), concept, retain if pictures else retain or None)
        return replace(task, sources=absolute_paths(pictures))

    @classmethod
    def from_folders(
        cls,
        path: StrPath,
        concept: str | Sequence[str],
        retain: ClassNames | None = None,
        *,
        class_names: StrPath | None = None,
    ) -> "Task":
        """Make a task from a folder or archive of labelled pictures, keeping the other classes."""
        return build_task(load_dataset(path, class_names), concept, retain)

    @classmethod
    def built_in(
        cls, concept: str | Sequence[str] = BUILT_IN_CONCEPT, retain: ClassNames | None = None
    ) -> "Task":
        """Make a task from the clip art that ships with the package."""
        return build_task(dataset.built_in_dataset(), concept, retain)

    @classmethod
    def from_collection(
        cls, name: str, concept: str | Sequence[str], retain: ClassNames | None = None
    ) -> "Task":
        """Make a task from a collection that `--collection` names, such as "breeds"."""
        return build_task(drain(hub.collection(name)[1]), concept, retain)

    def after(self, run: Run) -> "Task":
        """Return this task starting from the model that `run` made, whose concepts stay gone."""
        if run.result.edit.projection:
            raise DietError("A run cannot go on from a projection, which changes no weights.")
        metadata = run.metadata
        current_keys = set(map(name_key, self.concepts))
        earlier = [name for name in metadata.concepts if name_key(name) not in current_keys]
        files_by_key = {name_key(name): files for name, files in self.retained_images.items()}
        earlier_files = {name: files_by_key.get(name_key(name), ()) for name in earlier}
        retain, _ = retain_names(earlier, self.retain)

        shots = frozenset(image.digest for image in metadata.images if image.role == "shot")
        if metadata.start:
            shots |= metadata.start.shots
        spellings = {name_key(name): name for name in self.concepts}
        start = StartingPoint(
            history=metadata.history,
            concepts=tuple(earlier),
            shots=shots,
            training_images=metadata.trained_on - shots,
            model_fingerprint=metadata.model_fingerprint,
            edit=run.result.edit,
            embeddings={
                spellings.get(name_key(name), name): run.concept_embeddings(label)
                for label, name in enumerate(metadata.concepts)
            },
            is_history_complete=metadata.is_history_complete,
        )
        return replace(
            self,
            concepts={**self.concepts, **earlier_files},
            retain=_require_some(retain) if self.retain else (),
            notices=(*self.notices, *(metadata.start.caveats if metadata.start else ())),
            start=start,
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return (*self.concepts, *self.retain)

    @property
    def earlier_concepts(self) -> tuple[str, ...]:
        return self.start.concepts if self.start else ()

    @property
    def new_concepts(self) -> tuple[str, ...]:
        return tuple(name for name in self.concepts if name not in self.earlier_concepts)

    @property
    def files(self) -> list[ImageFile]:
        groups = (self.concepts, self.retained_images, self.training_images or {})
        return [file for group in groups for files in group.values() for file in files]


def breeds_task() -> Task:
    """Return the task that the page opens with, and that the lessons work on."""
    return build_task(dataset.breeds_dataset(), dataset.BREEDS_CONCEPT)


def build_task(
    images: Dataset | Sequence[ImageFile],
    concepts: str | Sequence[str],
    retain: ClassNames | None = None,
) -> Task:
    """Make a task. The page, the endpoint, the command and the API all come through here.

    `images` is a dataset, whose other classes are retained by default, or one concept's files.
    With files and no `retain`, the task keeps no names, which only Mute accepts.
    """
    listed = [concepts] if isinstance(concepts, str) else list(concepts)
    if not images:  # otherwise “pug, beagle” would silently be forgotten as a single phrase
        listed = [name for text in listed for name in split_class_names(text)]
    names = distinct_class_names(listed)
    if not names:
        raise DietError("The concept has no name. Say what the pictures show.")
    require_few_concepts(len(names), limits.MANY_CONCEPTS)
    if isinstance(images, Dataset):
        return _task_in_dataset(images, names, retain)
    if images and len(names) > 1:
        raise DietError("For several concepts, give a collection with a folder for each.")
    task = _checked_task(dict.fromkeys(names, images), retain)
    if not images:
        return task
    # Loose pictures come without any of the kept classes, so damage is measured on built-in photos.
    photos = dataset.breeds_dataset()
    borrowed = {name: photos.images_of(name) for name in task.retain if photos.has_class(name)}
    return replace(task, retained_images=borrowed)


def retain_names(concepts: Iterable[str], retain: ClassNames) -> tuple[list[str], list[str]]:
    """Return the distinct names to keep, and a notice for each that is dropped as a concept."""
    forgotten = {spelling for concept in concepts for spelling in spellings_in(concept)}
    names = distinct_class_names(_listed(retain))
    left_out = [name for name in names if not forgotten.isdisjoint(spellings_in(name))]
    kept = [name for name in names if name not in left_out]
    return kept, list(map(left_out_notice, left_out))


def left_out_notice(name: str) -> str:
    return f"“{name}” is the concept, so it was left out of the names to keep."


def require_few_concepts(count: int, most: int) -> None:
    if count > most:
        raise DietError(
            f"That is more than the limit of {limits.CONCEPTS} concepts at once, or "
            f"{limits.MANY_CONCEPTS} for Guarded and Mute."
        )


def require_image_limit(images: Sequence[ImageFile]) -> None:
    """Refuse more images of one concept than the limit."""
    if len(images) > limits.CONCEPT_IMAGES:
        raise DietError(
            f"The concept has {len(images):,} pictures, more than the limit of "
            f"{limits.CONCEPT_IMAGES:,}. A few dozen are enough."
        )


def _listed(names: ClassNames) -> Iterable[str]:
    return split_class_names(names) if isinstance(names, str) else names


def _task_in_dataset(source: Dataset, concepts: list[str], retain: ClassNames | None) -> Task:
    concepts = distinct_class_names(map(source.name_of, concepts))
    if retain is None:
        retain, _ = retain_names(concepts, source.classes)
    retain = map(source.name_of, _listed(retain))
    task = _checked_task({name: source.images_of(name) for name in concepts}, retain)
    # Every class's files are kept, since an earlier run's concept is measured but not retained.
    spellings = {name_key(name): name for name in task.retain}
    images = {spellings.get(name_key(name), name): files for name, files in source.classes.items()}
    return replace(task, retained_images=images, template=source.template, sources=source.sources)


def _checked_task(concepts: FilesByClass, retain: ClassNames | None) -> Task:
    kept, notices = retain_names(concepts, retain or ())
    for files in concepts.values():
        require_image_limit(files)
    frozen_files = {name: tuple(files) for name, files in concepts.items()}
    return Task(frozen_files, () if retain is None else _require_some(kept), notices=tuple(notices))


def _require_some(retain: list[str]) -> tuple[str, ...]:
    if not retain:
        raise DietError(NO_NAMES_TO_KEEP)
    return tuple(retain)
