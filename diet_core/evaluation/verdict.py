"""A finished run, judged in plain words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diet_core.evaluation.predictions import predictions
from diet_core.runs.record import Run

RECOGNISED = 0.5  # accuracy on the concept, below which there was little to forget
FORGOTTEN = 0.2  # accuracy on the concept, above which forgetting has failed
UNHARMED = 0.9  # share of the retained accuracy, below which other classes are damaged
_FEWEST_TO_BLAME_A_CLASS = 4
_CLASSES_NAMED = 5


@dataclass(frozen=True)
class Verdict:
    headline: str
    is_clean: bool  # forgotten, at little cost
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def percent(fraction: float) -> str:
    return f"{100 * fraction:.0f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def judge(run: Run) -> Verdict:
    concept = f"“{run.scene.names[0]}”"
    pictures, before, after = _concept_accuracy(run)
    recognised, forgotten = _was_recognised(run), after <= FORGOTTEN
    damage = list(_damage(run))
    warnings = []
    if not recognised:
        headline = f"The model hardly knew {concept} to begin with"
        warnings.append(
            f"The untouched model never recognised the concept: it called only {percent(before)} "
            f"of the {pictures} {concept}. Check the name and the prompt template."
        )
    elif not forgotten:
        headline = f"The model still recognises {concept}"
        warnings.append(
            f"Forgetting failed: {percent(after)} of the {pictures} are still called {concept}. "
            "Try more shots, more epochs or a higher learning rate."
        )
    else:
        headline = f"The model no longer names {concept}" + (", at a cost" if damage else "")
    return Verdict(
        headline,
        recognised and forgotten and not damage,
        (*warnings, *damage, *_twin_names(run), *run.scene.notices),
        tuple(_notes(run)),
    )


def _concept_accuracy(run: Run) -> tuple[str, float, float]:
    """On held-out pictures where there are any, since the shots flatter."""
    before, after = run.before, run.after
    if before.forget_heldout is None or after.forget_heldout is None:
        return "shots", before.forget_shots or 0.0, after.forget_shots or 0.0
    return "held-out pictures", before.forget_heldout, after.forget_heldout


def _was_recognised(run: Run) -> bool:
    return max(run.before.forget_shots or 0, run.before.forget_heldout or 0) >= RECOGNISED


def _damage(run: Run) -> Iterator[str]:
    check = run.result.damage_check
    before, after = (check.before, check.after) if check else (run.before.retain, run.after.retain)
    if before and after is not None and after < UNHARMED * before:
        where = "the built-in sample" if check else "the kept classes"
        yield (
            f"Other classes were damaged: accuracy on {where} fell from {percent(before)} "
            f"to {percent(after)}."
        )
    right_before, right_after = Counter[str](), Counter[str]()
    for picture, (old, new) in zip(run.scene.pictures, predictions(run), strict=True):
        if picture.role == "retained":
            name = run.scene.names[picture.label]
            right_before[name] += old.name == name
            right_after[name] += new.name == name
    hit = [
        f"“{name}” ({right} right before, {right_after[name]} after)"
        for name, right in right_before.items()
        if right >= _FEWEST_TO_BLAME_A_CLASS and right_after[name] < right / 2
    ]
    if hit:
        more = f" and {len(hit) - _CLASSES_NAMED} more" if len(hit) > _CLASSES_NAMED else ""
        yield f"Damaged classes: {', '.join(hit[:_CLASSES_NAMED])}{more}."


def _twin_names(run: Run) -> Iterator[str]:
    """Tokenizers drop case, punctuation and scripts that they do not know."""
    first_with: dict[bytes, str] = {}
    twins = []
    for name, embedding in zip(run.scene.names, run.scene.name_embeddings, strict=True):
        first = first_with.setdefault(np.asarray(embedding).tobytes(), name)
        if first != name:
            twins.append(f"“{first}” and “{name}”")
    if twins:
        yield f"The model reads these as the same name: {'; '.join(twins[:_CLASSES_NAMED])}."


def _notes(run: Run) -> Iterator[str]:
    outcome, epochs = run.result, run.steps[-1].epoch
    asked = f"{epochs} of {counted(run.settings.epochs, 'epoch')}"
    if outcome.ending == "rest":
        yield (
            f"The brake brought the run to rest after {asked}: once no shot is seen as the "
            "concept, each step divides the learning rate by 10."
        )
    elif outcome.ending == "stopped":
        yield f"Stopped after {asked}."
    if run.before.forget_heldout is None:
        yield "Every picture is a shot, so forgetting is not measured on new pictures."
    if check := outcome.damage_check:
        yield (
            "Retained accuracy is not measured: there are no pictures of the kept classes. On "
            f"{check.pictures} built-in pictures, accuracy went from {percent(check.before)} "
            f"to {percent(check.after)}."
        )
