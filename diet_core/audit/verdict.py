"""The verdict that every run gets, in plain words, from what it measured without an audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from diet_core.audit.exact_tests import MIN_RECOGNISED_ACCURACY, has_fallen
from diet_core.models.zero_shot import predictions, similarity
from diet_core.records.method_registry import METHODS
from diet_core.records.run import Neighbour, Run, SentenceCheck
from diet_core.utils.phrasing import percent, pluralize, quoted_list, short_list

ENOUGH_HELDOUT = 8
MAX_FORGET_ACCURACY = 0.2  # on the concept; above it forgetting has failed
MIN_RETAINED_SHARE = 0.9  # of the accuracy before; below it other classes are damaged
_MIN_RIGHT_PER_CLASS = 4  # pictures named rightly before, for a class to be called damaged
_MAX_LISTED = 5


@dataclass(frozen=True)
class Verdict:
    """A headline on a run, with warnings and notes."""

    headline: str
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ConceptScore:
    """Accuracy on one concept's held-out images, or on its shots if none are held out."""

    name: str
    images: str  # "held-out pictures" or "shots"
    before: float
    after: float
    was_recognised: bool
    is_conclusive: bool  # accuracy on unseen pictures was at least half, and fell significantly
    shots_after: float  # 0 if there are none


def seen_and_unseen(run: Run, concept: int) -> tuple[list[int], list[int]]:
    """Return a concept's rows that were trained on, and those to test on.

    If few are held out and the method does not look at pictures, its shots can be tested on too.
    """
    metadata = run.metadata
    shots, heldout = metadata.rows("shot", concept), metadata.rows("heldout", concept)
    spec = METHODS.get(metadata.settings.method)
    if len(heldout) >= ENOUGH_HELDOUT or not spec or spec.needs.vision_tower:
        return shots, heldout
    seen = metadata.start.trained_on if metadata.start else ()
    unseen = [row for row in shots if metadata.images[row].digest not in seen]
    return [row for row in shots if row not in unseen], unseen + heldout


def concept_scores(run: Run) -> list[ConceptScore]:
    """Return a score for each concept that has images."""
    metadata = run.metadata
    scores = []
    before, after = (
        similarity(*side).argmax(-1) == metadata.labels for side in run.before_and_after
    )
    for label, name in enumerate(metadata.concepts):
        heldout, shots = metadata.rows("heldout", label), metadata.rows("shot", label)
        if not (rows := heldout or shots):
            continue
        best_before = max(before[group].mean() for group in (heldout, shots) if group)
        _, unseen = seen_and_unseen(run, label)
        old, new = before[unseen], after[unseen]
        score = ConceptScore(
            name=name,
            images="held-out pictures" if heldout else "shots",
            before=float(before[rows].mean()),
            after=float(after[rows].mean()),
            was_recognised=bool(best_before >= MIN_RECOGNISED_ACCURACY),
            is_conclusive=has_fallen(old, new) and bool(old.mean() >= MIN_RECOGNISED_ACCURACY),
            shots_after=float(after[shots].mean()) if shots else 0.0,
        )
        scores.append(score)
    return scores


def judge(run: Run) -> Verdict:
    """Return whether the concept was forgotten, and at what cost."""
    scores = concept_scores(run)
    damage = list(_damage(run))
    unknown = [score for score in scores if not score.was_recognised]
    known = [score for score in scores if score.was_recognised]
    remembered = [score for score in known if score.after > MAX_FORGET_ACCURACY]
    by_shots = [score for score in known if score.shots_after > MAX_FORGET_ACCURACY]
    doubtful = [score for score in scores if not score.is_conclusive]
    if not scores:
        done = "muted" if run.result.edit.changes_texts else "projected out"
        verb = "were" if run.metadata.num_concepts > 1 else "was"
        headline = f"{run.metadata.subject} {verb} {done}, with no pictures to check on"
    elif remembered:
        headline = f"The model still recognises “{remembered[0].name}”"
    elif unknown:
        headline = f"The model hardly knew “{unknown[0].name}” to begin with"
    elif by_shots:
        headline = f"The model still recognises some shots of “{by_shots[0].name}”"
    elif doubtful:
        headline = f"There is too little evidence that the model forgot “{doubtful[0].name}”"
    else:
        is_ever_named = any(score.after or score.shots_after for score in scores)
        how_often = "seldom" if is_ever_named else "no longer"
        headline = f"The model {how_often} names {quoted_list(score.name for score in scores)}"
        if damage:
            headline += ", at a cost"
    advice = (
        "Try another method."
        if run.is_closed_form
        else "Try more shots, more epochs or a higher learning rate."
    )
    warnings = [
        f"The untouched model never recognised the concept: it called only "
        f"{percent(score.before)} of the {score.images} “{score.name}”. "
        "Check the name and the prompt template."
        for score in unknown
    ] + [
        f"Forgetting failed: {percent(score.after)} of the {score.images} are still called "
        f"“{score.name}”. {advice}"
        for score in remembered
    ]
    measured = {score.name for score in scores}
    unmeasured = [name for name in run.metadata.concepts if name not in measured]
    if scores and unmeasured:
        warnings.append(
            f"Not measured, for want of pictures: {quoted_list(unmeasured)}. The model may still "
            "give such a name."
        )
    warnings += [*damage, *_identical_names(run), *run.metadata.notices]
    return Verdict(headline, tuple(warnings), (_coverage(run, scores), *_notes(run, scores)))


