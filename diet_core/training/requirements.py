"""What a method needs of a task, and plain refusals where that is missing."""

from dataclasses import replace

from diet_core.config.settings import Settings
from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.data.reader import Loader, load_image
from diet_core.data.split import LabelledImages, Split, split_task, training_images
from diet_core.data.task import NO_NAMES_TO_KEEP, Task, left_out_notice, require_few_concepts
from diet_core.errors import DietError
from diet_core.models.backbone import Backbone
from diet_core.models.base_model import require_base_model
from diet_core.models.loading import canonical_name
from diet_core.records.metadata import EarlierRun
from diet_core.words.entries import longer_spellings


def without_synonyms(task: Task) -> Task:
    """Return the task without a name to keep such as “pug dog”, which every pug would be given."""
    longer = {spelling for concept in task.concepts for spelling in longer_spellings(concept)}
    synonyms = [
        name
        for name in task.retain
        if name_key(name).replace("-", " ") in longer and not task.retained_images.get(name)
    ]
    retain = tuple(name for name in task.retain if name not in synonyms)
    return replace(task, retain=retain, notices=(*task.notices, *map(left_out_notice, synonyms)))


def choose_images(
    task: Task, settings: Settings, load: Loader = load_image
) -> tuple[Split, LabelledImages]:
    """Return the split, and the retain images if the method trains on any. Refuse too few."""
    spec = settings.method_spec
    split = split_task(
        task, shots=settings.shots, per_class=settings.per_class, seed=settings.seed, load=load
    )
    if spec.edits_text:
        # Pictures keep their embeddings, unless an earlier run changed them.
        has_changed = task.start and task.start.edit.changes_images
        return split if has_changed else replace(split, damage_check=[]), []
    require_few_concepts(len(task.new_concepts), limits.CONCEPTS)
    with_shots = {label for label, _ in split.shots}
    for label, (concept, files) in enumerate(task.concepts.items()):
        if spec.needs_shots and label not in with_shots and concept in task.new_concepts:
            if files:
                raise DietError(f"No picture is chosen as a shot. {spec.title} needs at least one.")
            raise DietError(
                f"There are no pictures of “{concept}”, and {spec.title} needs some. Add at least "
                "one, or choose Mute, which needs only the name."
            )
    if not task.retain:
        raise DietError(NO_NAMES_TO_KEEP)
    if not spec.needs_retain_images:
        return split, []
    per_class = spec.method_class.retain_per_class(settings)
    if training := training_images(task, split, per_class, load):
        return split, training
    raise DietError(
        f"{spec.title} trains on pictures of the kept classes, apart from those that are "
        "measured. Give a collection with two or more pictures of each class, or choose a "
        "method that needs none."
    )


def require_continuable(start: EarlierRun, settings: Settings, backbone: Backbone) -> None:
    earlier = start.settings
    if (earlier.model, earlier.depth) != (canonical_name(settings.model), settings.depth):
        raise DietError(
            f"To go on from the earlier run, use its model ({earlier.model}) "
            f"and its depth ({earlier.depth})."
        )
    if not (settings.method_spec.trains or settings.method_spec.edits_text):
        raise DietError(f"{settings.method_spec.title} cannot go on from an earlier run.")
    require_base_model(backbone, earlier.model, start.model_fingerprint, start.edit)
