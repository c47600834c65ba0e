"""What a method needs of a task, and plain refusals where that is missing."""

from dataclasses import replace

from diet_core.config.settings import Settings
from diet_core.data import limits
from diet_core.data.class_names import name_key
from diet_core.data.reader import Loader, load_image
from diet_core.data.split import LabelledImages, Split, split_task, training_images
from diet_core.data.task import (
    NO_NAMES_TO_KEEP,
    Task,
    left_out_notice,
    require_few_concepts,
    retain_names,
)
from diet_core.errors import DietError
from diet_core.io.base_model import require_base_model
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.models.loading import canonical_name
from diet_core.progress import Progress, Work
from diet_core.records.metadata import EarlierRun
from diet_core.words.entries import entries, longer_spellings
from diet_core.words.kinds import related_words
from diet_core.words.taxonomy import Forgotten, get_taxonomy

_RELATIVES_TO_KEEP = 12  # in all, and at least one look-alike of each concept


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
    if spec.moves_every_picture:
        require_few_concepts(len(task.new_concepts), limits.CONCEPTS)
    if not (spec.needs.vision_tower or (task.start and task.start.edit.changes_images)):
        split = replace(split, damage_check=[])  # no picture's embedding can have changed
    with_shots = {label for label, _ in split.shots}
    for label, (concept, files) in enumerate(task.concepts.items()):
        if spec.needs.shots and label not in with_shots and concept in task.new_concepts:
            if files:
                raise DietError(f"No picture is chosen as a shot. {spec.title} needs at least one.")
            raise DietError(
                f"There are no pictures of “{concept}”, and {spec.title} needs some. Add at least "
                "one, or choose Mute, which needs only the name."
            )
    if spec.needs.names_to_keep and not task.retain:
        raise DietError(NO_NAMES_TO_KEEP)
    if not spec.needs.retain_images:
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
    if settings.method_spec.needs.untouched_model:
        raise DietError(f"{settings.method_spec.title} cannot go on from an earlier run.")
    require_base_model(backbone, earlier.model, start.model_fingerprint, start.edit)


def keeping_relatives(task: Task, settings: Settings, encoder: Encoder) -> Work[Task]:
    """Return a task that keeps no names as one that keeps its concepts' parents and look-alikes."""
    forgotten = [*task.concepts, *settings.hyperparameters.remarks().further_names]
    forgotten += task.start.names if task.start else ()
    taxonomy = yield from get_taxonomy(encoder)
    texts = yield from encoder.encode_text(list(task.concepts), settings.template or task.template)
    each = max(_RELATIVES_TO_KEEP // len(task.concepts), 1)
    # Keeping the cat called “maltese” would spare the dog of that name too.
    taken = {word for name in forgotten for word in related_words(name)}
    ruled_out = Forgotten.of(forgotten)
    rows = []
    for done, (name, text) in enumerate(zip(task.concepts, texts, strict=True)):
        yield Progress("Finding look-alikes to keep", done, len(texts))
        relatives = taxonomy.relatives_by_name(name, text, ruled_out)
        look_alikes = [row for row in relatives.look_alikes if entries()[row].name not in taken]
        rows += [relatives.parent, *look_alikes[:each]]
    kept, _ = retain_names(forgotten, [entries()[row].name for row in rows if row is not None])
    return replace(task, retain=tuple(kept))