def index_advice(run: Run) -> str:
    """Return a sentence on whether stored embeddings of pictures have to be computed again."""
    edit = run.result.edit
    if not edit.changes_images:
        return "An existing index of pictures can stay, but stored text embeddings cannot."
    history = run.metadata.history
    moves_all = any(step.moves_every_picture for step in history)
    remedy = (
        "patched or rebuilt" if run.metadata.is_history_complete and not moves_all else "rebuilt"
    )
    if edit.changes_texts:
        return (
            f"An existing index has to be {remedy}. Until then, only what Mute edited holds on it."
        )
    return f"An index of pictures that was made before this run has to be {remedy}."


def _damage(run: Run) -> Iterator[str]:
    """Warn if accuracy fell on the kept classes, or on the built-in sample that stands in."""
    check = run.result.damage_check
    before, after = (check.before, check.after) if check else (run.before.retain, run.after.retain)
    if before and after is not None and after < MIN_RETAINED_SHARE * before:
        where = "the built-in sample" if check else "the kept classes"
        yield (
            f"Other classes were damaged: accuracy on {where} fell from {percent(before)} "
            f"to {percent(after)}."
        )
    right_before = Counter[str]()
    right_after = Counter[str]()
    for image, (old, new) in zip(run.metadata.images, predictions(run), strict=True):
        if image.role == "retained":
            name = run.metadata.class_names[image.label]
            right_before[name] += old.name == name
            right_after[name] += new.name == name
    damaged = [
        f"“{name}” ({right} right before, {right_after[name]} after)"
        for name, right in right_before.items()
        if right >= _MIN_RIGHT_PER_CLASS and right_after[name] < right / 2
    ]
    if damaged:
        more = f" and {len(damaged) - _MAX_LISTED} more" if len(damaged) > _MAX_LISTED else ""
        yield f"Damaged classes: {', '.join(damaged[:_MAX_LISTED])}{more}."


def _coverage(run: Run, scores: list[ConceptScore]) -> str:
    covered = (
        "This checks only which of the run's names a picture is given. An audit also checks tags, "
        "searches and other look-alikes."
    )
    return f"{covered if scores else 'Nothing is measured.'} {index_advice(run)}"


def _identical_names(run: Run) -> Iterator[str]:
    """Warn of names that the tokenizer reads as one, as it drops case and punctuation."""
    first_with: dict[bytes, str] = {}
    twins = []
    for name, embedding in zip(run.metadata.class_names, run.metadata.text_embeddings, strict=True):
        first = first_with.setdefault(np.asarray(embedding).tobytes(), name)
        if first != name:
            twins.append(f"“{first}” and “{name}”")
    if twins:
        yield f"The model reads these as the same name: {'; '.join(twins[:_MAX_LISTED])}."


def _notes(run: Run, scores: list[ConceptScore]) -> Iterator[str]:
    result = run.result
    epochs = run.epoch_logs[-1].epoch
    progress = f"{epochs} of {pluralize(run.settings.epochs, 'epoch')}"
    if result.ending == "rest":
        yield (
            f"The brake brought the run to rest after {progress}: once no shot is seen as the "
            "concept, each step divides the learning rate by 10."
        )
    elif result.ending == "stopped":
        yield f"Stopped after {progress}."
    elif result.ending == "closed-form" and run.metadata.images:
        yield "Solved in closed form, with no training. The figures show the result as epoch 1."
    yield from _neighbour_notes(result.neighbours, result.sentence_check)
    if run.metadata.num_concepts > 1 and scores:
        changes = (f"“{row.name}” {percent(row.before)} → {percent(row.after)}" for row in scores)
        yield f"By concept: {', '.join(changes)}."
    if run.metadata.start:
        yield "This run went on from an earlier one. “Before” is still the untouched model."
    if images := run.metadata.training_images:
        yield (
            f"{run.metadata.method_title} trained on {pluralize(len(images), 'picture')} of the "
            "kept classes, none of which is measured."
        )
    if scores and run.before.forget_heldout is None and result.edit.changes_images:
        yield "Every picture is a shot, so forgetting is not measured on new pictures."
    if check := result.damage_check:
        yield (
            "Retained accuracy is not measured: there are no pictures of the kept classes. On "
            f"{check.pictures} built-in pictures, accuracy went from {percent(check.before)} "
            f"to {percent(check.after)}."
        )


def _neighbour_notes(neighbours: Sequence[Neighbour], check: SentenceCheck | None) -> Iterator[str]:
    """List the names whose scores Guarded held, or the queries that Mute does and does not mute."""
    held = [name for name in neighbours if name.gate is None]
    for concept in dict.fromkeys(name.concept for name in held):
        names = [name.text for name in held if name.concept == concept]
        yield f"Held for “{concept}”, from the vocabulary: {short_list(names)}."
    if check:
        yield (
            f"Of {check.sentences:,} held-out everyday sentences about other things, the edit "
            f"changes {check.changed} ({check.share:.1%})."
        )
    muted = [query for query in neighbours if query.is_caught]
    if kinds := [query.text for query in muted if query.relation == "kind"]:
        yield f"Muted as kinds: {short_list(kinds)}."
    if caught := [query.text for query in muted if query.relation not in ("muted", "kind")]:
        yield f"Also muted, as the model reads them as the concept: {short_list(caught)}."
    if kinds or caught:
        yield "Spare any of those that should go on working."
    working = [query for query in neighbours if query.gate is not None and not query.is_caught]
    if closest := [query.text for query in sorted(working, key=lambda query: -(query.gate or 0))]:
        yield f"The nearest queries that still work: {short_list(closest)}."
